#include "diagnose/shared_faults.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <map>

#include "base/strings.hpp"

namespace moebench {
namespace {

/// A shared part is blamed if it has at least so many bad tests for each sound one.
constexpr std::ptrdiff_t bad_per_sound = 4;

struct PathTally {
  std::ptrdiff_t bad = 0;
  std::ptrdiff_t sound = 0;

  std::ptrdiff_t score() const { return bad - bad_per_sound * sound; }
  bool operator==(const PathTally&) const = default;
};

struct SwitchBranch {
  std::string name;
  std::size_t depth = 0;
  std::vector<bool> nodes;
};

class SharedFaultFinder {
 public:
  SharedFaultFinder(std::vector<PathTest> tests, const Fabric& fabric)
      : tests_(std::move(tests)),
        node_of_(fabric.node_of),
        paths_(fabric.node_names.size()),
        sound_end_(node_of_.size()),
        sound_node_(paths_.size()) {
    std::map<std::string, std::size_t> numbers;
    for (std::size_t node = 0; node < fabric.switches.size(); ++node) {
      if (fabric.switches[node].empty()) continue;
      std::string path;
      for (const std::string& name : split(fabric.switches[node], '.')) {
        const auto [entry, added] = numbers.emplace(path += name + '.', switches_.size());
        if (added)
          switches_.push_back({name, paths_[node].size(), std::vector<bool>(paths_.size())});
        switches_[entry->second].nodes[node] = true;
        paths_[node].push_back(entry->second);
      }
    }
    for (const PathTest& test : tests_) {
      if (!test.sound) continue;
      for (const int end : {test.link->one, test.link->other})
        sound_end_[end] = sound_node_[node_of_[end]] = true;
    }
  }

  std::vector<SharedFault> run() {
    const std::pair proven(sound_end_, sound_node_);
    presume_sound_in_untested_leaves();
    while (blame_a_switch()) {
    }
    std::tie(sound_end_, sound_node_) = proven;
    blame_rails();
    return std::move(faults_);
  }

 private:
  /// With --peers, no two nodes of a leaf may have met. If all of several are slow, their uplink is
  /// then the likelier cause.
  void presume_sound_in_untested_leaves() {
    std::vector<bool> met_within(switches_.size());
    std::vector<int> members(switches_.size());
    for (const auto& path : paths_) {
      if (!path.empty()) ++members[path.back()];
    }
    for (const PathTest& test : tests_) {
      const auto& path = paths_[node_of_[test.link->one]];
      if (!path.empty() && path == paths_[node_of_[test.link->other]])
        met_within[path.back()] = true;
    }
    for (std::size_t end = 0; end < node_of_.size(); ++end) {
      if (node_of_[end] < 0 || paths_[node_of_[end]].empty()) continue;
      const std::size_t leaf = paths_[node_of_[end]].back();
      if (members[leaf] > 2 && !met_within[leaf])
        sound_end_[end] = sound_node_[node_of_[end]] = true;
    }
  }

  bool between_sound_ends(const PathTest& test) const {
    return sound_end_[test.link->one] && sound_end_[test.link->other];
  }
  bool between_sound_nodes(const PathTest& test) const {
    return sound_node_[node_of_[test.link->one]] && sound_node_[node_of_[test.link->other]];
  }

  /// By switch, of the links that leave it upwards.
  std::vector<PathTally> uplink_tallies() const {
    std::vector<PathTally> tallies(switches_.size());
    for (const PathTest& test : tests_) {
      const auto& one = paths_[node_of_[test.link->one]];
      const auto& other = paths_[node_of_[test.link->other]];
      if (test.bad == test.sound || !between_sound_ends(test) || one.empty() || other.empty())
        continue;
      const auto [up, down] = std::ranges::mismatch(one, other);
      for (const auto& side : {std::span(up, one.end()), std::span(down, other.end())}) {
        for (const std::size_t passed : side)
          ++(test.bad ? tallies[passed].bad : tallies[passed].sound);
      }
    }
    return tallies;
  }

  /// Whether the bad links through a part are several, with no one end in all of them.
  bool is_widespread(const SharedFault& fault) const {
    const bool of_nodes = fault.rail < 0;
    std::map<int, std::size_t> uses;
    std::size_t bad = 0, most = 0;
    for (const PathTest& test : tests_) {
      const bool counts = test.bad || (test.low && !of_nodes);
      if (!counts || !between_sound_nodes(test) || !fault.carries(*test.link, node_of_)) continue;
      ++bad;
      for (const int end : {test.link->one, test.link->other})
        most = std::max(most, ++uses[of_nodes ? node_of_[end] : end]);
    }
    return bad > 2 && most < bad;
  }

