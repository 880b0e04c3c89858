#pragma once

#include "comm/api/route.hpp"
#include "kernels/cuda/moe.hpp"

// How ipc chooses among its MoE kernels. Whatever takes a route is collective over all its ranks,
// gives them all the same result, and blocks.

namespace moebench {

/// What a small case has shown of the kernels for one type.
struct MoeCheck {
  /// The features that the GPUs have, and that gave the results of the plain kernels.
  cuda::MoeVariant sound;
  /// False if even that case took milliseconds, as on a GPU that processes take turns on.
  bool can_time = false;
};

/// Records a fall-back for each feature that fails. The device remembers the result.
MoeCheck check_moe_variants(const Route& route, const MpiRanks& node, Dtype dtype);

/// Times the sound features on the memory of `call`, with a full batch, and records the choice.
cuda::MoeVariant choose_moe_variant(const Route& route, const MoeCheck& check,
                                    const cuda::Moe& call, const MoeRoom& room);
/// What that allocates for a moment.
MemoryNeed moe_timing_need(const MpiRanks& all, const MoeRoom& room);

/// Adds the `offered` features one by one, and keeps those that save time.
cuda::MoeVariant fastest_moe_variant(const cuda::MoeVariant& offered,
                                     const std::function<double(const cuda::MoeVariant&)>& seconds);

}  // namespace moebench
