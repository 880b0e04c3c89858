#pragma once

#include "bench/context.hpp"
#include "moebench/moe.hpp"
#include "workload/moe_route.hpp"
#include "workload/traffic.hpp"
#include "workload/workload.hpp"

namespace moebench {

inline constexpr auto moe_layout_names =
    std::to_array<Name<MoeLayout>>({{MoeLayout::expert, "expert"}, {MoeLayout::rank, "rank"}});

/// A workload in one layout and on one route.
struct MoeVariant : Workload {
  MoeLayout layout = MoeLayout::expert;
  /// The ids that a rank sends are `Workload::route()`.
  MoeRoute moe_route = MoeRoute::alltoall;
  /// Only what the user gave is an axis.
  bool layout_named = false;
  bool route_named = false;

  /// The most rows that one token becomes.
  std::size_t copies(std::size_t ranks) const {
    return layout == MoeLayout::rank ? std::min(shape.topk, ranks) : shape.topk;
  }
  const std::vector<std::size_t>& rows_to_rank(const SourceTraffic& traffic) const {
    return layout == MoeLayout::rank ? traffic.tokens_to_rank : traffic.selections_to_rank;
  }
  /// Of an experiment, such as "moe olmoe bf16 128 tokens by rank, allgather".
  std::string title(std::string_view benchmark) const;
};

/// The product of workload_options(), route_option() and the `layouts`, which are the values of
/// --layout if the user gave that. Collective, and throws InputError on all ranks.
std::vector<MoeVariant> read_moe_variants(const Arguments& arguments, const Context& context,
                                          const std::vector<std::string>& layouts = {});

/// A case of all ranks with the variant's axes. Its size counts `row_bytes` for each of the rows
/// that a rank's tokens can become.
CaseRecord moe_case(const Context& context, const MoeVariant& variant, const char* benchmark,
                    const char* op, std::size_t row_bytes);

/// The most rows that this rank gets in any of the `draws`. Collective.
std::size_t most_rows(const MpiRanks& world, const MoeVariant& variant,
                      std::span<const std::vector<std::int32_t>> draws);

}  // namespace moebench
