#include "tools/import/raw_p2p.hpp"

#include <algorithm>
#include <cmath>

#include "tools/import/inputs.hpp"
#include "tools/import/raw_table.hpp"

namespace moebench {
namespace fs = std::filesystem;
namespace {

fs::path folder_of(const fs::path& file) { return full_path(file).parent_path(); }

/// The columns of either table, and the case of a row.
class Layout {
 public:
  explicit Layout(const TableReader& table)
      : table_(table),
        patterns_(table.find({"pattern"}).has_value()),
        size_(required_column(table, patterns_ ? "size_bytes_per_edge" : "size_bytes")),
        time_(required_column(table, patterns_ ? "time_us_per_iteration" : "time_us")),
        first_(required_column(table, patterns_ ? "pattern" : "src")),
        second_(required_column(table, patterns_ ? "edges" : "dst")),
        correct_(required_column(table, "correct")),
        batch_(table.find({"iterations"})),
        peer_access_(table.find({"peer_access"})),
        numa_(number_in_name(table.name(), "numa")) {}

  bool lacks_numa() const { return patterns_ && !numa_; }
  /// How many ranks the row shows there to be.
  int ranks() const {
    return patterns_ ? 0 : static_cast<int>(std::max(count(first_), count(second_))) + 1;
  }

  CaseKey key() const {
    CaseKey key{"p2p",
                patterns_ ? "pattern" : "copy",
                "",
                0,
                1,
                "uint8",
                static_cast<std::uint64_t>(count_in(table_, size_, most_imported_bytes))};
    if (patterns_) {
      key.axes = {{"pattern", lower(label_in(table_, first_))},
                  {"numa", std::to_string(numa_.value_or(-1))}};
    } else {
      key.axes = {{"src", std::to_string(count(first_))}, {"dst", std::to_string(count(second_))}};
    }
    return key;
  }

  void add_sample(CaseRecord& record) const {
    const double time = amount_in(table_, time_);
    if (!(time > 0))
      throw table_.bad_cell(time_, "is not a positive time; correct it or remove the row");
    record.series[time_series].values.push_back(time);
    record.facts[patterns_ ? "edges" : "bus_factor"] =
        patterns_ ? static_cast<double>(count(second_)) : 1;
    if (batch_)
      record.facts["batch"] = static_cast<double>(count_in(table_, *batch_, most_imported_bytes));
    if (peer_access_) {
      double& access = record.facts.emplace("peer_access", 1).first->second;
      if (!flag_in(table_, *peer_access_)) access = 0;
    }
    if (flag_in(table_, correct_) || record.status == Status::wrong) return;
    record.status = Status::wrong;
    record.note = fmt::format("the copy was wrong ({})", place_of(table_));
  }

 private:
  std::int64_t count(std::size_t column) const {
    return count_in(table_, column, most_imported_ranks - 1);
  }

  const TableReader& table_;
  bool patterns_;
  std::size_t size_, time_, first_, second_, correct_;
  std::optional<std::size_t> batch_, peer_access_;
  std::optional<int> numa_;
};

}  // namespace

void RawP2p::read(TableReader& table, Harvest& harvest) {
  const Layout layout(table);
  Node own{.folder = folder_of(table.name())};
  while (table.next()) {
    const CaseRecord blank{
        .key = layout.key(), .order = std::ssize(own.cases), .status = Status::ok};
    layout.add_sample(own.cases.emplace(blank.key.describe(), blank).first->second);
    own.ranks = std::max(own.ranks, layout.ranks());
  }
  if (own.cases.empty())
    throw InputError("{} has no rows; check that its run finished", table.name());
  if (layout.lacks_numa()) {
    harvest.warn("{}: its name tells no NUMA node, as concurrent_numa0.csv does, so that is -1",
                 table.name());
  }
  const auto joins = [&](const Node& node) {
    return node.folder == own.folder &&
           std::none_of(own.cases.begin(), own.cases.end(),
                        [&](const auto& entry) { return node.cases.contains(entry.first); });
  };
  const auto node = std::find_if(nodes_.begin(), nodes_.end(), joins);
  if (node != nodes_.end()) {
    for (auto& [name, record] : own.cases) record.order += std::ssize(node->cases);
    node->cases.merge(own.cases);
    node->ranks = std::max(node->ranks, own.ranks);
    return;
  }
  if (!nodes_.empty()) {
    harvest.warn(
        "{} is of another peer-to-peer run, so it and those beside it are under the back end {}",
        table.name(), imported_backend(nodes_.size()));
  }
  nodes_.push_back(std::move(own));
}

void RawP2p::add_link_file(const fs::path& file, LinkFile kind, std::string text) {
  descriptions_.push_back({file, kind, std::move(text)});
}

// A description lies in the samples' folder, or failing that above, below or beside it.
void RawP2p::attach(Description& description, Harvest& harvest) {
  const fs::path folder = folder_of(description.file);
  std::vector<Node*> owners;
  for (Node& node : nodes_) {
    if (node.folder == folder) owners.push_back(&node);
  }
  if (owners.empty()) {
    for (Node& node : nodes_) {
      const fs::path above = node.folder.parent_path();
      if (above == folder || above == folder.parent_path() || node.folder == folder.parent_path())
        owners.push_back(&node);
    }
    if (owners.size() > 1) owners.clear();
  }
  bool used = false;
  for (Node* node : owners)
    used |= node->link_texts.emplace(description.kind, description.text).second;
  if (used) {
    harvest.files.push_back(description.file);
  } else {
    harvest.warn(
        "{} describes a node's links, but no peer-to-peer samples beside it need it; "
        "'moebench topo' reads such files",
        description.file.string());
  }
}

void RawP2p::finish(Harvest& harvest) {
  for (Description& description : descriptions_) attach(description, harvest);
  for (std::size_t set = 0; set < nodes_.size(); ++set) {
    Node& node = nodes_[set];
    NodeLinks links = node_links(node.link_texts);
    if (node.ranks > 0) links.facts.emplace("gpu_count", node.ranks);
    const std::size_t first = harvest.cases.size();
    harvest.cases.resize(first + node.cases.size());
    for (auto& [name, record] : node.cases) {
      record.key.backend = imported_backend(set);
      record.key.ranks = node.ranks;
      record.facts.insert(links.facts.begin(), links.facts.end());
      const double rate = links.pair_gbs(to_integer(record.key.axis("src")).value_or(-1),
                                         to_integer(record.key.axis("dst")).value_or(-1));
      if (!std::isnan(rate)) {
        record.facts["gpu_link_GBs"] = rate;
        record.facts["floor_us"] = static_cast<double>(record.key.size_bytes) / rate / 1e3;
      }
      const auto position = first + static_cast<std::size_t>(record.order);
      harvest.cases[position] = std::move(record);
    }
  }
}

}  // namespace moebench
