#pragma once

#include "base/coll_op.hpp"
#include "record/case.hpp"

namespace moebench {

/// A collective that a log can name: one of moebench's, or a variant that is counted like one.
struct Operation {
  std::string name;
  CollOp like;

  /// Whether its size is made of a share for each rank.
  bool shared() const { return gathers(like) || scatters(like) || transposes(like); }
  bool rooted() const { return from_root(like) || to_root(like); }
  /// NaN if it depends on the ranks and they are 0, for unknown.
  double bus_factor(int ranks) const;
  /// Gives `key` this name and the axes that a live case has.
  void describe(CaseKey& key, std::string_view redop, int root, bool in_place) const;
};

/// By any spelling, such as "All-to-All", "bcast" or "all_reduce"; null if it is not known. All
/// spellings give the same object.
const Operation* find_operation(std::string_view name);

/// The operation whose name is the longest within a program's or a file's name, or null.
const Operation* operation_within(std::string_view text);

/// moebench's name for a type of NCCL or MPI, or else the name in lower case.
std::string dtype_of(std::string_view type);

}  // namespace moebench
