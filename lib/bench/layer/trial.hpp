#pragma once

#include "bench/backend.hpp"
#include "bench/layer/dense.hpp"
#include "bench/layer/moe_layer.hpp"
#include "measure/trial.hpp"
#include "workload/workload.hpp"

namespace moebench {

/// A sample's steps, in their order. A layer that is not trained leaves out the backward pass.
enum class LayerOp { forward, backward, experts, exchange };

inline constexpr auto layer_op_names =
    std::to_array<Name<LayerOp>>({{LayerOp::forward, "forward"},
                                  {LayerOp::backward, "backward"},
                                  {LayerOp::experts, "experts"},
                                  {LayerOp::exchange, "exchange"}});

std::vector<LayerOp> layer_ops(const LayerShape& shape);

/// The ids of each micro-batch of each routing draw, one draw after another.
std::vector<std::vector<std::int32_t>> draw_micro_batches(const Workload& workload, int rank,
                                                          std::size_t micro_batches);

/// What the trials on one device have in common, since weights take most of the memory.
struct LayerCompute {
  LayerCompute(Device& device, std::shared_ptr<LayerKernels> library, const LayerShape& shape,
               const DenseShape& dense_shape)
      : kernels(std::move(library)),
        experts(device, *kernels, shape),
        dense(device, *kernels, dense_shape) {}

  std::shared_ptr<LayerKernels> kernels;
  LayerExperts experts;
  DenseProduct dense;
  bool has_weights = false;
};

/// Collective.
std::unique_ptr<Trial> make_layer_trial(MpiRanks& world, const Backend& backend,
                                        const Workload& workload, const LayerShape& shape,
                                        std::shared_ptr<LayerCompute> compute, std::uint64_t seed);

/// What the trial allocates besides its LayerCompute. Collective.
MemoryNeed layer_trial_need(const Backend& backend, const LayerShape& shape);

}  // namespace moebench
