#pragma once

#include <string>
#include <string_view>

#include "record/case.hpp"

namespace moebench {

/// A collective as nccl-tests and OSU count it.
struct Operation {
  std::string_view name;
  /// Whether its size is made of a share for each rank.
  bool shared = false;
  bool reduces = false;
  bool rooted = false;

  /// Bus bandwidth over size / time.
  double bus_factor(int ranks) const;
};

/// By any spelling, such as "All-to-All", "bcast" or "all_reduce"; null if it is not known.
const Operation* find_operation(std::string_view name);

/// The operation whose name is the longest within a program's or a file's name, or null.
const Operation* operation_within(std::string_view text);

/// moebench's name for a type of NCCL or MPI, or else the name in lower case.
std::string dtype_of(std::string_view type);

/// Gives `key` the operation's name and the axes that a live case of it has.
void describe_call(CaseKey& key, const Operation& op, std::string_view redop, int root,
                   bool in_place);

}  // namespace moebench
