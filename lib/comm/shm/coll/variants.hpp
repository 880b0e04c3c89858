#pragma once

#include <array>
#include <string_view>

#include "kernels/cpu/copy.hpp"

namespace moebench {

/// How the ranks of a node make a collective.
enum class Method {
  /// Each copies its input into its mailbox, and computes its output from all the copies. That is
  /// one signal, and no second wait, but each line moves twice. Working on the inputs where they
  /// lie moves it once, and takes a second signal. The floor counts one of each.
  mailbox,
  /// The same with a flag in every line, which saves the wait between a flag and its payload.
  flagged,
  /// As a mailbox for two ranks, through two buffers that change sides with every call. A rank then
  /// writes lines that it has just read, which are in its cache.
  swap,
  /// As a mailbox in the levels of hwloc's tree, passing on partial results. An all-to-all has
  /// other data for every pair of ranks, and so stays flat.
  tree,
  /// Each computes its output from the inputs where they lie, between two barriers.
  pull,
  /// Each computes a slice of the result, and writes it to all outputs.
  push,
  /// The same within each domain first, then between the domains, and back.
  levels,
};

/// Whether the ranks work on copies of the inputs.
constexpr bool is_mailed(Method method) { return method < Method::pull; }

struct CollVariant {
  Method method = Method::mailbox;
  cpu::Stores stores = cpu::Stores::cached;
  bool operator==(const CollVariant&) const = default;
};

inline constexpr auto collective_variants = std::to_array<CollVariant>({
    {Method::mailbox},
    {Method::flagged},
    {Method::swap},
    {Method::tree},
    {Method::pull},
    {Method::pull, cpu::Stores::streaming},
    {Method::push},
    {Method::push, cpu::Stores::streaming_to_others},
    {Method::push, cpu::Stores::streaming},
    {Method::levels},
    {Method::levels, cpu::Stores::streaming},
});
/// What Communicator::choices() calls them. With "-streaming" the stores bypass the cache, and with
/// "-mixed" only those to other ranks do. One that cannot make a call hands it to the nearest.
inline constexpr std::array<std::string_view, collective_variants.size()> collective_variant_names{
    "mailbox",         "flagged", "swap",       "tree",           "pull",
    "pull-streaming",  "push",    "push-mixed", "push-streaming", "levels",
    "levels-streaming"};

}  // namespace moebench
