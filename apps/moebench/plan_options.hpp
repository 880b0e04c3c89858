#pragma once

#include <span>
#include <string>
#include <vector>

#include "base/options.hpp"
#include "predict/times.hpp"

// The options of `plan`. Each reader throws InputError.
namespace moebench {

inline constexpr std::size_t most_planned_ranks = 65536;

std::vector<Option> plan_options();
/// An option that would change nothing is a mistake.
void refuse_idle_options(const Arguments& arguments);

/// What --system names, under the options given beside it. Without one it has links alone.
System read_planned_system(const Arguments& arguments);
std::vector<CollOp> read_planned_ops(const Arguments& arguments, const System& system);
/// For these collectives, or without any for dispatch and combine.
std::string read_library(const Arguments& arguments, const System& system,
                         std::span<const CollOp> ops);
double read_reserve(const Arguments& arguments, const System& system);
/// Also refuses the options that need a size which the model still lacks.
void override_feed_forward(const Arguments& arguments, FeedForward& feed_forward);

}  // namespace moebench
