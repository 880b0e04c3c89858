#include "bench/layer/sizing.hpp"

#include <numeric>
#include <set>

#include "base/strings.hpp"

namespace moebench {
namespace {

/// The options that can be halved to make a layer fit.
struct LayerSizes {
  std::size_t experts, tokens, intermediate;
  bool operator==(const LayerSizes&) const = default;
};

}  // namespace

LayerShape with_products(LayerShape shape, const LayerKernels& kernels, MpiRanks& world) {
  const Dtype wanted = shape.moe.value_dtype();
  shape.product = world.agree(kernels.multiplies(wanted)) ? wanted : Dtype::fp32;
  return shape;
}

DenseShape dense_for(const LayerShape& shape, std::size_t tokens) {
  const double flops =
      static_cast<double>(shape.moe.topk) * shape.routed().flops() + shape.shared().flops();
  return {static_cast<double>(tokens) * flops, shape.product};
}

std::vector<MemoryNeed> layer_needs(const Context& context, const LayerLibraries& libraries,
                                    const LayerShape& given, std::size_t tokens) {
  std::vector<MemoryNeed> needs;
  std::set<const Device*> counted;
  for (const Backend& backend : context.backends.present) {
    MemoryNeed& need = needs.emplace_back();
    const LayerKernels* kernels = libraries.at(&backend.device).kernels.get();
    if (kernels == nullptr || !backend.dispatches(given.moe.dtype)) continue;
    const LayerShape shape = with_products(given, *kernels, context.world);
    need = layer_trial_need(backend, shape);
    if (!counted.insert(&backend.device).second) continue;
    (backend.route().on_gpu ? need.gpu_bytes : need.private_bytes) +=
        Experts::bytes(*kernels, shape.routed()) + Experts::bytes(*kernels, shape.shared()) +
        dense_for(shape, tokens).bytes();
  }
  return needs;
}

bool all_fit(const Context& context, const std::vector<MemoryNeed>& needs) {
  const MemoryNeed all = std::reduce(needs.begin(), needs.end());
  return context.memory.shortages({&all, 1})[0].empty();
}

std::string sizes_that_fit(const Context& context, const LayerLibraries& libraries,
                           const LayerVariant& variant, const LayerShape& given) {
  const LayerSizes asked{variant.model_experts, variant.tokens, variant.feed_forward.intermediate};
  const auto fits = [&](const LayerSizes& sizes) {
    LayerShape shape = given;
    shape.moe.experts = sizes.experts + variant.redundant_experts;
    shape.own_experts = Blocks(shape.moe.experts, context.world.size()).size(context.world.rank());
    shape.feed_forward.intermediate = sizes.intermediate;
    const std::size_t fraction = asked.tokens / sizes.tokens;
    shape.tokens = ceil_div(given.tokens, fraction);
    // A quarter more, since another routing loads the ranks otherwise.
    shape.rows = ceil_div(given.rows + given.rows / 4, fraction);
    return all_fit(context, layer_needs(context, libraries, shape, sizes.tokens));
  };
  struct Knob {
    const char* option;
    std::size_t LayerSizes::* size;
    std::size_t least;
  };
  const std::array<Knob, 3> knobs{
      {{"--intermediate", &LayerSizes::intermediate, 1},
       {"--experts", &LayerSizes::experts,
        std::max<std::size_t>(variant.shape.topk, context.world.size())},
       {"--tokens", &LayerSizes::tokens, variant.micro_batches}}};
  // Halves the chosen sizes together until the layer fits, and then restores what it can.
  const auto halve = [&](std::span<const Knob> chosen) -> std::string {
    LayerSizes sizes = asked;
    do {
      const LayerSizes before = sizes;
      for (const auto& [option, size, least] : chosen)
        sizes.*size /= sizes.*size / 2 >= least ? 2 : 1;
      if (sizes == before) return "";
    } while (!fits(sizes));
    std::vector<std::string> changes;
    for (const auto& [option, size, least] : chosen) {
      for (LayerSizes larger = sizes; sizes.*size < asked.*size; sizes = larger) {
        larger.*size = std::min(2 * sizes.*size, asked.*size);
        if (!fits(larger)) break;
      }
      if (sizes.*size < asked.*size)
        changes.push_back(fmt::format("{} to {}", option, sizes.*size));
    }
    return join(changes, " and ");
  };
  std::vector<std::string> ways;
  for (const Knob& knob : knobs) ways.insert(ways.begin(), halve({&knob, 1}));
  std::erase(ways, "");
  const std::string advice = ways.empty() ? halve(knobs) : join(ways, ", or ");
  return advice.empty() ? "--hidden" : advice;
}

}  // namespace moebench
