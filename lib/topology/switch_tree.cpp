#include "topology/switch_tree.hpp"

#include <algorithm>
#include <vector>

#include "base/error.hpp"
#include "base/strings.hpp"
#include "base/units.hpp"
#include "text/host_names.hpp"
#include "text/text_file.hpp"

namespace moebench {
namespace {

constexpr std::size_t most_switch_levels = 16;
constexpr std::size_t longest_switch_name = 255;
constexpr std::size_t most_tree_entries = 2'000'000;
constexpr int most_nested_includes = 4;
constexpr int most_included_files = 1000;

/// The NAME=VALUE pairs of a line, by their names in lower case. As for Slurm, spaces may surround
/// the equals sign and quotes the value.
std::map<std::string, std::string> parameters_in(std::string_view line) {
  std::map<std::string, std::string> parameters;
  for (line = trim(line); !line.empty(); line = trim(line)) {
    const std::size_t equals = line.find('=');
    const std::string name = lower(trim(line.substr(0, equals)));
    if (equals == std::string_view::npos || name.find_first_of(" \t") != std::string::npos) {
      throw InputError("'{}' is not NAME=VALUE; write lines such as SwitchName=s1 Nodes=node[1-8]",
                       excerpt(line));
    }
    line = trim(line.substr(equals + 1));
    const bool quoted = line.starts_with('"');
    if (quoted) line.remove_prefix(1);
    std::size_t end = line.find_first_of(quoted ? "\"" : " \t");
    if (quoted && end == std::string_view::npos) throw InputError("a quote is not closed");
    // A list goes on after a comma, as where it was continued on an indented line.
    while (!quoted && end < line.size() && trim(line.substr(0, end)).ends_with(',')) {
      const std::size_t word = line.find_first_not_of(" \t", end);
      const std::size_t next = line.find_first_of(" \t=", word);
      if (next < line.size() && line[next] == '=') break;
      end = next;
    }
    if (!parameters.emplace(name, line.substr(0, end)).second)
      throw InputError("{} is given twice; join its values with a comma", excerpt(name));
    line.remove_prefix(end < line.size() ? end + 1 : line.size());
  }
  return parameters;
}

class SwitchTreeReader {
 public:
  void read(const std::filesystem::path& path, int depth) {
    std::string text = read_text(path, 16 * mib);
    // Lines that were pasted from a web page have no-break spaces.
    for (std::size_t at = 0; (at = text.find("\u00a0", at)) != std::string::npos;)
      text.replace(at, 2, "  ");
    std::string_view rest = text;
    for (std::size_t number = 1; !rest.empty();) {
      const std::string place = fmt::format("{}, line {}", path.string(), number);
      std::string line;
      for (bool continued = true; continued && !rest.empty(); ++number) {
        std::string_view part = take_line(rest);
        part = part.substr(0, part.find('#'));
        continued = trim(part).ends_with('\\');
        line += continued ? part.substr(0, part.rfind('\\')) : part;
      }
      try {
        add_line(trim(line), path, depth, place);
      } catch (const InputError& error) {
        throw InputError("{}: {}", place, error.what());
      }
    }
  }

  SwitchTree finish(const std::filesystem::path& path) const {
    for (const auto& [name, parent] : parents_) {
      if (places_.contains(name)) continue;
      throw InputError("{}: no line defines the switch {}; add one, or correct the name",
                       places_.at(parent), excerpt(name));
    }
    if (leaves_.empty()) {
      throw InputError(
          "{} puts no node on a switch; write lines such as SwitchName=s1 Nodes=n[1-8]",
          path.string());
    }
    std::map<std::string, std::string> paths;
    for (const auto& [name, place] : places_) paths[name] = path_to(name);
    SwitchTree tree;
    for (const auto& [host, leaf] : leaves_) tree[host] = paths.at(leaf);
    return tree;
  }

