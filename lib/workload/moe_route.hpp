#pragma once

#include "base/names.hpp"
#include "base/options.hpp"
#include "moebench/types.hpp"

namespace moebench {

inline constexpr auto moe_route_names = std::to_array<Name<MoeRoute>>(
    {{MoeRoute::alltoall, "alltoall"}, {MoeRoute::allgather, "allgather"}});

inline Option route_option() {
  return {"--route", "LIST",
          "Send each token to its experts, or gather all tokens and reduce-scatter their sums: "
          "alltoall, allgather",
          "alltoall"};
}

/// Throws InputError.
inline std::vector<MoeRoute> read_moe_routes(const Arguments& arguments) {
  return parse_names(moe_route_names, arguments.list("--route"), "--route");
}

}  // namespace moebench
