#include "comm/cuda/all_reduce_trial.hpp"

#include <algorithm>
#include <bit>
#include <cmath>
#include <cstring>
#include <set>

#include "base/minifloat.hpp"
#include "base/units.hpp"
#include "comm/cuda/peer_memory.hpp"
#include "kernels/cuda/collectives.hpp"
#include "kernels/cuda/control.hpp"

namespace moebench::comm {
namespace {

constexpr std::size_t checked_bytes = cuda::Inboxes::block_bytes;
/// The GPU's time for all measurements. Only a shared or simulated one should run out of it.
constexpr double trial_budget_seconds = 0.1;

/// At this size every block streams, so that larger calls rank the kernels alike.
std::size_t largest_timed(int blocks) { return 128 * kib * std::bit_floor<unsigned>(blocks); }

/// The sum of the test values of the ranks from `first` up to `end`. It is exact in every type.
std::vector<std::byte> test_sums(Dtype dtype, int first, int end) {
  std::vector<std::byte> bytes(checked_bytes);
  for (std::size_t i = 0; i < checked_bytes / size_of(dtype); ++i) {
    float sum = 0;
    for (int rank = first; rank < end; ++rank)
      sum += static_cast<float>((i + 1) * (i + rank + 2) % 251 % 3 + (rank == 0 ? 1 : 0));
    const std::uint64_t bits = dtype == Dtype::fp32   ? std::bit_cast<std::uint32_t>(sum)
                               : dtype == Dtype::bf16 ? to_bf16(sum)
                                                      : to_fp16(sum);
    std::memcpy(&bytes[i * size_of(dtype)], &bits, size_of(dtype));
  }
  return bytes;
}

std::shared_ptr<CUevent_st> record_event(Stream stream) {
  cudaEvent_t event = nullptr;
  check_cuda(cudaEventCreateWithFlags(&event, cudaEventDefault), "cudaEventCreateWithFlags");
  std::shared_ptr<CUevent_st> owner(event, cudaEventDestroy);
  check_cuda(cudaEventRecordWithFlags(event, stream, cudaEventRecordDefault),
             "cudaEventRecordWithFlags");
  return owner;
}

/// Each rank's memory holds its inbox, an input and an output.
class AllReduceTrial {
 public:
  AllReduceTrial(CudaDevice& device, const MpiRanks& node, std::size_t bytes, bool multicast)
      : device_(device),
        node_(node),
        input_at_(cuda::Inboxes::bytes_each(node.size(), device.workers())),
        output_at_(input_at_ + bytes),
        memory_(device, node, output_at_ + bytes, multicast),
        team_(memory_.team()) {
    // A kernel that hangs here must neither take long nor fail the communicator.
    team_.timeout = {std::min<std::uint64_t>(team_.timeout.nanoseconds, 10'000'000'000),
                     reinterpret_cast<cuda::FailureWord*>(word_.get())};
    for (int member = 0; member < node.size(); ++member)
      inboxes_.of.at(member) = memory_.of(member);
  }

  bool has_multicast() const { return memory_.multicast() != nullptr; }

  /// Why the kernel cannot be trusted; empty if it can.
  std::string check(AllReduce kernel) {
    // Three calls also use one half of the inboxes twice.
    for (const Dtype dtype : {Dtype::fp32, Dtype::bf16, Dtype::fp16}) {
      std::string failure = node_.first_text(check_once(kernel, dtype));
      if (failure.empty()) continue;
      // The kernels that gave up have left the signals in disorder.
      *team_.timeout.word = {};
      device_.clear(reinterpret_cast<std::byte*>(team_.signals.at(team_.rank)),
                    sizeof(cuda::Signals));
      check_mpi(MPI_Barrier(node_.handle()), "MPI_Barrier");
      return failure;
    }
    return "";
  }

  /// Of one call among others, on the slowest rank.
  double seconds(AllReduce kernel, std::size_t bytes) {
    constexpr int calls = 8;
    double best = INFINITY;
    for (int turn = 0; turn == 0 || (turn < 3 && !exhausted()); ++turn) {
      // The host queues the calls meanwhile, so that its speed does not count.
      check_cuda(cuda::sleep(stream_.get(), 100'000), "the sleeping kernel");
      check_cuda(cuda::barrier(stream_.get(), team_), "the barrier kernel");
      const auto start = record_event(stream_.get());
      for (int call = 0; call < calls; ++call)
        check_cuda(launch(kernel, bytes, Dtype::bf16), "an all-reduce kernel");
      const auto end = record_event(stream_.get());
      device_.wait(stream_.get());
      float milliseconds = 0;
      check_cuda(cudaEventElapsedTime(&milliseconds, start.get(), end.get()),
                 "cudaEventElapsedTime");
      if (const cuda::FailureWord word = *team_.timeout.word; word.failure != cuda::Failure::none) {
        throw RunError(
            "timing the all-reduce of ipc, a kernel waited in vain for rank {}; look at that rank",
            node_.world_ranks()[word.peer]);
      }
      const double slowest = 1e-3 * std::ranges::max(node_.all_gather(milliseconds));
      spent_seconds_ += slowest;
      best = std::min(best, slowest / calls);
    }
    return best;
  }

  bool exhausted() const { return spent_seconds_ > trial_budget_seconds; }

 private:
  std::string check_once(AllReduce kernel, Dtype dtype) {
    const std::vector<std::byte> input = test_sums(dtype, team_.rank, team_.rank + 1);
    std::vector<std::byte> output(checked_bytes);
    device_.copy(memory_.mine() + input_at_, input.data(), checked_bytes, stream_.get());
    device_.copy(memory_.mine() + output_at_, output.data(), checked_bytes, stream_.get());
    const cudaError_t code = launch(kernel, checked_bytes, dtype);
    cudaGetLastError();
    device_.copy(output.data(), memory_.mine() + output_at_, checked_bytes, stream_.get());
    device_.wait(stream_.get());
    const char* fault = code != cudaSuccess ? cudaGetErrorString(code)
                        : team_.timeout.word->failure != cuda::Failure::none ? "it timed out"
                        : output != test_sums(dtype, 0, team_.size)          ? "a sum was wrong"
                                                                             : nullptr;
    if (fault == nullptr) return "";
    return fmt::format("a small all-reduce failed on rank {}: {}", node_.world_ranks()[team_.rank],
                       fault);
  }

  cudaError_t launch(AllReduce kernel, std::size_t bytes, Dtype dtype) const {
    cuda::Reduction reduction{.bytes = bytes, .dtype = dtype};
    const auto add = [&](std::byte* memory) {
      reduction.sources.push_back(memory + input_at_);
      reduction.destinations.push_back(memory + output_at_);
    };
    if (kernel == AllReduce::flagged) {
      add(memory_.mine());
      return cuda::flagged_all_reduce(stream_.get(), team_, inboxes_, reduction);
    }
    if (kernel == AllReduce::in_switch) {
      add(memory_.multicast());
      return cuda::switch_all_reduce(stream_.get(), team_, reduction, device_.workers());
    }
    for (int member = 0; member < team_.size; ++member) add(memory_.of(member));
    return cuda::all_reduce(stream_.get(), team_, reduction,
                            kernel == AllReduce::one_shot ? cuda::Shots::one : cuda::Shots::two,
                            device_.workers());
  }

  CudaDevice& device_;
  const MpiRanks& node_;
  std::size_t input_at_;
  std::size_t output_at_;
  Buffer word_ = allocate_pinned(sizeof(cuda::FailureWord));
  OwnedStream stream_ = make_stream();
  PeerMemory memory_;
  cuda::Team team_;
  cuda::Inboxes inboxes_;
  double spent_seconds_ = 0;
};

AllReducePlan measure_all_reduce(CudaDevice& device, const MpiRanks& node) {
  // Earlier kernels that wait for peers could keep these from the SMs, or the other way round.
  check_cuda(cudaDeviceSynchronize(), "cudaDeviceSynchronize");
  const std::size_t largest = largest_timed(device.workers());
  AllReduceTrial trial(device, node, largest, device.nvlink.multicast);
  if (const std::string failure = trial.check(AllReduce::two_shot); !failure.empty())
    throw RunError("ipc does not work on these GPUs, since {}; choose another route", failure);
  std::vector kernels{AllReduce::two_shot};
  for (const AllReduce kernel : {AllReduce::flagged, AllReduce::one_shot, AllReduce::in_switch}) {
    if (kernel == AllReduce::in_switch && !trial.has_multicast()) continue;
    if (const std::string failure = trial.check(kernel); failure.empty()) {
      kernels.push_back(kernel);
    } else {
      device.record_fallback(
          fmt::format("allreduce.{}", all_reduce_names.at(static_cast<int>(kernel))), failure);
    }
  }

  AllReducePlan plan;
  for (std::size_t bytes = kib; bytes <= largest && !trial.exhausted(); bytes *= 2) {
    if (bytes > cuda::Inboxes::capacity(node.size(), device.workers()))
      std::erase(kernels, AllReduce::flagged);
    auto& seconds = plan.rows.emplace_back(AllReducePlan::Row{bytes}).seconds;
    seconds.fill(INFINITY);
    for (const AllReduce kernel : kernels)
      seconds.at(static_cast<int>(kernel)) = trial.seconds(kernel, bytes);
    // These two send everything to everyone, so once far behind they never catch up.
    std::erase_if(kernels, [&](AllReduce kernel) {
      return kernel < AllReduce::two_shot &&
             seconds.at(static_cast<int>(kernel)) >
                 2 * seconds.at(static_cast<int>(AllReduce::two_shot));
    });
  }
  device.record_choice(fmt::format("allreduce.{}_ranks", node.size()), plan.describe());
  return plan;
}

}  // namespace

std::string try_peer_memory(CudaDevice& device, const MpiRanks& node) {
  try {
    return AllReduceTrial(device, node, checked_bytes, false).check(AllReduce::two_shot);
  } catch (const Refusal& refusal) {
    return refusal.what();
  }
}

const AllReducePlan& plan_all_reduce(CudaDevice& device, const MpiRanks& node) {
  const std::set<int> ranks(node.world_ranks().begin(), node.world_ranks().end());
  auto& plans = device.all_reduce_plans;
  if (!plans.contains(ranks))
    plans.emplace(ranks, node.size() > 1 ? measure_all_reduce(device, node) : AllReducePlan());
  return plans.at(ranks);
}

MemoryNeed all_reduce_trial_need(int ranks, int blocks) {
  return PeerMemory::need(cuda::Inboxes::bytes_each(ranks, blocks) + 2 * largest_timed(blocks));
}

}  // namespace moebench::comm
