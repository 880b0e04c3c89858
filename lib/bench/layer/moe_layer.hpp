#pragma once

#include "base/blocks.hpp"
#include "base/heartbeat.hpp"
#include "bench/layer/experts.hpp"
#include "bench/layer/micro_batches.hpp"
#include "measure/device/timer.hpp"
#include "workload/model.hpp"

namespace moebench {

/// One rank's part of a layer.
struct LayerShape {
  MoeShape moe;
  MoeRoute route = MoeRoute::alltoall;
  FeedForward feed_forward;
  Dtype product = Dtype::fp32;
  bool training = false;
  std::size_t own_experts = 0;
  std::size_t tokens = 0;
  std::size_t micro_batches = 1;
  /// The most that this rank gets in one micro-batch.
  std::size_t rows = 0;

  MicroBatches batches() const { return {tokens, micro_batches}; }
  ExpertsShape routed() const {
    return {moe, own_experts, feed_forward.intermediate, product, rows * micro_batches, training};
  }
  /// Shared experts add up to one that is as wide as all of them. It takes the rank's own tokens.
  ExpertsShape shared() const {
    const std::size_t width = feed_forward.shared_experts * feed_forward.intermediate;
    const MoeShape uncast{.hidden = moe.hidden, .topk = 1, .dtype = moe.value_dtype()};
    return {uncast, width > 0 ? 1U : 0U, width, product, width > 0 ? tokens : 0, training};
  }
};

/// What computes a layer on a rank. Back ends on one device take turns with the same.
struct LayerExperts {
  LayerExperts(Device& device, LayerKernels& library, const LayerShape& shape)
      : kernels(library),
        routed(device, library, shape.routed()),
        shared(device, library, shape.shared()) {}

  LayerKernels& kernels;
  Experts routed;
  Experts shared;
};

/// Dispatch, experts and combine, in micro-batches of which one moves while another computes. Its
/// calls are collective, and queue their work on the device's main queue.
class MoeLayer {
 public:
  /// `exchange` leaves out the experts.
  enum class Pass { forward, backward, exchange };

  /// In the device's memory. In a backward pass the rows are the gradients of the outputs, the sums
  /// those of the tokens, and the ids and weights are the forward pass's.
  struct Operands {
    Matrix rows;
    std::int32_t* ids = nullptr;
    float* weights = nullptr;
    Matrix sums;
    /// Top-k for each token, from a backward pass.
    Matrix weight_gradients;
  };

  /// Each may be null. The timer gets a phase for each call of the schedule.
  struct Watch {
    Timer* timer = nullptr;
    Heartbeat* heartbeat = nullptr;
  };

  MoeLayer(Communicator& comm, Device& device, LayerExperts& experts, const LayerShape& shape);
  /// Without the experts. Collective.
  static MemoryNeed need(const Communicator& comm, const LayerShape& shape);

  void run(Pass pass, const Operands& operands, const Watch& watch);

  // The forward pass's computing alone: deliver(), compute() and release().
  void deliver(const Operands& operands);
  void compute(const Watch& watch);
  void release();

  /// Of the last pass. They show their memory until the next, which takes it in the same order.
  const Dispatched& handle(std::size_t batch) const { return batches_[batch].rows; }
  /// What an exchange combines, for the caller to fill in advance. It is null where that must be
  /// the rows themselves, since other memory would cost a copy.
  std::byte* exchange_outputs(std::size_t batch) const;
  /// What the shared experts made of the tokens.
  const Matrix& shared_outputs() const { return shared_outputs_; }

 private:
  struct Batch {
    Dispatched rows;
    /// In a backward pass, the gate's weights go to the experts, and their gradients come back.
    Dispatched weights;
    std::vector<std::int32_t> counts;
  };

  template <class Work>
  void phase(const char* name, const Work& work);
  void start_dispatch(std::size_t batch);
  void finish_dispatch(std::size_t batch);
  void run_experts(std::size_t batch);
  void run_shared_experts();
  void start_combine(std::size_t batch);
  void finish_combine(std::size_t batch);
  void apply(Experts& experts, const ExpertRows& rows);

  Device& device_;
  Stream stream_;
  LayerExperts& experts_;
  LayerShape shape_;
  Moe moe_;
  std::optional<Moe> weights_moe_;
  Buffer ones_;
  Buffer exchange_buffer_;
  Buffer shared_buffer_;
  Matrix shared_outputs_;
  std::vector<Batch> batches_;

  Pass pass_ = Pass::forward;
  Operands operands_;
  Watch watch_;
};

}  // namespace moebench
