#include "report/prometheus.hpp"

#include <algorithm>
#include <cmath>

#include "base/error.hpp"
#include "base/files.hpp"
#include "base/strings.hpp"
#include "diagnose/diagnosis.hpp"
#include "diagnose/node/findings.hpp"
#include "diagnose/node/parts.hpp"

namespace moebench {
namespace {

/// One byte that is not UTF-8 would make the exporter drop the whole file, so only ASCII stays.
std::string quoted_label(const std::string& text) {
  std::string label = "\"";
  for (const unsigned char c : text) {
    if (c == '"' || c == '\\') label += '\\';
    label += c < ' ' || c > '~' ? fmt::format("%{:02X}", c) : std::string(1, static_cast<char>(c));
  }
  return label + '"';
}

/// Gauges, each with its lines together and no series twice, as the format demands.
class Gauges {
 public:
  explicit Gauges(std::string command) : command_(std::move(command)) {}

  /// Values of the same labels add up.
  void add(const std::string& name, const char* help, const Texts& labels, double value) {
    if (!std::isfinite(value)) return;
    std::string series = "command=" + quoted_label(command_);
    for (const auto& [label, text] : labels) series += ',' + label + '=' + quoted_label(text);
    gauges_[name].help = help;
    gauges_[name].values[series] += value;
  }

  std::string text() const {
    std::string all;
    for (const auto& [name, gauge] : gauges_) {
      all += fmt::format("# HELP moebench_{0} {1}\n# TYPE moebench_{0} gauge\n", name, gauge.help);
      for (const auto& [series, value] : gauge.values)
        all += fmt::format("moebench_{}{{{}}} {}\n", name, series, value);
    }
    return all;
  }

 private:
  struct Gauge {
    const char* help = "";
    std::map<std::string, double> values;
  };

  std::string command_;
  std::map<std::string, Gauge> gauges_;
};

void add_verdict_gauges(const Run& run, Gauges& gauges) {
  const Diagnosis diagnosis = diagnose(run);
  for (const NodeVerdict& node : diagnosis.nodes) {
    for (const auto& [verdict, name] : verdict_names) {
      gauges.add("node_verdict", "1 for the verdict that the node got, and 0 for the others.",
                 {{"node", node.node}, {"verdict", std::string(name)}},
                 verdict == node.verdict ? 1 : 0);
    }
  }
  for (const auto& [kind, name] : finding_names) {
    gauges.add("findings", "The run's findings of this kind.", {{"kind", std::string(name)}},
               static_cast<double>(std::ranges::count(diagnosis.findings, kind, &Finding::kind)));
  }
  for (const Finding& one : diagnosis.findings) {
    gauges.add("finding", "The findings about this subject.",
               {{"kind", name_in(finding_names, one.kind)},
                {"node", one.node},
                {"subject", one.subject},
                {"peer", one.peer}},
               1);
  }
  for (const auto& [node, judged] : checked_nodes(run)) {
    gauges.add("node_speed_judged", "Whether the node's speed could be held against anything.",
               {{"node", node}}, judged ? 1 : 0);
  }
}

void add_part_gauges(const Run& run, Gauges& gauges) {
  const std::vector<NodePart> parts = node_parts(run);
  for (const PartSpeed& speed : part_speeds(run, parts)) {
    if (speed.part->kind == NodePart::Kind::gpu && !run.marks().empty()) continue;
    const std::string& op = speed.test->key.op;
    Texts labels{{"node", speed.part->host}, {"part", speed.part->name}};
    if (op == "product") {
      gauges.add("part_flops", "Operations a second in matrix products.", labels, speed.rate);
    } else {
      labels["test"] = op;
      gauges.add("part_bytes_per_second", "The rate of copies.", labels, speed.rate);
    }
  }
  for (const NodePart& part : parts) {
    if (part.after == nullptr) continue;
    for (const auto& [key, value] : part.after->facts) {
      if (!key.starts_with(keys::reading)) continue;
      gauges.add("part_reading", "A state or an error counter, after the tests.",
                 {{"node", part.host}, {"part", part.name}, {"reading", split(key, '.')[1]}},
                 value);
    }
  }
}

}  // namespace

std::string prometheus_text(const Run& run, const std::string& command, std::time_t now) {
  Gauges gauges(command);
  gauges.add("last_run_timestamp_seconds", "When the run ended.", {}, static_cast<double>(now));
  gauges.add("last_run_finished", "Whether it made all of its tests.", {},
             run.problems.empty() && !run.first_unfinished ? 1 : 0);
  add_verdict_gauges(run, gauges);
  add_part_gauges(run, gauges);
  return gauges.text();
}

void require_metrics_file(const std::filesystem::path& file) {
  std::error_code absent;
  const auto status = std::filesystem::status(file, absent);
  // It is replaced by renaming, which must not happen to a device such as /dev/stdout.
  if (!file.has_filename() || (exists(status) && !is_regular_file(status)) ||
      is_symlink(std::filesystem::symlink_status(file, absent))) {
    throw InputError("--prometheus: '{}' is not a plain file; name one, such as DIR/moebench.prom",
                     one_line(file.string()));
  }
  require_writable_folder(file.has_parent_path() ? file.parent_path() : ".", "--prometheus");
}

}  // namespace moebench
