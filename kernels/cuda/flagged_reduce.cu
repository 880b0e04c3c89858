#include "kernels/cuda/collectives.hpp"
#include "kernels/cuda/operators.cuh"
#include "kernels/cuda/signals.cuh"

// A thread sends one vector to every peer as four words of 8 bytes. Such a word arrives whole, so
// the flag in its high half vouches for the data in its low half, and no fence is needed.
//
// The receiver zeroes what it has read, and a block's epochs use the two halves of its part of the
// inbox in turn. Whoever is in epoch e + 2 has heard from all in e + 1, so all have left epoch e.

namespace moebench::cuda {
namespace {

constexpr int flagged_threads = Inboxes::block_bytes / vector_bytes;
constexpr unsigned long long arrived = 1ULL << 32U;

struct FlaggedJob {
  Team team;
  Inboxes inboxes;
  const std::byte* input;
  std::byte* output;
  std::size_t bytes;
  Redop op;
  int divisor;
};

/// A thread's place in an inbox. Its two stores lie apart, so that a warp's are contiguous.
class Slot {
 public:
  __device__ Slot(const FlaggedJob& job, unsigned half, int receiver, int sender)
      : at_(reinterpret_cast<ulonglong2*>(job.inboxes.of[receiver]) +
            ((blockIdx.x * 2 + half) * job.team.size + sender) * 2 * flagged_threads +
            threadIdx.x) {}

  __device__ void write(const Vector& vector, unsigned long long flag) const {
    store_relaxed(at_, {flag | vector.words[0], flag | vector.words[1]});
    store_relaxed(at_ + flagged_threads, {flag | vector.words[2], flag | vector.words[3]});
  }

  /// Returns whether all of it has arrived.
  __device__ bool read(Vector& vector) const {
    const ulonglong2 low = load_relaxed(at_);
    const ulonglong2 high = load_relaxed(at_ + flagged_threads);
    vector = {{static_cast<std::uint32_t>(low.x), static_cast<std::uint32_t>(low.y),
               static_cast<std::uint32_t>(high.x), static_cast<std::uint32_t>(high.y)}};
    return (low.x & low.y & high.x & high.y & arrived) != 0;
  }

 private:
  ulonglong2* at_;
};

template <class Codec>
__global__ void __launch_bounds__(flagged_threads, 1)
    flagged_kernel(const __grid_constant__ FlaggedJob job) {
  // Senders whose slots are polled together.
  constexpr int batch = 8;
  const int rank = job.team.rank;
  const int size = job.team.size;
  const std::size_t at = blockIdx.x * Inboxes::block_bytes + threadIdx.x * vector_bytes;
  const int valid = at < job.bytes ? bytes_left(at, job.bytes, vector_bytes) : 0;
  const Vector own = load<false>(job.input + at, valid);
  const auto half = static_cast<unsigned>(next_epoch(job.team) % 2);
  if (valid == 0) return;

  // The rank's own input goes the same way, so that all sum in the same order with one code.
  for (int step = 1; step <= size; ++step) {
    const int receiver = rank + step < size ? rank + step : rank + step - size;
    Slot(job, half, receiver, rank).write(own, arrived);
  }
  typename Codec::Values totals{};
  for (int first = 0; first < size; first += batch) {
    Vector vectors[batch];
    for (Deadline deadline;;) {
      int missing = -1;
#pragma unroll
      for (int i = 0; i < batch; ++i) {
        // Reading the last slot again leaves no branch between the loads.
        const int sender = first + i < size ? first + i : size - 1;
        if (!Slot(job, half, rank, sender).read(vectors[i])) missing = sender;
      }
      if (missing < 0) break;
      if (deadline.passed(job.team.timeout, Failure::peer_timeout, missing)) return;
    }
#pragma unroll
    for (int i = 0; i < batch; ++i) {
      if (first + i >= size) break;
      Slot(job, half, rank, first + i).write({}, 0);
      if (i == 0 && first == 0) {
        totals = Codec::widen(vectors[i]);
      } else {
        fold(job.op, totals, Codec::widen(vectors[i]));
      }
    }
  }
  store<false>(job.output + at, valid, result_of<Codec>(job.op, totals, job.divisor));
}

}  // namespace

cudaError_t flagged_all_reduce(cudaStream_t stream, const Team& team, const Inboxes& inboxes,
                               const Reduction& own) {
  if (own.bytes == 0) return cudaSuccess;
  if (own.bytes > Inboxes::capacity(team.size, most_blocks)) return cudaErrorInvalidValue;
  const FlaggedJob job{team,      inboxes, own.sources.items[0], own.destinations.items[0],
                       own.bytes, own.op,  own.divisor};
  const auto blocks = static_cast<int>(ceil_div(own.bytes, Inboxes::block_bytes));
  return with_codec_of(own, [&]<class Codec>(Codec) {
    return launch(flagged_kernel<Codec>, stream, blocks, flagged_threads, job);
  });
}

}  // namespace moebench::cuda
