#include "transport/mpi_moe.hpp"

#include "kernels/portable/host.hpp"
#include "transport/sorted_layout.hpp"

namespace moebench {
namespace {

class MpiMoe final : public MoeExchange {
 public:
  MpiMoe(MpiRanks& comm, const MoeProblem& problem)
      : comm_(comm),
        problem_(problem),
        shape_(problem.shape),
        layout_(comm, problem),
        dispatch_row_(shape_.dispatch_row_bytes()),
        combine_row_(shape_.value_row_bytes()),
        ids_(problem.selections()),
        weights_(ids_.size()) {
    const auto allocate = [&](std::size_t rows, std::size_t row_bytes) {
      return memory_.emplace_back(allocate_host(rows * row_bytes)).get();
    };
    const bool fp8 = shape_.dtype == Dtype::fp8;
    std::byte* rows = allocate(problem.received_rows, shape_.dispatch_row_bytes());
    buffers_ = {.tokens = allocate(problem.tokens, shape_.value_row_bytes()),
                .ids = ids_.data(),
                .weights = weights_.data(),
                .rows = rows,
                .origins = layout_.origins().data(),
                .expert_counts = layout_.expert_counts().data(),
                .outputs = fp8 ? allocate(problem.received_rows, shape_.value_row_bytes()) : rows,
                .sums = allocate(problem.tokens, shape_.value_row_bytes())};
    cast_tokens_ = fp8 ? allocate(problem.tokens, shape_.dispatch_row_bytes()) : buffers_.tokens;
    permuted_ = allocate(problem.selections(), widest_row_bytes(shape_));
    staged_ = allocate(problem.received_rows, widest_row_bytes(shape_));
  }

  const MoeBuffers& buffers() const override { return buffers_; }

  void dispatch(Timer& timer) override {
    layout_.place(ids_);
    layout_.exchange_counts();
    layout_.order_by_expert();

    const std::size_t row_bytes = shape_.dispatch_row_bytes();
    if (shape_.dtype == Dtype::fp8) {
      portable::cast_rows(cast_tokens_, buffers_.tokens, problem_.tokens, shape_);
    }
    portable::scatter_rows(permuted_, cast_tokens_, layout_.places(), shape_.topk, row_bytes);
    timer.phase(comm_phase, [&] {
      all_to_all(comm_, permuted_, layout_.sending(), staged_, layout_.receiving(),
                 dispatch_row_.handle());
    });
    portable::gather_rows(buffers_.rows, staged_, layout_.order(), row_bytes);
  }

  void combine(Timer& timer) override {
    portable::scatter_rows(staged_, buffers_.outputs, layout_.order(), 1, shape_.value_row_bytes());
    timer.phase(comm_phase, [&] {
      all_to_all(comm_, staged_, layout_.receiving(), permuted_, layout_.sending(),
                 combine_row_.handle());
    });
    portable::sum_rows(buffers_.sums, permuted_, layout_.places(), weights_.data(), shape_);
  }

  RouteRows route_rows() const override { return layout_.route_rows(); }
  ReturnedRows returned_rows() const override { return {permuted_, layout_.places()}; }

 private:
  MpiRanks& comm_;
  MoeProblem problem_;
  MoeShape shape_;
  SortedLayout layout_;
  BytesType dispatch_row_;
  BytesType combine_row_;

  std::vector<std::int32_t> ids_;
  std::vector<float> weights_;
  std::vector<Buffer> memory_;
  MoeBuffers buffers_{};
  std::byte* cast_tokens_ = nullptr;
  std::byte* permuted_ = nullptr;
  std::byte* staged_ = nullptr;
};

}  // namespace

std::unique_ptr<MoeExchange> make_mpi_moe(MpiRanks& comm, const MoeProblem& problem) {
  return std::make_unique<MpiMoe>(comm, problem);
}

MemoryNeed mpi_moe_need(const MoeProblem& problem) {
  constexpr std::size_t index_bytes = 16;
  const MoeShape& shape = problem.shape;
  const std::size_t staging =
      (problem.selections() + problem.received_rows) * (widest_row_bytes(shape) + index_bytes);
  const std::size_t cast =
      shape.dtype == Dtype::fp8 ? problem.tokens * shape.dispatch_row_bytes() : 0;
  return {.private_bytes = static_cast<double>(problem.io_bytes() + staging + cast)};
}

}  // namespace moebench