 private:
  void add_line(std::string_view line, const std::filesystem::path& path, int depth,
                const std::string& place) {
    const std::string_view word = line.substr(0, line.find_first_of(" \t"));
    if (lower(word) == "include") {
      if (depth == most_nested_includes || ++included_ > most_included_files)
        throw InputError("files include each other without end; remove this line");
      return read(path.parent_path() / trim(line.substr(word.size())), depth + 1);
    }
    auto parameters = parameters_in(line);
    parameters.erase("linkspeed");
    parameters.erase("blocksizes");
    if (parameters.empty()) return;
    const auto take = [&](const char* name) {
      auto entry = parameters.extract(name);
      return entry ? entry.mapped() : "";
    };
    const std::string name = take(parameters.contains("blockname") ? "blockname" : "switchname");
    const std::vector<std::string> hosts = expand_host_list(take("nodes"));
    const std::vector<std::string> children = expand_host_list(take("switches"));
    if (!parameters.empty()) {
      throw InputError("'{}' does not belong here; use SwitchName or BlockName, Nodes and Switches",
                       excerpt(parameters.begin()->first));
    }
    if (name.empty()) throw InputError("the line names no switch; add SwitchName or BlockName");
    if (name.size() > longest_switch_name || name.find('=') != std::string::npos)
      throw InputError("'{}' is no switch's name; check the quotes and spaces", excerpt(name));
    if (const auto [first, added] = places_.emplace(name, place); !added)
      throw InputError("{} is already defined in {}; rename one", excerpt(name), first->second);
    entries_ += hosts.size() + children.size();
    if (entries_ > most_tree_entries) throw InputError("the tree is too large; check its ranges");
    for (const std::string& host : hosts) leaves_.emplace(host, name);
    for (const std::string& child : children) parents_.emplace(child, name);
  }

  std::string path_to(const std::string& leaf) const {
    std::vector<std::string> names{leaf};
    while (parents_.contains(names.back())) {
      if (names.size() == most_switch_levels) {
        throw InputError("{}: the switches above {} form a loop; list only those below in Switches",
                         places_.at(leaf), excerpt(leaf));
      }
      names.push_back(parents_.at(names.back()));
    }
    std::ranges::reverse(names);
    // Dots part the levels.
    for (std::string& name : names) std::ranges::replace(name, '.', '_');
    return one_line(join(names, "."));
  }

  /// By switch: where it is defined, and the switch above it.
  std::map<std::string, std::string> places_;
  std::map<std::string, std::string> parents_;
  /// By host.
  std::map<std::string, std::string> leaves_;
  std::size_t entries_ = 0;
  int included_ = 0;
};

}  // namespace

SwitchTree read_switch_tree(const std::filesystem::path& path) {
  SwitchTreeReader reader;
  reader.read(path, 0);
  return reader.finish(path);
}

std::string switches_of(const SwitchTree& tree, std::string_view host) {
  if (const auto found = tree.find(std::string(host)); found != tree.end()) return found->second;
  const auto plain = [](std::string_view name) { return lower(name.substr(0, name.find('.'))); };
  const auto qualified = [](std::string_view name) { return name.find('.') < name.size(); };
  for (const auto& [name, switches] : tree) {
    // Two domains may each have a host of that name.
    if (qualified(name) && qualified(host) ? lower(name) == lower(host)
                                           : plain(name) == plain(host))
      return switches;
  }
  return {};
}

std::string switches_in_address(std::string_view address, std::string_view pattern) {
  std::vector<std::string> names = split(address, '.');
  // The node's own name may hold dots, which only the pattern tells.
  const std::size_t levels = pattern.empty() ? names.size() : split(pattern, '.').size();
  names.resize(std::max<std::size_t>(std::min(names.size(), levels), 1) - 1);
  // A level is empty where the node's branch is shorter than others.
  std::erase(names, "");
  return one_line(join(names, "."));
}

}  // namespace moebench
