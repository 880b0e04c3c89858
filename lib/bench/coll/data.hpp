#pragma once

#include <cstddef>
#include <cstdint>

#include "base/dtype.hpp"
#include "base/mpi/mpi_ranks.hpp"
#include "bench/coll/buffers.hpp"
#include "measure/trial.hpp"

namespace moebench {

/// Inputs of a reduction repeat with this period, in elements. It is a prime, so that no slice or
/// block can be misplaced by a multiple of it.
inline constexpr std::size_t reduction_period = 8191;

/// Inputs whose reduction is exact in any order and grouping, at any rank count, while every rank's
/// input still decides some elements.
///
/// Where a type is too narrow for all ranks to add or multiply, a window of ranks does, which moves
/// on from element to element, and the rest give the identity. The extreme of min and max rotates
/// over the ranks likewise.
struct ReductionValues {
  Dtype dtype;
  Redop op;
  int ranks;
  std::uint64_t seed;

  double input(int rank, std::size_t index) const;
  double result(std::size_t index) const;
};

/// Writes a collective's inputs and checks its outputs, on one rank.
class CollectiveData {
 public:
  /// Collective.
  CollectiveData(MpiRanks& comm, Device& device, const CollLayout& call, std::uint64_t seed);

  /// Both cover the slots of the turn's batch.
  void prepare(const CollBuffers& buffers, const Turn& turn) const;
  Fault check(const CollBuffers& buffers, const Turn& turn) const;

 private:
  void fill(std::span<std::byte> input, std::uint64_t variant) const;
  Fault check_output(std::span<const std::byte> output, std::uint64_t variant) const;
  /// Of the data that `source` sends to `target`, or with -1 to everyone.
  std::uint32_t key_of(int source, int target, std::uint64_t variant) const;
  /// A period of `table`, as it lies from element `first` of the variant's buffer on.
  std::span<const std::byte> period(const Buffer& table, std::uint64_t variant,
                                    std::size_t first) const;

  const MpiRanks& comm_;
  Device& device_;
  CollLayout call_;
  int rank_;
  std::uint64_t seed_;
  /// For a reduction, two periods of this rank's input and of the result.
  Buffer inputs_;
  Buffer results_;
};

}  // namespace moebench
