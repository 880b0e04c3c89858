#pragma once

#include <optional>
#include <string>

#include "base/dtype.hpp"
#include "base/mpi/handles.hpp"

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

}  // namespace moebench
