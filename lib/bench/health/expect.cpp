#include <algorithm>
#include <cmath>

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

/// What must agree for two runs' links to be compared: first in every trait, and failing that
/// without the ones that change with the placement of ranks.
std::array<std::string, 2> names_of(const LinkKind& kind) {
  const LinkKind broad{kind.backend,
                       kind.size_bytes,
                       {.network = kind.traits.network, .nvlink = kind.traits.nvlink}};
  return {fmt::format("{} {}", kind.size_bytes, kind.describe()),
          fmt::format("{} any {}", kind.size_bytes, broad.describe())};
}

/// A line for each kind of link in the run: its name, a tab and its median.
std::string medians_in(const std::string& path) {
  const Fabric fabric = fabric_of(load_run(path));
  if (fabric.groups.empty() || !fabric.ends_are_ranks) {
    throw InputError(
        "--expect {} has no health cases; name a run of 'moebench health' or 'suite', "
        "or give a rate such as 20GB/s",
        path);
  }
  std::string lines;
  for (const auto& [kind, group] : fabric.groups) {
    const double median = Distribution(group.rates()).median();
    if (!std::isfinite(median)) continue;
    for (const std::string& name : names_of(kind)) lines += fmt::format("{}\t{}\n", name, median);
  }
  return lines;
}

void expect_run(const std::string& path, std::span<Experiment> experiments,
                const Context& context) {
  std::string lines;
  agree_on_input(context.world, [&] { lines = context.world.rank() == 0 ? medians_in(path) : ""; });
  std::map<std::string, double> medians;
  for (const std::string& line : split(context.world.broadcast(lines, 0), '\n')) {
    const std::vector<std::string> fields = split(line, '\t');
    const auto median = to_finite(fields.back());
    if (!median) continue;
    double& lowest = medians.emplace(fields.front(), *median).first->second;
    lowest = std::min(lowest, *median);
  }
  bool matched = false;
  for_each_case(experiments, [&](CaseRecord& record) {
    for (const std::string& name : names_of(kind_of(record))) {
      if (!medians.contains(name)) continue;
      record.facts.emplace(keys::earlier_run_GBs, medians[name]);
      matched = true;
    }
  });
  if (context.world.agree(!matched)) {
    throw InputError(
        "--expect {} tested no link like these; use its --sizes and --backend, and "
        "one node or several as it did",
        path);
  }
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
