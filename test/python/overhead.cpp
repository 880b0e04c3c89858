#include <mpi.h>

#include <chrono>
#include <moebench/moe.hpp>

/// The C++ side of overhead.py. It writes the microseconds of each dispatch and combine of one
/// token to `times`, and keeps its Moe for the next call.
extern "C" [[gnu::visibility("default")]] void time_pairs(std::size_t hidden, std::size_t experts,
                                                          std::size_t topk, const void* token,
                                                          const std::int32_t* ids,
                                                          const float* weights, void* sums,
                                                          std::size_t pairs, double* times) {
  using Clock = std::chrono::steady_clock;
  static moebench::Communicator comm(MPI_COMM_WORLD);
  static moebench::Moe moe(comm, {hidden, experts, topk, moebench::Dtype::fp32}, {1});
  for (std::size_t pair = 0; pair < pairs; ++pair) {
    const auto start = Clock::now();
    const moebench::Dispatched got = moe.dispatch({1, token, ids, weights});
    moe.combine(got, got.outputs, sums);
    times[pair] = std::chrono::duration<double, std::micro>(Clock::now() - start).count();
  }
}
