#include "tools/import/logs/operations.hpp"

#include "base/dtype.hpp"
#include "base/statistics.hpp"
#include "record/keys.hpp"
#include "text/table_reader.hpp"

namespace moebench {
namespace {

/// Each with the `column_key` of one of its spellings.
const std::vector<std::pair<std::string, Operation>>& operations() {
  static const auto all = [] {
    std::vector<std::pair<std::string, Operation>> known;
    known.reserve(coll_op_names.size());
    for (const auto& [op, text] : coll_op_names)
      known.push_back({column_key(text), {name_in(coll_op_names, op), op}});
    for (const Operation& variant : {Operation{"allgatherv", CollOp::allgather},
                                     {"reduce_scatter_block", CollOp::reduce_scatter},
                                     {"alltoallw", CollOp::alltoall},
                                     {"gatherv", CollOp::gather},
                                     {"scatterv", CollOp::scatter},
                                     {"hypercube", CollOp::allgather}}) {
      known.emplace_back(column_key(variant.name), variant);
    }
    return known;
  }();
  return all;
}

}  // namespace

double Operation::bus_factor(int ranks) const {
  if (moebench::bus_factor(like, 1) == 1) return 1;
  return ranks > 0 ? moebench::bus_factor(like, ranks) : no_value;
}

void Operation::describe(CaseKey& key, std::string_view redop, int root, bool in_place) const {
  key.op = name;
  if (like == CollOp::barrier) return key.dtype.clear();
  key.axes[keys::in_place] = in_place ? "1" : "0";
  if (reduces(like) && !redop.empty()) key.axes[keys::redop] = redop;
  if (rooted() && root >= 0) key.axes[keys::root] = std::to_string(root);
}

const Operation* find_operation(std::string_view name) {
  const std::string key = column_key(name);
  for (const auto& [spelling, op] : operations()) {
    if (spelling == key) return key == column_key(op.name) ? &op : find_operation(op.name);
  }
  return nullptr;
}

const Operation* operation_within(std::string_view text) {
  const std::string key = column_key(text);
  const Operation* best = nullptr;
  for (const auto& [spelling, op] : operations()) {
    const bool longer = best == nullptr || op.name.size() > best->name.size();
    if (longer && key.find(spelling) != std::string::npos) best = &op;
  }
  return best != nullptr ? find_operation(best->name) : nullptr;
}

std::string dtype_of(std::string_view type) {
  std::string name = lower(type);
  if (name.starts_with("mpi_")) name.erase(0, 4);
  const auto* known = std::ranges::find(dtype_names, name, &Name<Dtype>::text);
  return known != dtype_names.end() ? name_of(known->value) : name;
}

}  // namespace moebench
