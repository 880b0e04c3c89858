#include <algorithm>
#include <cctype>
#include <cmath>

#include "base/strings.hpp"
#include "report/sections.hpp"
#include "text/host_names.hpp"

namespace moebench {
namespace {

using Verdict = NodeVerdict::Verdict;

std::vector<std::string> hosts_judged(const Diagnosis& diagnosis, Verdict verdict) {
  const auto has_it = [&](const NodeVerdict& node) { return node.verdict == verdict; };
  return mapped(pointers_to(diagnosis.nodes, has_it), &NodeVerdict::node);
}

/// Names and dates come from files, and must mean nothing to a shell or in a list of hosts.
bool is_plain_word(const std::string& word) {
  return !word.empty() && std::ranges::all_of(word, [](unsigned char c) {
    return std::isalnum(c) != 0 || c == '-' || c == '_' || c == '.';
  });
}

/// As "2026-03-01"; empty if the run does not tell.
std::string day_of(const Run& run) {
  const std::string day = split(run.setting(keys::started), 'T').front();
  return is_plain_word(day) ? day : "";
}

std::string when_tested(const Run& run) {
  const std::string day = day_of(run);
  if (day.empty()) return "Tested on an unknown date";
  if (run.imported()) return fmt::format("Imported on {} from logs without a date", day);
  const std::string time = split(run.setting(keys::started), 'T').back().substr(0, 5);
  return fmt::format("Tested on {} at {} UTC", day, time);
}

std::string headline(const Run& run, const Diagnosis& diagnosis) {
  const auto count = [&](Verdict verdict) { return hosts_judged(diagnosis, verdict).size(); };
  const std::string all = counted(diagnosis.nodes.size(), "node");
  if (!diagnosis.findings.empty()) {
    const std::size_t drained = count(Verdict::drain);
    return fmt::format("UNHEALTHY: {}, listed in {}. {}",
                       counted(diagnosis.findings.size(), "finding"), findings_path,
                       drained > 0 ? fmt::format("Drain {} of {}.", drained, all)
                                   : "They single out no node to drain.");
  }
  if (count(Verdict::good) < diagnosis.nodes.size())
    return fmt::format("UNDECIDED: no findings, but only {} of {} passed.", count(Verdict::good),
                       all);
  const auto went_wrong = [](const Case& one) { return one.status > Status::skipped; };
  if (!run.problems.empty() || std::ranges::any_of(run.cases, went_wrong))
    return fmt::format("UNDECIDED: no findings on {}, but part of the run is wrong or missing.",
                       all);
  if (std::ranges::all_of(diagnosis.nodes, &NodeVerdict::speed_judged))
    return fmt::format("GOOD: {} passed.", all);
  return fmt::format("SPEED NOT JUDGED: {} passed, but so would {}.", all,
                     diagnosis.nodes.size() > 1 ? "nodes that are all equally slow" : "a slow one");
}

std::vector<std::string> verdict_lines(const Run& run, const Diagnosis& diagnosis) {
  std::vector<std::string> lines;
  for (const Verdict verdict :
       {Verdict::drain, Verdict::suspect, Verdict::untested, Verdict::good}) {
    const std::vector<std::string> hosts = hosts_judged(diagnosis, verdict);
    if (!hosts.empty())
      lines.push_back(
          fmt::format("{:<9} {}", name_in(verdict_names, verdict), slurm_host_list(hosts)));
  }
  const std::string list =
      slurm_host_list(filtered(hosts_judged(diagnosis, Verdict::drain), is_plain_word));
  if (list.empty()) return lines;
  lines.emplace_back();
  // A shell would take brackets for a pattern.
  lines.push_back(fmt::format("scontrol update NodeName={} State=DRAIN Reason='{}'",
                              is_plain_word(list) ? list : "'" + list + "'",
                              trim("moebench " + day_of(run))));
  return lines;
}

std::vector<std::string> advice(const Diagnosis& diagnosis) {
  constexpr std::size_t most_choices = 6;
  std::vector<std::string> sentences, choices;
  for (const auto& [host, others] : diagnosis.alternatives) {
    if (choices.size() < most_choices)
      choices.push_back(fmt::format("{} in place of {}", slurm_host_list(others), host));
  }
  if (diagnosis.alternatives.size() > most_choices)
    choices.push_back(fmt::format("{} more", diagnosis.alternatives.size() - most_choices));
  if (!choices.empty())
    sentences.push_back(
        fmt::format("Another choice would do as well: {}.", join(choices, ", or ")));
  if (!diagnosis.fewest_drained) {
    sentences.emplace_back(
        "The bad links are too tangled to prove that no shorter list would do; with so many, "
        "suspect the network.");
  }
  if (!std::ranges::all_of(hosts_judged(diagnosis, Verdict::drain), is_plain_word))
    sentences.emplace_back("No scontrol line names a host whose name Slurm would misread.");
  if (diagnosis.common_fault) {
    sentences.emplace_back(
        "Every node is slow or fails alike, which no drain list cures, so look first at what they "
        "share: the switches, the transport that the library chose, and the expected rate, which "
        "is for one pair of ranks in one direction.");
  }
  if (std::ranges::any_of(diagnosis.findings, [](const Finding& one) {
        return one.kind == Finding::Kind::slow_switch || one.kind == Finding::Kind::slow_rail;
      })) {
    sentences.emplace_back(
        "No node is drained for a slow switch or rail. It can hide other faults, so test again "
        "after its repair.");
  }
  return sentences;
}

std::string finding_line(const Finding& one) {
  std::string line = fmt::format("{}: {}", name_in(finding_names, one.kind), one.subject);
  if (!one.peer.empty() && one.kind < Finding::Kind::wrong_result) {
    line += one.kind == Finding::Kind::slow_switch ? " or "
            : one.kind == Finding::Kind::slow_rail ? " below "
                                                   : " and ";
    line += one.peer;
  }
  if (one.kind != Finding::Kind::failed_link && std::isfinite(one.measured_gbs)) {
    line += fmt::format(", {} GB/s where {} was expected", rate_cell(one.measured_gbs).text,
                        rate_cell(one.expected_gbs).text);
  }
  return fmt::format("{} ({})", line, one.detail);
}

void write_verdict_tables(const Diagnosis& diagnosis, Document& document) {
  Table findings = csv_table("kind,subject,peer,measured_GBs,expected_GBs,detail");
  for (const Finding& one : diagnosis.findings) {
    findings.add({name_in(finding_names, one.kind), one.subject, one.peer,
                  csv_number(one.measured_gbs), csv_number(one.expected_gbs), one.detail});
  }
  document.file(findings_path, std::move(findings));
  Table nodes = csv_table("node,verdict,reason");
  for (const NodeVerdict& one : diagnosis.nodes)
    nodes.add({one.node, name_in(verdict_names, one.verdict), one.reason});
  document.file(nodes_path, std::move(nodes));
}

}  // namespace

void report_verdict(const Run& run, const Diagnosis& diagnosis, Document& document) {
  if (diagnosis.nodes.empty()) return;
  write_verdict_tables(diagnosis, document);
  if (!diagnosis.findings.empty()) document.mark_unhealthy();
  document.paragraph(headline(run, diagnosis));
  document.paragraph(fmt::format("{}; {} has the reasons.", when_tested(run), nodes_path));
  document.verbatim(verdict_lines(run, diagnosis));
  if (const auto sentences = advice(diagnosis); !sentences.empty())
    document.paragraph(join(sentences, " "));
  document.list(mapped(diagnosis.findings, finding_line));
}

}  // namespace moebench
