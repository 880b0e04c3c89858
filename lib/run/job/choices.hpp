#pragma once

#include <map>
#include <string>

#include "base/options.hpp"
#include "bench/backend.hpp"
#include "record/case.hpp"

namespace moebench {

Option choices_option();

/// What --choices fixes for each route, by its name. Collective.
std::map<std::string, std::map<std::string, std::string>> fixed_choices(const Arguments& arguments,
                                                                        MpiRanks& world);

/// What the routes have chosen so far, for the environment. Rank 0 gets those of all. Collective.
Texts choices_of(const Backends& backends, const MpiRanks& world);

}  // namespace moebench
