#include "report/node.hpp"

#include <algorithm>
#include <cmath>
#include <set>

#include "base/strings.hpp"
#include "diagnose/node/parts.hpp"
#include "text/host_names.hpp"

namespace moebench {
namespace {

using PartSpeeds = std::vector<const PartSpeed*>;

std::string part_class(const NodePart& part) {
  return part.kind == NodePart::Kind::gpu ? "GPU" : "NUMA node";
}

/// A row for each test of each model, however many nodes there are.
Table part_rates_table(std::span<const PartSpeed> speeds) {
  std::map<std::pair<std::string, std::string>, PartSpeeds> groups;
  for (const PartSpeed& speed : speeds) {
    const double cores = speed.test->fact(keys::threads);
    groups[{cores > 0 ? "NUMA node, " + counted(static_cast<std::size_t>(cores), "core")
                      : speed.part->identity("model"),
            speed.test->key.op}]
        .push_back(&speed);
  }
  Table table({"part", "test", "tested", "median", "nominal", "after burn-in", "lowest", "on"});
  for (const auto& [label, alike] : groups) {
    const auto cell = [&test = *alike[0]->test](double rate) {
      return std::isnan(rate) ? Cell() : figure(format_part_rate(test, rate));
    };
    const PartSpeed& lowest = *std::ranges::min(alike, {}, &PartSpeed::rate);
    const bool several = alike.size() > 1;
    table.add({label.first, label.second, alike.size(),
               cell(distribution_of(alike, &PartSpeed::rate).median()), cell(lowest.nominal),
               cell(distribution_of(alike, &PartSpeed::sustained).median()),
               cell(several ? lowest.rate : no_value),
               several ? lowest.part->host + ' ' + lowest.part->name : ""});
  }
  return table.without_empty_columns();
}

/// What the checks could not tell, with the hosts of which that is true.
std::vector<std::string> node_limitations(const Run& run, std::span<const NodePart> parts,
                                          std::span<const PartSpeed> speeds) {
  std::map<std::string, std::set<std::string>> hosts_by_note;
  std::map<std::string, double> cores;
  for (const PartSpeed& speed : speeds) {
    const bool gpu = speed.part->kind == NodePart::Kind::gpu;
    if (!gpu && speed.test->key.op == "memory")
      cores[speed.part->host] += speed.test->fact(keys::threads);
    if (speed.judged()) continue;
    const char* reason = !gpu ? "the run has no other like it; run several nodes together"
                         : run.marks().empty()
                             ? "the run has no other like it; run several nodes, or give --system"
                             : "it is simulated or shared";
    hosts_by_note[fmt::format("the speed of a {} was NOT JUDGED, since {}", part_class(*speed.part),
                              reason)]
        .insert(speed.part->host);
  }
  for (const NodePart& part : parts) {
    const auto note = [&](const std::string& text) { hosts_by_note[text].insert(part.host); };
    if (part.kind == NodePart::Kind::host && cores[part.host] < part.reading("cores")) {
      note(fmt::format("only {:.0f} of {:.0f} cores were tested; give the job whole nodes",
                       cores[part.host], part.reading("cores")));
    }
    if (part.kind != NodePart::Kind::gpu) continue;
    if (part.tests.empty()) note("a GPU that no rank used was not tested; run 'moebench node'");
    if (part.before == nullptr && run.marks().empty())
      note("NVML told nothing of a GPU, so its state and errors are unknown");
  }
  return mapped(hosts_by_note, [](const auto& entry) {
    return fmt::format("On {}, {}.", slurm_host_list({entry.second.begin(), entry.second.end()}),
                       entry.first);
  });
}

Table part_rates_file(std::span<const PartSpeed> speeds) {
  Table table = csv_table("node,part,test,unit,rate,after_burn_in,like_parts,nominal");
  for (const PartSpeed& speed : speeds) {
    const std::string& op = speed.test->key.op;
    table.add({speed.part->host, speed.part->name, op, op == "product" ? "GFLOPS" : "GB/s",
               csv_number(speed.rate / 1e9), csv_number(speed.sustained / 1e9),
               csv_number(speed.of_peers / 1e9), csv_number(speed.nominal / 1e9)});
  }
  return table;
}

Table part_states_file(std::span<const NodePart> parts) {
  Table table = csv_table("node,part,reading,before,after");
  for (const NodePart& part : parts) {
    if (part.before == nullptr) continue;
    for (const auto& [key, value] : part.before->facts) {
      if (!key.starts_with(keys::reading)) continue;
      const std::string name = key.substr(std::string_view(keys::reading).size());
      table.add({part.host, part.name, name, csv_number(value, 0),
                 csv_number(reading_in(part.after, name), 0)});
    }
  }
  return table;
}

}  // namespace

void report_node(const Run& run, const Cases& /*cases*/, Document& document) {
  const std::vector<NodePart> parts = node_parts(run);
  const std::vector<PartSpeed> speeds = part_speeds(run, parts);
  document.file("node/rates.csv", part_rates_file(speeds));
  document.file("node/states.csv", part_states_file(parts));
  document.heading(2, "Nodes");
  const auto read = [&](NodePart::Kind kind, const char* noun) {
    return counted(std::ranges::count_if(parts,
                                         [&](const NodePart& part) {
                                           return part.kind == kind && part.after != nullptr;
                                         }),
                   noun);
  };
  double burnt = 0;
  for (const PartSpeed& speed : speeds) burnt += std::fmax(speed.test->fact(keys::soak_samples), 0);
  document.paragraph(fmt::format(
      "The state of {}, {} and {} was read before and after.{} Memory rates count reads and "
      "writes.",
      read(NodePart::Kind::host, "host"), read(NodePart::Kind::gpu, "GPU"),
      read(NodePart::Kind::port, "RDMA port"),
      burnt > 0
          ? fmt::format(
                " The burn-in checked {:.0f} more samples; its CPU rates go by processor time.",
                burnt)
          : ""));
  if (!speeds.empty()) document.table(part_rates_table(speeds));
  document.list(node_limitations(run, parts, speeds), 8);
}

}  // namespace moebench
