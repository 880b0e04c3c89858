#include <algorithm>
#include <set>

#include "report/sections.hpp"

namespace moebench {
namespace {

Cases with_status(const Run& run, Status status) {
  Cases cases;
  for (const Case& one : run.cases) {
    if (one.status == status) cases.push_back(&one);
  }
  return cases;
}

std::string setting(const Run& run, const std::string& name) {
  const auto found = run.environment.find(name);
  return found == run.environment.end() ? "" : found->second;
}

std::string verdict(const Run& run, bool unhealthy) {
  const std::size_t ok = with_status(run, Status::ok).size();
  const std::size_t wrong = with_status(run, Status::wrong).size();
  const std::size_t incomplete = with_status(run, Status::incomplete).size();
  std::set<std::string> hosts;
  for (const auto& [rank, place] : run.places) hosts.insert(place.host);
  const std::string where = run.imported() ? "imported from " + setting(run, "imported")
                                           : fmt::format("{} on {}", counted(run.ranks, "rank"),
                                                         counted(hosts.size(), "host"));
  if (wrong > 0 || incomplete > 0 || !run.problems.empty()) {
    return fmt::format("{}: {} wrong, {} incomplete and {} ok; {}.",
                       wrong > 0 ? "WRONG DATA" : "INCOMPLETE", counted(wrong, "case"), incomplete,
                       ok, where);
  }
  const char* grade = unhealthy ? "" : "OK: ";
  if (run.imported()) return fmt::format("{}{} {}.", grade, counted(ok, "case"), where);
  return fmt::format("{}{} passed, with {} checked; {}.", grade, counted(ok, "case"),
                     setting(run, "check") == "first" ? "the first sample of each" : "every sample",
                     where);
}

bool is_warning(const std::string& name) { return name.starts_with("warning."); }

std::string sentence(const std::string& text) { return text.ends_with('.') ? text : text + "."; }

/// Of the launch, or of an import's files.
std::vector<std::string> warnings(const Run& run) {
  std::vector<std::string> all;
  for (const auto& [name, text] : run.environment) {
    if (is_warning(name)) all.push_back("Warning: " + sentence(text));
  }
  return all;
}

std::string backends_of(const Cases& cases) {
  std::vector<std::string> backends;
  for (const auto& group : by_backend(cases)) backends.push_back(group.first);
  return join(backends, ", ");
}

std::vector<std::string> caveats(const Run& run) {
  std::vector<std::string> notes;
  if (run.simulated())
    notes.emplace_back(
        "SIMULATED: the GPUs were simulated on the CPU, so no time here is a speed.");
  if (!setting(run, "gpu_finding").empty()) notes.push_back(setting(run, "gpu_finding") + ".");
  if (!run.environment.contains("warning.cores") &&
      std::any_of(run.places.begin(), run.places.end(),
                  [](const auto& entry) { return entry.second.cores_shared; })) {
    notes.emplace_back(
        "Ranks share cores, so times include waiting for one. Use fewer ranks, or give the job "
        "more cores.");
  }
  const CaseKey first = run.cases.empty() ? CaseKey() : run.cases.front().key;
  if (!first.axis("ranks_per_node").empty()) {
    notes.push_back(
        fmt::format("Nodes are virtual (--ranks-per-node {}): traffic between those of one host "
                    "crosses no network.",
                    first.axis("ranks_per_node")));
  }
  if (first.axis("cache") == "warm")
    notes.emplace_back(
        "Inputs stayed the same between samples (--cache warm), which flatters small sizes.");
  if (!first.axis("thread_level").empty()) {
    notes.push_back(fmt::format("MPI ran at the thread level '{}', which can slow small messages.",
                                first.axis("thread_level")));
  }
  Cases noted = with_status(run, Status::ok);
  std::erase_if(noted, [](const Case* one) { return one->note.empty(); });
  for (const auto& [note, cases] : group_by(noted, [](const Case& one) { return one.note; })) {
    notes.push_back(
        fmt::format("{} on {}: {}.", counted(cases.size(), "case"), backends_of(cases), note));
  }
  for (const auto& [reason, cases] :
       group_by(with_status(run, Status::skipped), [](const Case& one) { return one.note; })) {
    const auto kinds = group_by(cases, [](const Case& one) {
      return fmt::format("{} {}", one.key.benchmark,
                         one.key.op == "pattern" ? one.key.axis("pattern") : one.key.op);
    });
    notes.push_back(fmt::format("Skipped {} on {}: {}.",
                                kinds.size() == 1 ? kinds[0].first : counted(cases.size(), "case"),
                                backends_of(cases), reason));
  }
  return notes;
}

}  // namespace

const std::string& baseline_of(const Cases& cases) {
  for (const char* library : {"nccl", "mpi"}) {
    for (const Case* one : cases) {
      if (one->key.backend == library) return one->key.backend;
    }
  }
  return cases.front()->key.backend;
}

void report_findings(const Run& run, Document& document) {
  document.paragraph(verdict(run, document.unhealthy()));
  if (!setting(run, "ended").empty())
    document.paragraph("The run ended early: " + sentence(setting(run, "ended")));
  document.list(run.problems);
  for (const Status status : {Status::wrong, Status::incomplete}) {
    std::vector<std::string> findings;
    for (const Case* one : with_status(run, status)) {
      findings.push_back(
          fmt::format("{}: {}: {}", name_in(status_names, status), one->key.describe(), one->note));
    }
    document.list(findings, status == Status::wrong ? 20 : 5);
  }
  const std::vector<std::string> warned = warnings(run);
  document.list(warned, warned.size());
  document.list(caveats(run));
}

void report_plainly(const Run& /*run*/, const Cases& cases, Document& document) {
  document.heading(2, cases.front()->key.benchmark);
  Table table({"case", "median", "GB/s", "limit %"});
  for (const Case* one : cases) {
    table.add({one->key.describe(), time_cell(one->median_us()), rate_cell(one->algbw_gbs()),
               fixed(one->limit_percent(), 0)});
  }
  document.table(table);
}

void report_environment(const Run& run, Document& document) {
  constexpr std::size_t most_rows = 16;
  document.heading(2, "Environment", true);
  Table settings({"name", "value"});
  const std::set<std::string> of_one_rank{"host",       "node",    "cpus",         "numa",
                                          "gpu",        "machine", "cores_shared", "gpu_name",
                                          "gpu_bus_id", "gpu_uuid"};
  for (const auto& [name, value] : run.environment) {
    if (!of_one_rank.contains(name) && !is_warning(name) && !name.starts_with("fleet.") &&
        !value.empty())
      settings.add({name, value});
  }
  document.table(settings);
  if (run.imported()) return;

  std::map<std::string, std::set<std::string>> hosts_by_machine;
  for (const auto& [rank, place] : run.places) hosts_by_machine[place.machine].insert(place.host);
  Table machines({"machine", "hosts", "first host"});
  for (const auto& [machine, hosts] : hosts_by_machine)
    machines.add({machine, hosts.size(), *hosts.begin()});
  document.table(machines);
  if (run.places.size() > most_rows) return;
  Table bindings({"rank", "host", "node", "CPUs", "NUMA node", "GPU"});
  for (const auto& [rank, place] : run.places)
    bindings.add({rank, place.host, place.node, place.cpus, place.numa, place.gpu});
  document.table(bindings);
}

}  // namespace moebench
