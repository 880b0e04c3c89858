#include "bench/layer/moe_layer.hpp"

#include "record/keys.hpp"

namespace moebench {
namespace {

MoeCapacity capacity_of(const LayerShape& shape) {
  return {shape.batches().largest(), shape.rows, shape.micro_batches};
}

/// A token's top-k weights as a row of their own.
MoeShape weights_shape(const LayerShape& shape) {
  return {shape.moe.topk, shape.moe.experts, shape.moe.topk, Dtype::fp32};
}

Matrix shared_outputs_of(const LayerShape& shape) {
  return {nullptr, shape.shared().most_rows, shape.moe.hidden, shape.moe.value_dtype()};
}

/// A route of messages may receive a combine where it packed the dispatch. If the same rows came
/// back, a combine that moved nothing would pass.
std::size_t exchange_bytes(const Communicator& comm, const LayerShape& shape) {
  if (comm.info().peer_memory || shape.moe.casts()) return 0;
  return shape.routed().most_rows * shape.moe.value_row_bytes();
}

}  // namespace

MoeLayer::MoeLayer(Communicator& comm, Device& device, LayerExperts& experts,
                   const LayerShape& shape)
    : device_(device),
      stream_(device.main_queue().stream()),
      experts_(experts),
      shape_(shape),
      moe_(comm, shape.moe, capacity_of(shape), MoeLayout::expert, shape.route),
      shared_buffer_(device.allocate(shared_outputs_of(shape).bytes())),
      shared_outputs_(shared_outputs_of(shape)),
      batches_(shape.micro_batches, {.counts = std::vector<std::int32_t>(shape.own_experts)}) {
  shared_outputs_.data = shared_buffer_.get();
  if (!comm.info().peer_memory) exchange_buffer_ = device.allocate(exchange_bytes(comm, shape));
  if (!shape.training) return;
  weights_moe_.emplace(comm, weights_shape(shape), capacity_of(shape), MoeLayout::expert,
                       shape.route);
  const std::vector<float> ones(shape.tokens * shape.moe.topk, 1);
  ones_ = device.allocate(ones.size() * sizeof(float));
  device.upload(ones_.get(), std::as_bytes(std::span(ones)));
}

MemoryNeed MoeLayer::need(const Communicator& comm, const LayerShape& shape) {
  const auto of = [&](const MoeShape& rows) {
    return Moe::need(comm, rows, capacity_of(shape), MoeLayout::expert, shape.route);
  };
  const auto own =
      static_cast<double>(shared_outputs_of(shape).bytes() + exchange_bytes(comm, shape) +
                          shape.tokens * shape.moe.topk * sizeof(float));
  return of(shape.moe) + (shape.training ? of(weights_shape(shape)) : MemoryNeed()) +
         (comm.info().on_gpu ? MemoryNeed{.gpu_bytes = own} : MemoryNeed{own});
}

void MoeLayer::run(Pass pass, const Operands& operands, const Watch& watch) {
  pass_ = pass;
  operands_ = operands;
  watch_ = watch;
  const std::size_t count = batches_.size();
  const bool computes = pass != Pass::exchange;
  start_dispatch(0);
  if (computes) run_shared_experts();
  if (count > 1) start_dispatch(1);
  for (std::size_t batch = 0; batch < count; ++batch) {
    finish_dispatch(batch);
    if (computes) run_experts(batch);
    // A dispatch begins by agreeing on counts, which should not queue behind the combine's rows.
    if (batch + 2 < count) start_dispatch(batch + 2);
    start_combine(batch);
  }
  for (std::size_t batch = 0; batch < count; ++batch) finish_combine(batch);
  if (computes && shared_outputs_.rows > 0) {
    phase(keys::shared_experts_us,
          [&] { experts_.kernels.convert(operands_.sums, shared_outputs_, true); });
  }
}

void MoeLayer::deliver(const Operands& operands) {
  pass_ = Pass::forward;
  operands_ = operands;
  watch_ = {};
  for (std::size_t batch = 0; batch < batches_.size(); ++batch) {
    start_dispatch(batch);
    finish_dispatch(batch);
  }
  device_.synchronize();
}

void MoeLayer::compute(const Watch& watch) {
  watch_ = watch;
  run_shared_experts();
  for (std::size_t batch = 0; batch < batches_.size(); ++batch) run_experts(batch);
}

void MoeLayer::release() {
  for (const Batch& batch : batches_) moe_.release(batch.rows);
}

std::byte* MoeLayer::exchange_outputs(std::size_t batch) const {
  if (shape_.moe.casts()) return handle(batch).outputs;
  if (!exchange_buffer_) return nullptr;
  return exchange_buffer_.get() + batch * shape_.rows * shape_.moe.value_row_bytes();
}

template <class Work>
void MoeLayer::phase(const char* name, const Work& work) {
  watch_.timer != nullptr ? watch_.timer->phase(name, device_.main_queue(), work) : work();
}

void MoeLayer::start_dispatch(std::size_t batch) {
  const std::size_t first = shape_.batches().first(batch);
  const std::size_t selection = first * shape_.moe.topk;
  MoeTokens tokens{shape_.batches().size(batch), operands_.rows.row(first),
                   operands_.ids + selection, operands_.weights + selection};
  phase(keys::start_dispatch_us, [&] {
    if (pass_ == Pass::backward) {
      // The experts apply the weights, since their own gradients need them too.
      const float* weights = std::exchange(tokens.weights, reinterpret_cast<float*>(ones_.get()));
      batches_[batch].weights = weights_moe_->start_dispatch(
          {tokens.count, weights, tokens.ids, tokens.weights}, stream_);
    }
    batches_[batch].rows = moe_.start_dispatch(tokens, stream_);
  });
}

void MoeLayer::finish_dispatch(std::size_t batch) {
  Batch& own = batches_[batch];
  phase(keys::finish_dispatch_us, [&] {
    if (pass_ == Pass::backward) weights_moe_->finish(own.weights, stream_);
    moe_.finish(own.rows, stream_);
    // The libraries take a product's size on the host. A backward pass has the forward's.
    if (pass_ != Pass::forward) return;
    device_.download(std::as_writable_bytes(std::span(own.counts)),
                     reinterpret_cast<const std::byte*>(own.rows.expert_counts));
  });
}

void MoeLayer::run_experts(std::size_t batch) {
  const Batch& own = batches_[batch];
  phase(keys::experts_us, [&] {
    apply(experts_.routed, {own.rows.rows, own.counts, own.rows.outputs, batch * shape_.rows,
                            reinterpret_cast<float*>(own.weights.rows), own.rows.origins});
  });
}

void MoeLayer::run_shared_experts() {
  if (shared_outputs_.rows == 0) return;
  const auto count = static_cast<std::int32_t>(shape_.tokens);
  phase(keys::shared_experts_us,
        [&] { apply(experts_.shared, {operands_.rows.data, {&count, 1}, shared_outputs_.data}); });
}

void MoeLayer::apply(Experts& experts, const ExpertRows& rows) {
  // No thread moves the rows, so the library gets a turn between products.
  const auto progress = [this] {
    moe_.progress();
    if (watch_.heartbeat != nullptr) watch_.heartbeat->beat();
  };
  pass_ == Pass::backward ? experts.backward(rows, progress) : experts.forward(rows, progress);
}

void MoeLayer::start_combine(std::size_t batch) {
  const Batch& own = batches_[batch];
  const std::size_t first = shape_.batches().first(batch);
  phase(keys::start_combine_us, [&] {
    if (pass_ == Pass::backward) {
      weights_moe_->start_combine(own.weights, own.weights.rows,
                                  operands_.weight_gradients.row(first), stream_);
    }
    const std::byte* filled = pass_ == Pass::exchange ? exchange_outputs(batch) : nullptr;
    moe_.start_combine(own.rows, filled != nullptr ? filled : own.rows.outputs,
                       operands_.sums.row(first), stream_);
  });
}

void MoeLayer::finish_combine(std::size_t batch) {
  phase(keys::finish_combine_us, [&] {
    if (pass_ == Pass::backward) weights_moe_->finish(batches_[batch].weights, stream_);
    moe_.finish(batches_[batch].rows, stream_);
  });
}

}  // namespace moebench
