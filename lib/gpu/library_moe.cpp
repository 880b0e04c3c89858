#include "gpu/moe.hpp"
#include "kernels/cuda/rows.hpp"
#include "transport/sorted_layout.hpp"

namespace moebench {
namespace {

class LibraryMoe final : public MoeExchange {
 public:
  LibraryMoe(CudaDevice& device, MpiRanks& comm, NcclComm* nccl, const MoeProblem& problem,
             int blocks)
      : queue_(device.main_queue()),
        comm_(comm),
        nccl_(nccl),
        shape_(problem.shape),
        blocks_(blocks),
        layout_(comm, problem),
        dispatch_row_(shape_.dispatch_row_bytes()),
        combine_row_(shape_.value_row_bytes()),
        ids_(device, problem.selections()),
        places_(device, problem.selections()),
        order_(device, problem.received_rows),
        origins_(device, problem.received_rows),
        expert_counts_(device, layout_.expert_counts().size()),
        by_token_{places_.gpu(), problem.tokens, shape_.topk} {
    const auto take = [&](std::size_t bytes) {
      return memory_.emplace_back(device.allocate(bytes)).get();
    };
    const std::size_t value_bytes = shape_.value_row_bytes();
    buffers_.tokens = take(problem.tokens * value_bytes);
    buffers_.ids = ids_.gpu();
    buffers_.weights = reinterpret_cast<float*>(take(problem.selections() * sizeof(float)));
    buffers_.rows = take(problem.received_rows * shape_.dispatch_row_bytes());
    buffers_.origins = origins_.gpu();
    buffers_.expert_counts = expert_counts_.gpu();
    buffers_.outputs =
        shape_.dtype == Dtype::fp8 ? take(problem.received_rows * value_bytes) : buffers_.rows;
    buffers_.sums = take(problem.tokens * value_bytes);
    permuted_ = take(problem.selections() * widest_row_bytes(shape_));
    staged_ = take(problem.received_rows * widest_row_bytes(shape_));
  }

  const MoeBuffers& buffers() const override { return buffers_; }

  // The libraries take their counts on the host. Its work is spread between the GPU's steps, so
  // that the two overlap.
  void dispatch(Timer& timer) override {
    ids_.pull();
    queue_.synchronize();
    layout_.place(ids_.host());
    places_.push(layout_.places());
    check_cuda(cuda::scatter_tokens(queue_.stream(), permuted_, buffers_.tokens, by_token_, shape_,
                                    blocks_),
               "the permuting kernel");
    layout_.exchange_counts();
    const std::size_t row_bytes = shape_.dispatch_row_bytes();
    timer.phase(comm_phase, queue_, [&] {
      exchange(permuted_, layout_.sending(), staged_, layout_.receiving(), row_bytes,
               dispatch_row_);
    });
    layout_.order_by_expert();
    const std::size_t rows = layout_.order().size();
    order_.push(layout_.order());
    origins_.push(layout_.origins().first(rows));
    expert_counts_.push(layout_.expert_counts());
    check_cuda(cuda::gather_rows(queue_.stream(), buffers_.rows, staged_, order_.gpu(), rows,
                                 row_bytes, blocks_),
               "the sorting kernel");
  }

  void combine(Timer& timer) override {
    const std::size_t row_bytes = shape_.value_row_bytes();
    check_cuda(cuda::scatter_rows(queue_.stream(), staged_, buffers_.outputs,
                                  {order_.gpu(), layout_.order().size()}, row_bytes, blocks_),
               "the unsorting kernel");
    timer.phase(comm_phase, queue_, [&] {
      exchange(staged_, layout_.receiving(), permuted_, layout_.sending(), row_bytes, combine_row_);
    });
    check_cuda(cuda::sum_rows(queue_.stream(), buffers_.sums, permuted_, by_token_,
                              buffers_.weights, shape_, blocks_),
               "the summing kernel");
  }

  RouteRows route_rows() const override { return layout_.route_rows(); }
  ReturnedRows returned_rows() const override { return {permuted_, layout_.places()}; }

 private:
  void exchange(const std::byte* from, const RowCounts& out, std::byte* to, const RowCounts& in,
                std::size_t row_bytes, const BytesType& row) {
    if (nccl_ == nullptr)
      return queue_.submit([&] { all_to_all(comm_, from, out, to, in, row.handle()); });
    nccl_->group([&] {
      for (int peer = 0; peer < comm_.size(); ++peer) {
        nccl_->send(from + out.offsets[peer] * row_bytes, out.counts[peer] * row_bytes, peer,
                    queue_);
        nccl_->receive(to + in.offsets[peer] * row_bytes, in.counts[peer] * row_bytes, peer,
                       queue_);
      }
    });
  }

  CudaQueue& queue_;
  MpiRanks& comm_;
  NcclComm* nccl_;
  MoeShape shape_;
  int blocks_;
  SortedLayout layout_;
  BytesType dispatch_row_;
  BytesType combine_row_;

  Mirror<std::int32_t> ids_;
  Mirror<std::int32_t> places_;
  Mirror<std::int32_t> order_;
  Mirror<RowOrigin> origins_;
  Mirror<std::int32_t> expert_counts_;
  cuda::Places by_token_;
  std::vector<Buffer> memory_;
  MoeBuffers buffers_{};
  std::byte* permuted_ = nullptr;
  std::byte* staged_ = nullptr;
};

}  // namespace

std::unique_ptr<MoeExchange> make_library_moe(CudaDevice& device, MpiRanks& comm, NcclComm* nccl,
                                              const MoeProblem& problem, int blocks) {
  return std::make_unique<LibraryMoe>(device, comm, nccl, problem, blocks);
}

MemoryNeed library_moe_need(const MoeProblem& problem) {
  const std::size_t rows = problem.selections() + problem.received_rows;
  const std::size_t indices = rows * 3 * sizeof(std::int32_t);
  // On the host there are the layout's own indices and the mirrors'.
  return {.private_bytes = static_cast<double>(3 * indices),
          .gpu_bytes = static_cast<double>(problem.io_bytes() +
                                           rows * widest_row_bytes(problem.shape) + indices)};
}

}  // namespace moebench
