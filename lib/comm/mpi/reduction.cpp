#include "comm/mpi/reduction.hpp"

#include <array>

#include "kernels/cpu/reduce.hpp"

namespace moebench {
namespace {

bool mpi_lacks(Dtype dtype) { return dtype == Dtype::fp16 || dtype == Dtype::bf16; }

MPI_Datatype type_of(Dtype dtype) {
  switch (dtype) {
    case Dtype::int8:
      return MPI_INT8_T;
    case Dtype::uint8:
      return MPI_UINT8_T;
    case Dtype::int32:
      return MPI_INT32_T;
    case Dtype::int64:
      return MPI_INT64_T;
    case Dtype::fp32:
      return MPI_FLOAT;
    case Dtype::fp64:
      return MPI_DOUBLE;
    default:
      return MPI_UINT16_T;
  }
}

template <Dtype Type, Redop Op>
void user_reduce(void* in, void* inout, int* count, MPI_Datatype* /*type*/) {
  auto* result = static_cast<std::byte*>(inout);
  const std::array<const std::byte*, 2> sources{static_cast<const std::byte*>(in), result};
  cpu::reduce({&result, 1}, sources, *count, {Type, Op}, cpu::Stores::cached);
}

template <Dtype Type>
MPI_User_function* user_function(Redop op) {
  if (op == Redop::prod) return user_reduce<Type, Redop::prod>;
  if (op == Redop::min) return user_reduce<Type, Redop::min>;
  return op == Redop::max ? user_reduce<Type, Redop::max> : user_reduce<Type, Redop::sum>;
}

MPI_Op built_in(Redop op) {
  if (op == Redop::prod) return MPI_PROD;
  if (op == Redop::min) return MPI_MIN;
  return op == Redop::max ? MPI_MAX : MPI_SUM;
}

}  // namespace

MpiReduction::MpiReduction(Dtype dtype, Redop op)
    : type_(type_of(dtype)), op_(built_in(op)), user_defined_(mpi_lacks(dtype)) {
  if (!user_defined_) return;
  MPI_User_function* function =
      dtype == Dtype::fp16 ? user_function<Dtype::fp16>(op) : user_function<Dtype::bf16>(op);
  check_mpi(MPI_Op_create(function, 1, &op_), "MPI_Op_create");
}

MpiReduction::~MpiReduction() {
  if (user_defined_ && mpi_is_running()) MPI_Op_free(&op_);
}

std::string MpiReduction::label(Dtype dtype, Redop op) {
  if (op == Redop::avg)
    return "user-defined reduction: MPI has no avg, so its sum is divided locally";
  return mpi_lacks(dtype) ? "user-defined reduction: MPI has no " + name_of(dtype) : "";
}

}  // namespace moebench
