#include <algorithm>
#include <set>

#include "report/sections.hpp"

namespace moebench {
namespace {

Cases with_status(const Run& run, Status status) {
  return pointers_to(run.cases, [&](const Case& one) { return one.status == status; });
}

std::string verdict(const Run& run, bool faulted) {
  const std::size_t ok = with_status(run, Status::ok).size();
  const std::size_t wrong = with_status(run, Status::wrong).size();
  const std::size_t incomplete = with_status(run, Status::incomplete).size();
  std::set<std::string> hosts;
  for (const auto& [rank, place] : run.places) hosts.insert(place.host);
  const std::string where = run.imported() ? "imported from " + run.setting(keys::imported)
                                           : fmt::format("{} on {}", counted(run.ranks, "rank"),
                                                         counted(hosts.size(), "host"));
  if (wrong > 0 || incomplete > 0 || !run.problems.empty()) {
    return fmt::format("{}: {} wrong, {} incomplete and {} ok; {}.",
                       wrong > 0 ? "WRONG DATA" : "INCOMPLETE", counted(wrong, "case"), incomplete,
                       ok, where);
  }
  const char* grade = faulted ? "" : "OK: ";
  if (run.imported()) return fmt::format("{}{} {}.", grade, counted(ok, "case"), where);
  return fmt::format(
      "{}{} passed, with {} checked; {}.{}", grade, counted(ok, "case"),
      run.setting(keys::check) == "first" ? "the first sample of each" : "every sample", where,
      run.cores_shared() ? " Cores were shared, so do not rely on the times." : "");
}

bool is_warning(const std::string& name) { return name.starts_with(keys::warning); }

std::string sentence(const std::string& text) { return text.ends_with('.') ? text : text + "."; }

/// Of the launch, or of an import's files.
std::vector<std::string> warnings(const Run& run) {
  std::vector<std::string> all;
  for (const auto& [name, text] : run.environment) {
    if (is_warning(name)) all.push_back("Warning: " + sentence(text));
  }
  return all;
}

std::vector<std::string> backends_of(const Cases& cases) {
  return mapped(by_backend(cases), [](const auto& group) { return group.first; });
}

std::vector<std::string> caveats(const Run& run) {
  std::vector<std::string> notes;
  for (const Mark* mark : run.marks()) notes.push_back(mark->sentence());
  if (!run.setting(keys::gpu_finding).empty())
    notes.push_back(run.setting(keys::gpu_finding) + ".");
  for (const auto& [name, reason] : run.environment) {
    const std::vector<std::string> parts = split(name, '.');
    if (!name.starts_with(keys::choice) || parts.size() < 4 || parts[2] != "fallback") continue;
    notes.push_back(fmt::format("{} fell back from {}: {}", parts[1],
                                join(std::vector(parts.begin() + 3, parts.end()), "."),
                                sentence(reason)));
  }
  if (!run.environment.contains(std::string(keys::warning) + "cores") && run.cores_shared()) {
    notes.emplace_back(
        "Ranks share cores, so times include waiting for one. Use fewer ranks, or give the job "
        "more cores.");
  }
  const CaseKey first = run.cases.empty() ? CaseKey() : run.cases.front().key;
  if (!first.axis(keys::ranks_per_node).empty()) {
    notes.push_back(
        fmt::format("Nodes are virtual (--ranks-per-node {}): traffic between those of one host "
                    "crosses no network.",
                    first.axis(keys::ranks_per_node)));
  }
  if (first.axis(keys::cache) == "warm")
    notes.emplace_back(
        "Inputs stayed the same between samples (--cache warm), which flatters small sizes.");
  if (!first.axis(keys::thread_level).empty()) {
    notes.push_back(fmt::format("MPI ran at the thread level '{}', which can slow small messages.",
                                first.axis(keys::thread_level)));
  }
  const Cases noted =
      filtered(with_status(run, Status::ok), [](const Case* one) { return !one->note.empty(); });
  for (const auto& [note, cases] : group_by(noted, &Case::note)) {
    notes.push_back(fmt::format("{} on {}: {}.", counted(cases.size(), "case"),
                                join(backends_of(cases), ", "), note));
  }
  for (const auto& [reason, cases] : group_by(with_status(run, Status::skipped), &Case::note)) {
    const auto kinds = group_by(cases, [](const Case& one) {
      return fmt::format("{} {}", one.key.benchmark,
                         one.key.op == "pattern" ? one.key.axis(keys::pattern) : one.key.op);
    });
    notes.push_back(fmt::format("Skipped {} on {}: {}.",
                                kinds.size() == 1 ? kinds[0].first : counted(cases.size(), "case"),
                                join(backends_of(cases), ", "), reason));
  }
  return notes;
}

}  // namespace

const std::string& baseline_of(const Cases& cases) {
  return std::ranges::max(cases, {}, [](const Case* one) { return one->traits.baseline; })
      ->key.backend;
}

std::string buffers_note(const Cases& cases) {
  const auto names =
      cases.front()->traits.declared
          ? backends_of(filtered(cases, [](const Case* one) { return one->traits.peer_memory; }))
          : undeclared_peer_routes();
  if (names.empty()) return "";
  return fmt::format(
      " The buffers of {} lie in memory that peers can reach; the others' are private.",
      join(names, " and "));
}

void report_findings(const Run& run, const Expectations& expected, Document& document) {
  report_slow(run, expected, document);
  document.paragraph(verdict(run, document.unhealthy() || !expected.slow.empty()));
  report_normal(expected, document);
  if (!run.setting(keys::ended).empty())
    document.paragraph("The run ended early: " + sentence(run.setting(keys::ended)));
  document.list(run.problems);
  for (const Status status : {Status::wrong, Status::incomplete}) {
    const auto findings = mapped(with_status(run, status), [&](const Case* one) {
      return fmt::format("{}: {}: {}", name_in(status_names, status), one->key.describe(),
                         one->note);
    });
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
  const std::set<std::string> of_one_rank{
      keys::host,    keys::node,         keys::cpus,     keys::numa,       keys::gpu,
      keys::machine, keys::cores_shared, keys::gpu_name, keys::gpu_bus_id, keys::gpu_uuid};
  for (const auto& [name, value] : run.environment) {
    if (!of_one_rank.contains(name) && !is_warning(name) && !name.starts_with(keys::fleet) &&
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
