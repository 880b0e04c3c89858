#include "bench/layer/trial.hpp"

#include "base/random.hpp"
#include "bench/layer/checker.hpp"
#include "record/keys.hpp"

namespace moebench {
namespace {

class LayerTrial final : public Trial {
 public:
  LayerTrial(MpiRanks& world, const Backend& backend, const Workload& workload,
             const LayerShape& shape, std::shared_ptr<LayerCompute> compute, std::uint64_t seed)
      : device_(backend.device),
        shape_(shape),
        ops_(layer_ops(shape)),
        compute_(std::move(compute)),
        comm_(backend.comm),
        layer_(comm_, device_, compute_->experts, shape),
        checker_(device_, compute_->experts, shape, world.rank(), world.size(), seed) {
    const auto matrix = [&](std::size_t columns, Dtype dtype) {
      const std::size_t bytes = shape.tokens * columns * size_of(dtype);
      return Matrix{buffers_.emplace_back(device_.allocate(bytes)).get(), shape.tokens, columns,
                    dtype};
    };
    const MoeShape& moe = shape.moe;
    operands_ = {.rows = matrix(moe.hidden, moe.value_dtype()),
                 .ids = reinterpret_cast<std::int32_t*>(matrix(moe.topk, Dtype::int32).data),
                 .weights = reinterpret_cast<float*>(matrix(moe.topk, Dtype::fp32).data),
                 .sums = matrix(moe.hidden, moe.value_dtype()),
                 .weight_gradients = matrix(moe.topk, Dtype::fp32)};
    for (auto& ids : draw_micro_batches(workload, world.rank(), shape.micro_batches))
      draws_.push_back(foresee(world, moe, MoeLayout::expert, std::move(ids)));
    if (!std::exchange(compute_->has_weights, true)) checker_.fill_weights();
  }

  Device& device() override { return device_; }
  bool phases_take_time() const override { return comm_.info().on_gpu; }
  bool has_timeline(std::size_t step) const override { return ops_[step] <= LayerOp::backward; }

  // Each step overwrites all results of the one before with others, so none can pass twice.
  void prepare(const Turn& turn) override {
    const LayerChecker::Sample sample = sample_of(turn);
    checker_.fill_inputs(sample, operands_);
    const LayerOp op = ops_[turn.step];
    if (op == LayerOp::backward) clear_gradients();
    if (op == LayerOp::experts) layer_.deliver(operands_);
    if (sample.negates) checker_.fill_outputs(sample, layer_);
  }

  void run(const Turn& turn, Timer& timer) override {
    const MoeLayer::Watch watch{turn.phases && has_timeline(turn.step) ? &timer : nullptr,
                                turn.heartbeat};
    if (ops_[turn.step] == LayerOp::experts) return layer_.compute(watch);
    layer_.run(sample_of(turn).pass, operands_, watch);
  }

  void annotate(const Turn& turn, Timer& timer) override {
    if (ops_[turn.step] != LayerOp::experts) return;
    layer_.release();
    double flops = static_cast<double>(shape_.tokens) * shape_.shared().flops();
    for (const Draw& draw : sample_of(turn).draws)
      flops += static_cast<double>(draw.origins.size()) * shape_.routed().flops();
    timer.note(keys::flops, flops);
    // Here all ranks have just met, as they have before a sample.
    if (turn.phases)
      timer.phase(keys::dense_us, device_.main_queue(), [&] { compute_->dense.run(); });
  }

  Fault check(const Turn& turn) override {
    const LayerChecker::Sample sample = sample_of(turn);
    if (Fault fault = checker_.check_experts(sample, layer_)) return fault;
    if (ops_[turn.step] != LayerOp::experts) return checker_.check_sums(sample, operands_);
    return turn.phases ? compute_->dense.check() : Fault();
  }

 private:
  LayerChecker::Sample sample_of(const Turn& turn) const {
    using Pass = MoeLayer::Pass;
    const LayerOp op = ops_[turn.step];
    const std::size_t batches = shape_.micro_batches;
    return {op == LayerOp::backward   ? Pass::backward
            : op == LayerOp::exchange ? Pass::exchange
                                      : Pass::forward,
            seed_from(turn.variant, op == LayerOp::backward ? LayerOp::forward : op),
            std::span(draws_).subspan(turn.variant % routing_draws * batches, batches),
            op == LayerOp::exchange && layer_.exchange_outputs(0) != nullptr};
  }

  void clear_gradients() {
    const auto clear = [&](const Matrix& matrix) { device_.clear({matrix.data, matrix.bytes()}); };
    clear(operands_.weight_gradients);
    for (const Experts* experts : {&compute_->experts.routed, &compute_->experts.shared}) {
      for (std::size_t expert = 0; expert < experts->shape().count; ++expert) {
        clear(experts->gradients(expert).gate_up);
        clear(experts->gradients(expert).down);
      }
    }
  }

  Device& device_;
  LayerShape shape_;
  std::vector<LayerOp> ops_;
  std::shared_ptr<LayerCompute> compute_;
  Communicator comm_;
  MoeLayer layer_;
  LayerChecker checker_;
  std::vector<Buffer> buffers_;
  MoeLayer::Operands operands_;
  std::vector<Draw> draws_;
};

}  // namespace

std::vector<LayerOp> layer_ops(const LayerShape& shape) {
  std::vector ops{LayerOp::forward, LayerOp::backward, LayerOp::experts, LayerOp::exchange};
  if (!shape.training) std::erase(ops, LayerOp::backward);
  return ops;
}

std::vector<std::vector<std::int32_t>> draw_micro_batches(const Workload& workload, int rank,
                                                          std::size_t micro_batches) {
  const MicroBatches tokens(workload.tokens_of(rank), micro_batches);
  const std::size_t topk = workload.shape.topk;
  std::vector<std::vector<std::int32_t>> batches;
  for (const auto& ids : draw_routings(workload, rank)) {
    for (std::size_t batch = 0; batch < micro_batches; ++batch)
      batches.emplace_back(ids.data() + tokens.first(batch) * topk,
                           ids.data() + tokens.first(batch + 1) * topk);
  }
  return batches;
}

std::unique_ptr<Trial> make_layer_trial(MpiRanks& world, const Backend& backend,
                                        const Workload& workload, const LayerShape& shape,
                                        std::shared_ptr<LayerCompute> compute, std::uint64_t seed) {
  return std::make_unique<LayerTrial>(world, backend, workload, shape, std::move(compute), seed);
}

MemoryNeed layer_trial_need(const Backend& backend, const LayerShape& shape) {
  const std::size_t words = shape.tokens * shape.moe.topk * sizeof(float);
  // A table may be twice as large as it needs to be.
  const std::size_t tables =
      2 * (shape.rows + shape.tokens) * Miniature::hidden_period * sizeof(Periodic::Entry);
  const std::size_t draw = words + shape.rows * shape.micro_batches * sizeof(RowOrigin);
  const auto own = static_cast<double>(2 * shape.tokens * shape.moe.value_row_bytes() + 3 * words);
  const auto on_host = static_cast<double>(tables + (routing_draws + 6) * draw +
                                           shape.moe.experts * sizeof(Miniature::Entries));
  return MoeLayer::need(backend.comm, shape) + MemoryNeed{on_host} +
         (backend.route().on_gpu ? MemoryNeed{.gpu_bytes = own + static_cast<double>(tables)}
                                 : MemoryNeed{own});
}

}  // namespace moebench
