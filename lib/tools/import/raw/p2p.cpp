// A node's matrix.csv and concurrent_numa<N>.csv, and the descriptions of its links.

#include <algorithm>
#include <cmath>

#include "tools/import/inputs.hpp"
#include "tools/import/raw/node_links.hpp"
#include "tools/import/raw/table.hpp"

namespace moebench {
namespace fs = std::filesystem;
namespace {

/// The tables of a back end are those of one node, so each folder is a set of its own.
struct P2pNode {
  fs::path folder;
  /// By their description. Each has its position as its order.
  std::map<std::string, CaseRecord> cases;
  int ranks = 0;
  std::map<LinkFile, std::string> link_texts;
};

P2pNode read_copies(RawTable& table, Imported& imported) {
  const bool patterns = table.has("pattern");
  const char* size = patterns ? "size_bytes_per_edge" : "size_bytes";
  const char* time = patterns ? "time_us_per_iteration" : "time_us";
  table.require({size, time, patterns ? "pattern" : "src", patterns ? "edges" : "dst", "correct"});
  const bool has_batch = table.has("iterations"), has_access = table.has("peer_access");
  const auto numa = table.number_in_name("numa");
  P2pNode node{.folder = full_path(table.name()).parent_path()};
  while (table.next()) {
    CaseKey key{"p2p",
                patterns ? "pattern" : "copy",
                "",
                0,
                1,
                "uint8",
                static_cast<std::uint64_t>(table.count(size))};
    if (patterns) {
      key.axes = {{keys::pattern, lower(table.label("pattern"))},
                  {keys::numa, std::to_string(numa.value_or(-1))}};
    } else {
      const int src = table.rank("src"), dst = table.rank("dst");
      key.axes = {{keys::src, std::to_string(src)}, {keys::dst, std::to_string(dst)}};
      node.ranks = std::max({node.ranks, src + 1, dst + 1});
    }
    const CaseRecord blank{.key = key, .order = std::ssize(node.cases), .status = Status::ok};
    CaseRecord& record = node.cases.emplace(key.describe(), blank).first->second;
    if (!(record.series[keys::time_us].values.emplace_back(table.amount(time)) > 0))
      throw table.bad_cell(table.column(time),
                           "is not a positive time; correct it or remove the row");
    record.facts[patterns ? keys::edges : keys::bus_factor] = patterns ? table.rank("edges") : 1;
    if (has_batch) record.facts[keys::batch] = static_cast<double>(table.count("iterations"));
    if (has_access)
      record.facts.emplace(keys::peer_access, 1).first->second *= table.flag("peer_access") ? 1 : 0;
    if (!table.flag("correct") && std::exchange(record.status, Status::wrong) != Status::wrong)
      record.note = fmt::format("the copy was wrong ({})", table.place());
  }
  if (node.cases.empty())
    throw InputError("{} has no rows; check that its run finished", table.name());
  if (patterns && !numa) {
    imported.warn("{}: its name tells no NUMA node, as concurrent_numa0.csv does, so that is -1",
                  table.name());
  }
  return node;
}

class P2pLayout : public RawLayout {
  bool knows(ColumnKeys header) const override {
    return has_column(header, {"timeusperiteration", "sizebytesperedge"}) ||
           (has_column(header, {"src"}) && has_column(header, {"cycle", "timeus"}));
  }

  void read(RawTable& table, Imported& imported) override {
    P2pNode own = read_copies(table, imported);
    for (P2pNode& node : nodes_) {
      const auto repeats = [&](const auto& entry) { return node.cases.contains(entry.first); };
      if (node.folder != own.folder || std::ranges::any_of(own.cases, repeats)) continue;
      for (auto& [name, record] : own.cases) record.order += std::ssize(node.cases);
      node.cases.merge(own.cases);
      node.ranks = std::max(node.ranks, own.ranks);
      return;
    }
    if (!nodes_.empty()) {
      imported.warn(
          "{} is of another peer-to-peer run, so it and those beside it are under the back end {}",
          table.name(), imported_backend(nodes_.size()));
    }
    nodes_.push_back(std::move(own));
  }

  bool take_description(const fs::path& file, std::string_view text) override {
    const auto kind = recognise_link_file(text, file);
    if (kind) descriptions_.emplace_back(file, *kind, text);
    return kind.has_value();
  }

  /// A description lies in the samples' folder, or failing that above, below or beside it.
  std::vector<P2pNode*> described_from(const fs::path& folder) {
    std::vector<P2pNode*> here, near;
    for (P2pNode& node : nodes_) {
      const fs::path above = node.folder.parent_path();
      if (node.folder == folder) here.push_back(&node);
      if (above == folder || above == folder.parent_path() || node.folder == folder.parent_path())
        near.push_back(&node);
    }
    return here.empty() && near.size() == 1 ? near : here;
  }

  void finish(Imported& imported) override {
    for (const auto& [file, kind, text] : descriptions_) {
      bool used = false;
      for (P2pNode* node : described_from(full_path(file).parent_path()))
        used |= node->link_texts.emplace(kind, text).second;
      if (used) {
        imported.files.push_back(file);
      } else {
        imported.warn(
            "{} describes a node's links, but no peer-to-peer samples beside it need it; "
            "'moebench topo' reads such files",
            file.string());
      }
    }
    for (std::size_t set = 0; set < nodes_.size(); ++set) {
      P2pNode& node = nodes_[set];
      NodeLinks links = node_links(node.link_texts);
      if (node.ranks > 0) links.facts.emplace(keys::gpu_count, node.ranks);
      const std::size_t first = imported.cases.size();
      imported.cases.resize(first + node.cases.size());
      for (auto& [name, record] : node.cases) {
        record.key.backend = imported_backend(set);
        record.key.ranks = node.ranks;
        record.facts.insert(links.facts.begin(), links.facts.end());
        const double rate = links.pair_gbs(to_integer(record.key.axis(keys::src)).value_or(-1),
                                           to_integer(record.key.axis(keys::dst)).value_or(-1));
        if (!std::isnan(rate)) {
          record.facts[keys::gpu_link_GBs] = rate;
          record.facts[keys::floor_us] = static_cast<double>(record.key.size_bytes) / rate / 1e3;
        }
        const auto position = first + static_cast<std::size_t>(record.order);
        imported.cases[position] = std::move(record);
      }
    }
  }

  std::vector<P2pNode> nodes_;
  std::vector<std::tuple<fs::path, LinkFile, std::string>> descriptions_;
};

}  // namespace

std::unique_ptr<RawLayout> p2p_layout() { return std::make_unique<P2pLayout>(); }

}  // namespace moebench
