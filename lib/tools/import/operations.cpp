#include "tools/import/operations.hpp"

#include <array>

#include "base/dtype.hpp"
#include "base/statistics.hpp"
#include "text/table_reader.hpp"

namespace moebench {
namespace {

constexpr auto operations = std::to_array<Operation>({
    {.name = "allreduce", .reduces = true},
    {.name = "allgather", .shared = true},
    {.name = "allgatherv", .shared = true},
    {.name = "reduce_scatter", .shared = true, .reduces = true},
    {.name = "reduce_scatter_block", .shared = true, .reduces = true},
    {.name = "alltoall", .shared = true},
    {.name = "alltoallv", .shared = true},
    {.name = "alltoallw", .shared = true},
    {.name = "broadcast", .rooted = true},
    {.name = "reduce", .reduces = true, .rooted = true},
    {.name = "gather", .shared = true, .rooted = true},
    {.name = "gatherv", .shared = true, .rooted = true},
    {.name = "scatter", .shared = true, .rooted = true},
    {.name = "scatterv", .shared = true, .rooted = true},
    {.name = "sendrecv"},
    {.name = "hypercube", .shared = true},
    {.name = "barrier"},
});

std::string spelling_of(std::string_view text) {
  std::string key = column_key(text);
  if (const std::size_t at = key.find("bcast"); at != std::string::npos)
    key.replace(at, 5, "broadcast");
  return key;
}

const std::array<std::string, operations.size()>& spellings() {
  static const auto all = [] {
    std::array<std::string, operations.size()> keys;
    for (std::size_t i = 0; i < keys.size(); ++i) keys.at(i) = column_key(operations.at(i).name);
    return keys;
  }();
  return all;
}

}  // namespace

double Operation::bus_factor(int ranks) const {
  const double others = ranks > 0 ? 1 - 1.0 / ranks : no_value;
  if (name == "allreduce") return 2 * others;
  return shared && name != "hypercube" ? others : 1;
}

const Operation* find_operation(std::string_view name) {
  const auto found = std::find(spellings().begin(), spellings().end(), spelling_of(name));
  return found == spellings().end() ? nullptr : &operations.at(found - spellings().begin());
}

const Operation* operation_within(std::string_view text) {
  const std::string key = spelling_of(text);
  const Operation* best = nullptr;
  for (std::size_t i = 0; i < operations.size(); ++i) {
    const bool longer = best == nullptr || operations.at(i).name.size() > best->name.size();
    if (longer && key.find(spellings().at(i)) != std::string::npos) best = &operations.at(i);
  }
  return best;
}

std::string dtype_of(std::string_view type) {
  std::string name = lower(type);
  if (name.starts_with("mpi_")) name.erase(0, 4);
  for (const auto& known : dtype_names) {
    if (known.text == name) return name_of(known.value);
  }
  return name;
}

void describe_call(CaseKey& key, const Operation& op, std::string_view redop, int root,
                   bool in_place) {
  key.op = op.name;
  if (op.name == "barrier") {
    key.dtype.clear();
    return;
  }
  key.axes["in_place"] = in_place ? "1" : "0";
  if (op.reduces && !redop.empty()) key.axes["redop"] = redop;
  if (op.rooted && root >= 0) key.axes["root"] = std::to_string(root);
}

}  // namespace moebench
