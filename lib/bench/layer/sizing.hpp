#pragma once

#include "bench/layer/trial.hpp"
#include "bench/moe/cases.hpp"

// What a layer needs on each device, and how to make one fit.
namespace moebench {

/// A device's kernels, or why some rank lacks them.
struct LayerLibrary {
  std::shared_ptr<LayerKernels> kernels;
  std::string problem;
};
using LayerLibraries = std::map<const Device*, LayerLibrary>;

/// A workload, and how its layer is run.
struct LayerVariant : MoeVariant {
  std::size_t micro_batches = 1;
  bool training = false;

  /// Without the rows, and with products in FP32.
  LayerShape shape_on(const MpiRanks& world) const {
    return {.moe = shape,
            .route = moe_route,
            .feed_forward = feed_forward,
            .training = training,
            .own_experts = Blocks(shape.experts, world.size()).size(world.rank()),
            .tokens = tokens_of(world.rank()),
            .micro_batches = micro_batches};
  }
};

/// A checker must know how every rank computes, so all do alike. Collective.
LayerShape with_products(LayerShape shape, const LayerKernels& kernels, MpiRanks& world);

/// As many operations as the experts of a rank with `tokens` have under an even load.
DenseShape dense_for(const LayerShape& shape, std::size_t tokens);

/// Of each back end. The first on a device counts what they have in common. Collective.
std::vector<MemoryNeed> layer_needs(const Context& context, const LayerLibraries& libraries,
                                    const LayerShape& given, std::size_t tokens);

/// Collective.
bool all_fit(const Context& context, const std::vector<MemoryNeed>& needs);

/// Such as "--experts to 32, or --tokens to 512". Collective.
std::string sizes_that_fit(const Context& context, const LayerLibraries& libraries,
                           const LayerVariant& variant, const LayerShape& given);

}  // namespace moebench
