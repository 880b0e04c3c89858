#pragma once

#include "comm/api/call.hpp"
#include "comm/api/device.hpp"
#include "comm/mpi/reduction.hpp"

namespace moebench {

/// The plain MPI call, on the memory of any device. Where a count would pass `count_limit`, data
/// moves as one large element and reductions go in pieces.
class MpiCollectives {
 public:
  MpiCollectives(MPI_Comm comm, comm::Device& device, bool on_gpu,
                 std::size_t count_limit = INT_MAX);

  /// Unless the call is `split`, it is MPI's blocking one. It must stay until it is finished.
  void start(const Call& call, Stream stream, bool split);
  void finish(const Call& call, Stream stream);

 private:
  template <class Blocking, class Starting, class... Values>
  void issue(const Call& call, Blocking blocking, Starting starting, Values... values);
  void reduce(const Call& call);
  /// To `root`, or to all if that is negative.
  void reduce_in_pieces(const Call& call, const std::byte* in, std::byte* out, int root);
  void move(const Call& call, Stream stream);
  void exchange_uneven(const Call& call);
  void exchange_by_messages(const Call& call, Stream stream);

  MPI_Comm comm_;
  comm::Device& device_;
  bool on_gpu_;
  std::size_t limit_;
  bool split_ = false;
  Messages requests_;
  comm::Scratch scratch_;
  MpiReductions reductions_;
  /// Where MPI leaves what belongs in the output.
  const std::byte* result_ = nullptr;
  /// An alltoallv's counts and offsets, out and in.
  std::array<std::vector<int>, 4> blocks_;
};

}  // namespace moebench
