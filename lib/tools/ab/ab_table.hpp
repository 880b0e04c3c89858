#pragma once

#include <span>
#include <string>

#include "tools/ab/duel.hpp"

namespace moebench {

// The Markdown comes in three parts, so that a row can be shown as soon as it is known.
std::string ab_header(const AbSetup& setup);
std::string ab_row(const AbSetup& setup, const Duel& duel);
/// The geometric means, then the notes.
std::string ab_footer(const AbSetup& setup, std::span<const Duel> duels);

std::string ab_csv(const AbSetup& setup, std::span<const Duel> duels);

}  // namespace moebench