  void blame(SharedFault fault) {
    std::erase_if(tests_,
                  [&](const PathTest& test) { return fault.carries(*test.link, node_of_); });
    faults_.push_back(std::move(fault));
  }

  bool blame_a_switch() {
    const std::vector<PathTally> tallies = uplink_tallies();
    std::vector<std::size_t> order;
    for (std::size_t i = 0; i < tallies.size(); ++i) {
      if (tallies[i].score() > 0) order.push_back(i);
    }
    std::ranges::stable_sort(order, std::greater(), [&](std::size_t i) {
      return std::pair(tallies[i].score(), switches_[i].depth);
    });
    for (const std::size_t i : order) {
      SharedFault fault{Finding::Kind::slow_switch, switches_[i].name, "", switches_[i].nodes};
      if (!is_widespread(fault)) continue;
      blame(std::move(fault));
      // Where all those links also pass another uplink, as between two leaves, it may be either.
      const std::vector<PathTally> left = uplink_tallies();
      const auto twin = std::ranges::find_if(order, [&](std::size_t j) {
        return j != i && tallies[j] == tallies[i] && left[j].bad == 0;
      });
      if (twin != order.end()) faults_.back().peer = switches_[*twin].name;
      return true;
    }
    return false;
  }

  /// By rail and node, whether the NIC is sound. It lacks those that no test tells about.
  std::map<int, std::map<int, bool>> ports_by_rail() const {
    // Among hundreds of tests of a mildly slow NIC, one may look sound by luck.
    constexpr std::ptrdiff_t bad_per_lucky = 20;
    std::vector<PathTally> ends(node_of_.size());
    for (const PathTest& test : tests_) {
      if (test.bad == test.sound || !between_sound_nodes(test)) continue;
      for (const int end : {test.link->one, test.link->other})
        ++(test.bad ? ends[end].bad : ends[end].sound);
    }
    std::map<int, std::map<int, bool>> rails;
    for (const PathTest& test : tests_) {
      const Link& link = *test.link;
      if (test.bad == test.sound || !between_sound_nodes(test)) continue;
      for (const auto& [end, rail] :
           {std::pair(link.one, link.one_rail), {link.other, link.other_rail}}) {
        if (rail < 0) continue;
        bool& sound = rails[rail][node_of_[end]];
        const bool lucky =
            ends[end].bad > bad_per_lucky * std::max<std::ptrdiff_t>(ends[end].sound, 1);
        sound = sound || (sound_end_[end] && !lucky);
      }
    }
    return rails;
  }

  /// A rail has its own switches, so it may be slow in one part of the tree alone.
  void blame_rails() {
    std::vector<SwitchBranch> scopes = switches_;
    std::ranges::stable_sort(scopes, {}, &SwitchBranch::depth);
    scopes.insert(scopes.begin(), {"", 0, std::vector<bool>(paths_.size(), true)});
    for (auto& [rail, ports] : ports_by_rail()) {
      for (const SwitchBranch& scope : scopes) {
        SharedFault fault{Finding::Kind::slow_rail, fmt::format("rail {}", rail), scope.name,
                          scope.nodes, rail};
        PathTally tally;
        for (const auto& [node, sound] : ports) {
          if (!scope.nodes[node]) continue;
          ++(sound ? tally.sound : tally.bad);
          fault.nodes[node] = !sound;
        }
        // Two slow NICs below one switch may well be chance.
        if (tally.score() <= 0 || tally.bad < (scope.name.empty() ? 2 : 3)) continue;
        if (!is_widespread(fault)) continue;
        std::erase_if(ports, [&](const auto& port) { return scope.nodes[port.first]; });
        blame(std::move(fault));
      }
    }
  }

  /// Those that no fault explains yet.
  std::vector<PathTest> tests_;
  std::span<const int> node_of_;
  std::vector<SwitchBranch> switches_;
  /// By node, its switches from the top.
  std::vector<std::vector<std::size_t>> paths_;
  std::vector<bool> sound_end_;
  std::vector<bool> sound_node_;
  std::vector<SharedFault> faults_;
};

}  // namespace

bool SharedFault::carries(const Link& link, std::span<const int> node_of) const {
  const int one = node_of[link.one], other = node_of[link.other];
  if (rail < 0) return nodes[one] != nodes[other];
  return has_port(one, link.one_rail) || has_port(other, link.other_rail);
}

std::vector<SharedFault> find_shared_faults(std::vector<PathTest> tests, const Fabric& fabric) {
  if (std::ranges::none_of(tests, &PathTest::bad)) return {};
  return SharedFaultFinder(std::move(tests), fabric).run();
}

}  // namespace moebench
