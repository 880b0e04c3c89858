#pragma once

#include <span>
#include <string>

#include "predict/times.hpp"
#include "text/json.hpp"

namespace moebench {

struct PlannedCollective {
  CollectiveCall call;
  Estimate time;
};

/// A list with an object for each.
OrderedJson collectives_json(std::span<const PlannedCollective> planned, const System& system);
/// For a terminal: a table for each operation.
std::string collectives_text(std::span<const PlannedCollective> planned, const System& system);

}  // namespace moebench
