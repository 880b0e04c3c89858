#pragma once

#include <string>
#include <vector>

#include "base/strings.hpp"
#include "support/fixtures.hpp"
#include "support/process.hpp"
#include "workload/traffic.hpp"
#include "workload/workload.hpp"

namespace moebench::test {

inline std::vector<int> nodes_of(std::size_t ranks, std::size_t ranks_per_node = 8) {
  std::vector<int> node_of(ranks);
  for (std::size_t i = 0; i < ranks; ++i) node_of[i] = static_cast<int>(i / ranks_per_node);
  return node_of;
}

/// `words` are options and their values in turn.
inline std::vector<Workload> workloads(const Words& words,
                                       const std::vector<int>& node_of = nodes_of(8),
                                       std::uint64_t seed = 1, Warnings* warnings = nullptr) {
  Arguments arguments(workload_options());
  for (std::size_t i = 0; i < words.size(); i += 2) arguments.add(words[i], words.at(i + 1));
  return make_workloads(arguments, node_of, seed, warnings);
}

inline std::string refusal_of(const Words& words, std::size_t ranks = 8) {
  return refusal([&] { workloads(words, nodes_of(ranks)); });
}

inline std::string warnings_of(const Words& words) {
  Warnings warnings;
  workloads(words, nodes_of(8), 1, &warnings);
  return join(Words(warnings.begin(), warnings.end()), "\n");
}

/// The selections of each slot over all ranks and some draws.
inline std::vector<double> slot_loads(const Workload& workload, std::size_t ranks,
                                      std::size_t draws = 1) {
  std::vector<double> loads(workload.shape.experts);
  for (std::size_t batch = 0; batch < ranks * draws; ++batch) {
    for (const std::int32_t id : workload.route(batch % ranks, batch / ranks)) {
      if (id >= 0) ++loads.at(id);
    }
  }
  return loads;
}

}  // namespace moebench::test
