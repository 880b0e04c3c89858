#pragma once

#include <optional>
#include <string>

#include "base/dtype.hpp"
#include "base/mpi/handles.hpp"
#include "comm/api/call.hpp"
#include "comm/api/device.hpp"

namespace moebench {

/// MPI's type and operator for a reduction. MPI has no fp16 or bf16, so those get a user-defined
/// operator. It has no average either: that is the sum, for the caller to divide.
class MpiReduction {
 public:
  MpiReduction(Dtype dtype, Redop op);
  ~MpiReduction();
  MpiReduction(const MpiReduction&) = delete;
  MpiReduction& operator=(const MpiReduction&) = delete;

  MPI_Datatype type() const { return type_; }
  MPI_Op op() const { return op_; }

  /// Says how the reduction is made if MPI lacks it; otherwise empty.
  static std::string label(Dtype dtype, Redop op);

 private:
  MPI_Datatype type_;
  MPI_Op op_;
  bool user_defined_;
};

/// Keeps the last, since making an operator would be a large part of a short call.
class MpiReductions {
 public:
  const MpiReduction& of(Dtype dtype, Redop op) {
    if (!last_ || key_ != std::pair(dtype, op)) last_.emplace(dtype, op);
    key_ = {dtype, op};
    return *last_;
  }

 private:
  std::optional<MpiReduction> last_;
  std::pair<Dtype, Redop> key_;
};

/// The plain MPI call, on the memory of any device. Where a count would pass `count_limit`, data
/// moves as one large element and reductions go in pieces.
class MpiCollectives {
 public:
  MpiCollectives(MPI_Comm comm, comm::Device& device, bool on_gpu,
                 std::size_t count_limit = INT_MAX);

  /// Unless the call is `split`, it is MPI's blocking one. It must stay until it is finished.
  void start(const Call& call, Stream stream, bool split);
  void finish(const Call& call, Stream stream);
  void progress() const { requests_.progress(); }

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
