#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <set>
#include <span>
#include <string>
#include <vector>

#include "base/dtype.hpp"
#include "base/options.hpp"
#include "base/shape.hpp"
#include "workload/model.hpp"

namespace moebench {

/// The options that `moe`, `layer` and `plan` share.
std::vector<Option> workload_options();

/// One MoE case: a shape and the ids that each rank sends. Cheap to copy.
struct Workload {
  MoeShape shape;  ///< Its experts are slots: the model's experts and the redundant ones.
  std::size_t model_experts = 0;
  std::size_t redundant_experts = 0;
  std::size_t tokens = 0;  ///< The largest count of any rank.
  std::string model;       ///< The preset's or file's name, or "custom".
  std::string routing;     ///< Tells cases apart: "gate", "skew:1.5 dropped=10%".
  FeedForward feed_forward;

  std::size_t tokens_of(std::size_t rank) const;
  std::size_t all_tokens() const;
  /// The same with that many times the tokens on each rank.
  Workload repeated(std::size_t times) const;
  /// `tokens_of(rank)` x top-k slot ids or -1, distinct within a token. A pure function of the
  /// seed, rank and draw.
  std::vector<std::int32_t> route(std::size_t rank, std::size_t draw) const;

  struct State;
  std::shared_ptr<const State> state;
};

using Warnings = std::set<std::string>;

/// The product of the list options. `node_of[rank]` is that rank's node, numbered from 0. With
/// --redundant-experts each workload comes twice with the same choice of experts: unbalanced, then
/// balanced. Validates everything, and throws InputError. Doubts about files go to `warnings`.
std::vector<Workload> make_workloads(const Arguments& arguments, std::span<const int> node_of,
                                     std::uint64_t seed, Warnings* warnings = nullptr);

/// The same for several clusters, while a routing file is read only once.
std::vector<std::vector<Workload>> make_workloads_for_each(
    const Arguments& arguments, std::span<const std::vector<int>> clusters, std::uint64_t seed,
    Warnings* warnings = nullptr);

/// The ranks named by items such as "3" and "4-7", sorted. Throws InputError unless they exist and
/// leave a rank with tokens.
std::vector<int> parse_empty_ranks(std::span<const std::string> items, std::size_t ranks);

}  // namespace moebench
