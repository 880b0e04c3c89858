#include "report/report.hpp"

#include <algorithm>
#include <set>

#include "base/files.hpp"
#include "report/fleet/fleet.hpp"
#include "report/load.hpp"
#include "report/node.hpp"
#include "report/sections.hpp"
#include "text/host_names.hpp"

namespace moebench {
namespace fs = std::filesystem;
namespace {

void report_benchmarks(const Run& run, Document& document) {
  using Section = void (*)(const Run&, const Cases&, Document&);
  const std::map<std::string, Section> sections{
      {"moe", report_moe},     {"layer", report_layer}, {"coll", report_coll},
      {"async", report_async}, {"p2p", report_p2p},     {"primitives", report_primitives},
      {"node", report_node}};
  const Cases good =
      pointers_to(run.cases, [](const Case& one) { return one.status == Status::ok; });
  const Cases shown = with_most_blocks(run, good);
  for (const auto& [benchmark, cases] :
       group_by(shown, [](const Case& one) { return one.key.benchmark; })) {
    // The health section also needs the cases that failed, and comes first.
    if (benchmark != "health") value_or(sections, benchmark, report_plainly)(run, cases, document);
  }
  report_blocks(run, good, document);
  report_launching(shown, document);
}

/// The links of a run. Any `switches` replace the run's own.
Fabric fabric_for_report(Run& run, const SwitchesOf& switches) {
  Fabric fabric = fabric_of(run);
  if (!switches) return fabric;
  for (auto& [rank, place] : run.places) place.switches = switches(place.host);
  fabric.switches.clear();
  std::vector<std::string> missing;
  for (int node = 0; std::cmp_less(node, fabric.node_names.size()); ++node) {
    if (fabric.switches.emplace_back(switches(fabric.host(node))).empty())
      missing.push_back(fabric.host(node));
  }
  if (!missing.empty()) {
    run.environment[std::string(keys::warning) + "topology"] = fmt::format(
        "--topology has no switch for {}; add them to the file", slurm_host_list(missing));
  }
  return fabric;
}

Document describe(const Run& run, const std::string& name, const Expectations& expected,
                  const Fabric& fabric) {
  const Diagnosis diagnosis = diagnose(fabric, other_checks_of(run));
  Document document(run.marks());
  document.heading(1, "moebench: " + name);
  report_verdict(run, diagnosis, document);
  report_findings(run, expected, document);
  report_health(run, fabric, diagnosis, document);
  report_load(run, document);
  report_benchmarks(run, document);
  report_environment(run, document);
  return document;
}

ExitStatus status_of(std::span<const Run> runs) {
  ExitStatus status = ExitStatus::success;
  for (const Run& run : runs) {
    if (!run.problems.empty()) status = ExitStatus::unfinished;
    for (const Case& one : run.cases) {
      if (one.status == Status::wrong) return ExitStatus::verdict_failed;
      if (one.status == Status::incomplete) status = ExitStatus::unfinished;
    }
  }
  return status;
}

/// The run's folder name, numbered if `taken` has it.
std::string name_of(const fs::path& run, const std::vector<std::string>& taken) {
  const std::string base = fs::canonical(run).filename();
  std::string name = base;
  for (int i = 2; std::ranges::find(taken, name) != taken.end(); ++i)
    name = fmt::format("{}-{}", base, i);
  return name;
}

/// Tables that are not a run's own must not replace that run's.
void require_own_or_no_run(const fs::path& folder, const fs::path& run) {
  std::error_code unknown;
  if (!fs::exists(folder / "raw", unknown) || fs::equivalent(folder, run, unknown)) return;
  throw InputError("{} holds another run, whose tables would be replaced; name a new --out",
                   folder.string());
}

/// An earlier report's tables would otherwise pass for this one's.
void remove_stale_tables(const fs::path& folder, const Document& document) {
  const std::set<std::string> table_names{"dispatch_perf_summary.csv", "combine_perf_summary.csv",
                                          "traffic_summary.csv",       "traffic_matrix.csv",
                                          "pair_summary.csv",          "size_summary.csv",
                                          "concurrency_summary.csv",   "summary.csv",
                                          "timing_summary.csv",        "stream_scope_summary.csv",
                                          "overlap_summary.csv",       "layer_summary.csv"};
  std::error_code absent;
  for (const char* table : {findings_path, nodes_path}) {
    if (!document.files().contains(table)) fs::remove(folder / table, absent);
  }
  for (const char* benchmark : {"moe", "layer", "p2p", "async"}) {
    for (const auto& backend : fs::directory_iterator(folder / benchmark, absent)) {
      for (const auto& file : fs::directory_iterator(backend, absent)) {
        const std::string name = file.path().lexically_relative(folder);
        if (document.files().contains(name)) continue;
        const std::string own = file.path().filename();
        if (table_names.contains(own) || (own.starts_with("trace_") && own.ends_with(".json")))
          fs::remove(file, absent);
      }
    }
  }
}

}  // namespace

Report write_report(const std::vector<fs::path>& paths, const fs::path& out,
                    const std::optional<System>& system, const SwitchesOf& switches) {
  const bool several = paths.size() > 1;
  std::vector<Run> runs;
  std::vector<std::string> names;
  for (const fs::path& path : paths) {
    runs.push_back(load_run(path));
    names.push_back(name_of(path, names));
    require_own_or_no_run(several ? out / names.back() : out, path);
  }
  if (several) require_own_or_no_run(out, {});
  require_writable_folder(out, "--out");

  Report report{.status = status_of(runs)};
  // On a full disk the summary is still worth printing.
  std::string unwritten;
  const auto save = [&](const fs::path& path, std::string_view content) {
    try {
      replace_file(path, content);
    } catch (const RunError& error) {
      if (unwritten.empty()) unwritten = error.what();
    }
  };
  std::string markdown;
  const auto publish = [&](const Document& document, const fs::path& folder) {
    for (const auto& [name, content] : document.files()) save(folder / name, content);
    if (document.markdown().empty()) return;
    markdown += (markdown.empty() ? "" : "\n") + document.markdown();
    report.text += document.text() + '\n';
    report.unhealthy = report.unhealthy || document.unhealthy();
  };
  const auto expected = mapped(runs, [&](const Run& run) { return expectations_of(run, system); });
  save(out / "summary.csv", summary_csv(runs, names, expected));
  Marks marks;
  for (const Run& run : runs) marks.merge(run.marks());
  Document across(marks);
  report_fleet(runs, across);
  if (across.files().empty()) {
    std::error_code absent;
    for (const char* table : {fleet_csv_path, fleet_json_path}) fs::remove(out / table, absent);
  }
  report_moe_scaling(runs, names, across);
  if (several) publish(across, out);
  for (std::size_t i = 0; i < runs.size(); ++i) {
    Fabric fabric = fabric_for_report(runs[i], switches);
    apply_system(expected[i], system.has_value(), fabric);
    const Document document = describe(runs[i], names[i], expected[i], fabric);
    const std::size_t shown = report.text.size();
    publish(document, several ? out / names[i] : out);
    // On a terminal, the pages of its sound nodes would bury a fleet's table.
    if (several && runs[i].environment.contains(keys::node_name) &&
        status_of({&runs[i], 1}) == ExitStatus::success) {
      report.text.resize(shown);
    }
    remove_stale_tables(several ? out / names[i] : out, document);
  }
  if (!several) publish(across, out);
  save(out / "summary.md", markdown);
  std::error_code unknown;
  if (!several && fs::equivalent(out, paths[0], unknown)) store_reduced(std::move(runs[0]));
  if (unwritten.empty()) {
    report.text +=
        fmt::format("More in {} and summary.csv.\n", one_line((out / "summary.md").string()));
  } else {
    report.text += fmt::format("Tables are missing: {}.\n", one_line(unwritten));
    if (report.status == ExitStatus::success) report.status = ExitStatus::unfinished;
  }
  return report;
}

}  // namespace moebench
