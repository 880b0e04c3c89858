#include <algorithm>
#include <cmath>
#include <set>

#include "base/strings.hpp"
#include "base/units.hpp"
#include "bench/health/links.hpp"
#include "run/launch/mpi_session.hpp"

namespace moebench {
namespace {

void for_each_case(std::span<Experiment> experiments,
                   const std::function<void(CaseRecord&)>& visit) {
  for (Experiment& experiment : experiments) {
    for (Candidate& candidate : experiment.candidates) candidate.for_each_case(visit);
  }
}

/// A rate is about the largest size, and about the network if there is one.
void expect_rate(double rate, bool line_rate, std::span<Experiment> experiments,
                 const Context& context) {
  std::uint64_t largest = 0;
  bool nics = false;
  for_each_case(experiments, [&](CaseRecord& record) {
    largest = std::max(largest, record.key.size_bytes);
    nics = nics || (kind_of(record).traits.network && !kind_of(record).traits.nvlink);
  });
  nics = !context.world.agree(!nics);
  for_each_case(experiments, [&](CaseRecord& record) {
    const LinkKind kind = kind_of(record);
    if (kind.size_bytes != largest || kind.traits.network != (context.world.nodes() > 1)) return;
    if (nics && kind.traits.nvlink) return;
    record.facts[keys::expected_GBs] = rate / 1e9;
    if (line_rate) record.facts[keys::line_rate] = 1;
  });
}

/// How a run's ranks lie on its hosts and nodes.
class RankLayout {
 public:
  void add(int rank, const std::string& host, int node) {
    hosts_[rank] = host;
    nodes_[host].insert(node);
    ++ranks_[host];
  }
  bool has(int rank) const { return hosts_.contains(rank); }

  /// What a link's rate depends on besides its traits. Within a host all pairs copy at once and
  /// share its memory. Between hosts one rank of each node copies, however many there are.
  std::string around(int one, int other) const {
    const std::string &first = hosts_.at(one), &second = hosts_.at(other);
    if (first == second) return "on a host with " + counted(ranks_.at(first), "rank");
    const std::size_t nodes = std::max(nodes_.at(first).size(), nodes_.at(second).size());
    return nodes == 1 ? "over the network" : fmt::format("from hosts cut into {} nodes", nodes);
  }

 private:
  std::map<int, std::string> hosts_;
  std::map<std::string, std::set<int>> nodes_;
  std::map<std::string, std::size_t> ranks_;
};

int end_of(const CaseKey& key, const char* axis) {
  return static_cast<int>(to_integer(key.axis(axis)).value_or(-1));
}

/// Links of two runs are alike if their names are.
std::string name_of(const LinkKind& kind, const CaseKey& key, const RankLayout& layout) {
  return fmt::format("{}\t{}, {}", kind.size_bytes, kind.describe(),
                     layout.around(end_of(key, keys::src), end_of(key, keys::dst)));
}

/// A line for each kind of link in the run: its name, a tab and its median.
std::string medians_in(const std::string& path) {
  const Run run = load_run(path);
  for (const std::string& problem : run.problems)
    fmt::print(stderr, "moebench: warning: --expect: {}\n", one_line(problem));
  RankLayout layout;
  for (const auto& [rank, place] : run.places) layout.add(rank, place.host, place.node);
  std::map<std::string, std::vector<double>> rates;
  for (const Case& one : run.cases) {
    if (!is_link_test(one.key) || one.key.axes.contains(keys::retest) ||
        !std::isfinite(one.algbw_gbs()) || !layout.has(end_of(one.key, keys::src)) ||
        !layout.has(end_of(one.key, keys::dst)))
      continue;
    const LinkKind kind{one.key.backend, one.key.size_bytes, LinkTraits::from(one.facts)};
    rates[name_of(kind, one.key, layout)].push_back(one.algbw_gbs());
  }
  if (rates.empty()) {
    throw InputError(
        "--expect {} has no health cases; name a run of 'moebench health' or 'suite', "
        "or give a rate such as 20GB/s",
        path);
  }
  std::string lines;
  for (const auto& [name, all] : rates)
    lines += fmt::format("{}\t{}\n", name, Distribution(all).median());
  return lines;
}

/// The first few, without the bytes that lead them.
std::string some_of(const std::set<std::string>& names) {
  constexpr std::size_t most = 3;
  std::vector<std::string> shown;
  for (const std::string& name : names) {
    if (shown.size() < most) shown.push_back(name.substr(name.find('\t') + 1));
  }
  if (names.size() > most) shown.push_back(fmt::format("and {} more", names.size() - most));
  return join(shown, "; ");
}

void expect_run(const std::string& path, std::span<Experiment> experiments,
                const Context& context) {
  const MpiRanks& world = context.world;
  std::string lines;
  agree_on_input(context.world, [&] { lines = world.rank() == 0 ? medians_in(path) : ""; });
  std::map<std::string, double> medians;
  std::set<std::string> earlier;
  for (const std::string& line : split(world.broadcast(lines, 0), '\n')) {
    const std::size_t tab = line.rfind('\t');
    if (const auto median = to_finite(line.substr(tab + 1)))
      medians[*earlier.insert(line.substr(0, tab)).first] = *median;
  }
  RankLayout layout;
  for (int rank = 0; rank < world.size(); ++rank)
    layout.add(rank, std::to_string(context.hosts.node_of()[rank]), world.node_of()[rank]);

  bool matched = false;
  std::set<std::string> unmatched;
  for_each_case(experiments, [&](CaseRecord& record) {
    LinkKind kind = kind_of(record);
    const std::string name = name_of(kind, record.key, layout);
    // A link along a rail should match those that crossed rails, but not the other way round.
    const auto other_host = [&](const char* end) {
      return !context.hosts.is_neighbour(end_of(record.key, end));
    };
    if (!medians.contains(name) && (other_host(keys::src) || other_host(keys::dst)))
      kind.traits.same_cpus = false;
    const auto like = medians.find(name_of(kind, record.key, layout));
    if (like == medians.end()) {
      unmatched.insert(name);
    } else {
      record.facts[keys::earlier_run_GBs] = like->second;
      matched = true;
    }
  });
  const std::string own = join(std::vector(unmatched.begin(), unmatched.end()), "\n");
  for (const std::string& of_rank : gather_texts(world, own)) {
    for (const std::string& name : split(of_rank, '\n')) unmatched.insert(name);
  }
  unmatched.erase("");
  const char* fix = "use its --sizes, its --backend and as many ranks on each node, or give a rate";
  if (context.world.agree(!matched)) {
    throw InputError("--expect {} tested no link like these ({}), but only others ({}); {}", path,
                     some_of(unmatched), some_of(earlier), fix);
  }
  if (unmatched.empty()) return;
  context.note(
      std::string(keys::warning) + "expect",
      fmt::format("Some links cannot be compared with {}, which has none like them ({}); {}", path,
                  some_of(unmatched), fix));
}

}  // namespace

void expect(const std::string& text, std::span<Experiment> experiments, const Context& context) {
  // Only rank 0 needs to see the run.
  std::error_code unknown;
  if (!context.world.agree(context.world.rank() != 0 ||
                           !std::filesystem::is_directory(text, unknown)))
    return expect_run(text, experiments, context);
  double rate = 0;
  try {
    rate = parse_rate(text, "--expect");
  } catch (const InputError& error) {
    throw InputError("{}, nor the folder of an earlier run", error.what());
  }
  // Bits are how a NIC or a cable is labelled.
  expect_rate(rate, text.find('b') != std::string::npos, experiments, context);
}

}  // namespace moebench
