#pragma once

#include <cuda_runtime_api.h>

#include <chrono>
#include <cstddef>
#include <functional>
#include <string>
#include <vector>

namespace moebench::sim {

/// The simulated host and its GPUs. A process takes the fields, in their order, from the variables
/// MOEBENCH_SIM_GPUS, CUDA_VISIBLE_DEVICES, MOEBENCH_SIM_SMS, MOEBENCH_SIM_MEMORY_MIB,
/// MOEBENCH_SIM_PEER_ACCESS, MOEBENCH_SIM_DRIVER, MOEBENCH_SIM_CUDA_AWARE, its host name,
/// MOEBENCH_SIM_LAZY_MS, MOEBENCH_SIM_FAIL, MOEBENCH_SIM_FAIL_FROM, MOEBENCH_SIM_DROP,
/// MOEBENCH_SIM_DOMAIN and MOEBENCH_SIM_MULTICAST.
/// `mpirun -np 1 A : -np 1 env NAME=VALUE A` changes one rank.
///
/// Ranks share memory through /proc, so all of them, at most 16, run on one Linux kernel. For
/// several nodes use --ranks-per-node, or namespaces with host names of their own.
struct Machine {
  int gpus = 8;
  /// The GPU behind each device ordinal.
  std::vector<int> visible{0, 1, 2, 3, 4, 5, 6, 7};
  int multiprocessors = 2;
  std::size_t memory_bytes = std::size_t{1} << 30U;
  bool peer_access = true;
  /// As cudaDriverGetVersion gives it; 0 is no driver.
  int driver = CUDART_VERSION;
  /// Without it nothing on the host has a right to device memory, and touching it faults.
  bool cuda_aware_mpi = true;
  std::string host;
  /// How long work that nobody waits for lies in its stream before it starts.
  std::chrono::milliseconds laziness{200};
  /// This CUDA or NCCL function fails from its call number `fail_from` on, counted from 1.
  std::string failing_call;
  long fail_from = 1;
  /// This CUDA function succeeds without doing anything. So can what the kernels' stand-ins ask
  /// drops() about.
  std::string dropped_call;
  /// GPUs with the same number are one NVLink domain, whatever their hosts or nodes. 0 is no
  /// fabric.
  int domain = 0;
  bool multicast = false;

  static Machine from_environment();
};

/// Finishes all work, forgets errors and counted calls, and goes on as `machine`.
void become(const Machine& machine);

/// Whether kernels leave that instruction out.
bool drops(const char* instruction);

/// Queues a kernel, as cudaLaunchKernel does. Every stream has a thread, so
/// grids of different streams run at once, and a graph runs `run_grid` many times. If it throws a
/// std::exception, the device has faulted and all later calls fail.
cudaError_t launch(cudaStream_t stream, dim3 grid, dim3 block, std::size_t shared_bytes,
                   std::function<void()> run_grid);

}  // namespace moebench::sim
