#include "kernels/cuda/collectives.hpp"
#include "kernels/cuda/operators.cuh"
#include "kernels/cuda/signals.cuh"

namespace moebench::cuda {
namespace {

struct ReduceJob {
  Team team;
  Reduction reduction;
  /// The leading bytes that every operand has as aligned, whole vectors.
  std::size_t whole_bytes;
};

/// Reduces the bytes from `begin` to `end`.
template <class Codec, bool Whole>
__device__ __forceinline__ void reduce_range(const ReduceJob& job, std::size_t begin,
                                             std::size_t end) {
  // Sources whose loads are in flight together.
  constexpr int batch = Whole ? 8 : 1;
  const auto& sources = job.reduction.sources;
  const auto& destinations = job.reduction.destinations;
  const Redop op = job.reduction.op;
  for (std::size_t at = begin + first_item() * line_bytes + lane() * vector_bytes; at < end;
       at += item_stride() * line_bytes) {
    const int valid = bytes_left(at, end, vector_bytes);
    typename Codec::Values totals{};
    for (int first = 0; first < sources.count; first += batch) {
      Vector vectors[batch]{};
#pragma unroll
      for (int i = 0; i < batch; ++i) {
        if (first + i >= sources.count) break;
        vectors[i] = load<Whole>(sources.items[first + i] + at, valid);
      }
#pragma unroll
      for (int i = 0; i < batch; ++i) {
        if (i == 0 && first == 0) {
          totals = Codec::widen(vectors[i]);
        } else if (first + i < sources.count) {
          fold(op, totals, Codec::widen(vectors[i]));
        }
      }
    }
    const Vector result = result_of<Codec>(op, totals, job.reduction.divisor);
    for (int i = 0; i < destinations.count; ++i) {
      store<Whole>(destinations.items[i] + at, valid, result);
    }
  }
}

template <class Codec>
__global__ void __launch_bounds__(block_threads, 1)
    reduce_kernel(const __grid_constant__ ReduceJob job) {
  BlockBarrier barrier(job.team);
  barrier.meet();  // the partners' operands are ready
  reduce_range<Codec, true>(job, 0, job.whole_bytes);
  reduce_range<Codec, false>(job, job.whole_bytes, job.reduction.bytes);
  barrier.meet();  // their results have landed
}

template <class Pointer>
bool all_aligned(const PerPeer<Pointer>& pointers) {
  return std::all_of(pointers.items.begin(), pointers.items.begin() + pointers.count,
                     [](Pointer pointer) { return whole_vectors(pointer); });
}

}  // namespace

cudaError_t team_reduce(cudaStream_t stream, const Team& team, const Reduction& reduction,
                        int blocks) {
  ReduceJob job{team, reduction, 0};
  if (all_aligned(reduction.sources) && all_aligned(reduction.destinations)) {
    job.whole_bytes = reduction.bytes - reduction.bytes % vector_bytes;
  }
  // Each rank starts with another destination, so that they do not queue at one link.
  auto& [targets, count] = job.reduction.destinations;
  if (count > 0) {
    std::rotate(targets.begin(), targets.begin() + (team.rank + 1) % count,
                targets.begin() + count);
  }
  return with_codec_of(reduction, [&]<class Codec>(Codec) {
    return launch(reduce_kernel<Codec>, stream, team_grid(blocks), block_threads, job);
  });
}

cudaError_t reduce(cudaStream_t stream, const Reduction& reduction, int blocks) {
  return team_reduce(stream, {}, reduction, blocks_for(reduction.bytes, blocks));
}

cudaError_t all_reduce(cudaStream_t stream, const Team& team, const Reduction& whole, Shots shots,
                       int blocks) {
  if (shots == Shots::two) {
    return team_reduce(stream, team, whole.share(team.rank, team.size),
                       blocks_for(whole.bytes / team.size, blocks));
  }
  Reduction mine = whole;
  mine.destinations = {};
  mine.destinations.push_back(whole.destinations.items.at(team.rank));
  return team_reduce(stream, team, mine, blocks_for(whole.bytes, blocks));
}

}  // namespace moebench::cuda
