#pragma once

#include <array>
#include <span>

#include "record/case.hpp"

// A case's key as named parts: its fields and its axes, with the names of compare.csv's columns.
namespace moebench {

Texts parts_of(const CaseKey& key);
CaseKey without_parts(CaseKey key, std::span<const std::string> names);

/// By name, the two values of each part that differs. "none" stands for an absent axis.
using PartDifferences = std::map<std::string, std::array<std::string, 2>>;
PartDifferences differing_parts(const Texts& base, const Texts& fresh);

}  // namespace moebench
