#include "workload/routing_collector.hpp"

#include <algorithm>

#include "base/error.hpp"
#include "base/strings.hpp"
#include "base/units.hpp"
#include "text/table_reader.hpp"
#include "workload/model.hpp"

namespace moebench {
namespace {

constexpr std::size_t most_stored_bytes = gib;
constexpr std::size_t most_listed = 12;
constexpr std::int64_t last_layer = 1'000'000;
/// Far above any real count, and low enough that sums stay finite.
constexpr double largest_count = 1e30;

std::string value_of(const RoutingKey& key, std::string_view name) {
  for (const Label& label : key.labels) {
    if (column_key(label.name) == column_key(name)) return lower(trim(label.value));
  }
  return {};
}

bool same_place(const RoutingKey& a, const RoutingKey& b) {
  return a.layer == b.layer &&
         std::ranges::equal(a.labels, b.labels, {}, &Label::value, &Label::value);
}

std::string listed(const std::set<std::string>& values) {
  std::vector<std::string> shown;
  for (const std::string& value : values) {
    if (shown.size() == most_listed) return join(shown, ", ") + ", ...";
    shown.push_back(value.empty() ? "''" : excerpt(value));
  }
  return join(shown, ", ");
}

std::string listed(const std::set<int>& layers) {
  return excerpt(format_ranges(std::vector(layers.begin(), layers.end())));
}

}  // namespace

RoutingCollector::RoutingCollector(std::string name, Selection selection)
    : selection_(std::move(selection)),
      file_{std::move(name)},
      values_seen_(selection_.labels.size()) {}

bool RoutingCollector::selects(std::string_view label) const {
  return std::ranges::any_of(selection_.labels, [&](const Label& wanted) {
    return column_key(wanted.name) == column_key(label);
  });
}

void RoutingCollector::expect_labels(std::span<const std::string> names, std::size_t line) const {
  for (const Label& wanted : selection_.labels) {
    const auto is_it = [&](const auto& name) {
      return column_key(name) == column_key(wanted.name);
    };
    if (std::ranges::any_of(names, is_it)) continue;
    throw InputError("{}, line {}: there is no label '{}' to --select; {}", file_.name, line,
                     excerpt(wanted.name),
                     names.empty() ? "the file has no labels, so leave --select out"
                                   : "choose from " + listed(std::set(names.begin(), names.end())));
  }
}

void RoutingCollector::check_count(std::size_t line, std::size_t expert, double count) const {
  if (count >= 0 && count <= largest_count) return;
  throw InputError("{}, line {}: expert {} has the {} count {}; correct it", file_.name, line,
                   expert, count < 0 ? "negative" : "implausible", count);
}

void RoutingCollector::note_expert(std::size_t line, std::int64_t expert) {
  if (expert < 0 || std::cmp_greater_equal(expert, most_experts)) {
    throw InputError(
        "{}, line {}: the expert id {} is out of range; ids run from 0 to below the "
        "expert count, which is at most {}",
        file_.name, line, expert, most_experts);
  }
  if (file_.new_highs.empty() || std::cmp_greater(expert, file_.new_highs.back().expert)) {
    file_.new_highs.push_back({static_cast<std::size_t>(expert), line});
  }
}

void RoutingCollector::note_stored(std::size_t line, std::size_t bytes) {
  stored_bytes_ += bytes;
  if (stored_bytes_ <= most_stored_bytes) return;
  throw InputError(
      "{}, line {}: the selected rows pass the limit of {} in memory, at 4 bytes an "
      "id; narrow them with --layer N or --select, or shorten the file",
      file_.name, line, format_bytes(most_stored_bytes));
}

bool RoutingCollector::labels_match(const RoutingKey& key) {
  if (first_line_ == 0) first_line_ = key.line;
  bool match = true;
  for (std::size_t i = 0; i < selection_.labels.size(); ++i) {
    const std::string value = value_of(key, selection_.labels[i].name);
    const bool equal = value == lower(selection_.labels[i].value);
    if (equal || values_seen_[i].size() <= most_listed) values_seen_[i].insert(value);
    match &= equal;
  }
  return match;
}

bool RoutingCollector::layer_matches(const RoutingKey& key) {
  const std::int64_t layer = key.layer.value_or(0);
  if (layer < 0 || layer > last_layer) {
    throw InputError("{}, line {}: layer {} is not from 0 to {}; correct it", file_.name, key.line,
                     layer, last_layer);
  }
  layers_seen_.insert(static_cast<int>(layer));
  return selection_.layer.value_or(layer) == layer;
}

RoutingLayer* RoutingCollector::layer_for(const RoutingKey& key) {
  if (!labels_match(key) || !layer_matches(key)) return nullptr;
  if (candidates_.empty() || !same_place(key, candidates_[latest_].key)) {
    std::string place = std::to_string(key.layer.value_or(0));
    for (const Label& label : key.labels) place += '\n' + lower(trim(label.value));
    const auto [found, is_new] = candidate_of_.emplace(place, candidates_.size());
    if (is_new) {
      note_stored(key.line, sizeof(Candidate) + 2 * place.size());
      candidates_.push_back({key, {.line = key.line}});
    }
    latest_ = found->second;
  }
  return &candidates_[latest_].layer;
}

void RoutingCollector::add_load(RoutingLayer& layer, std::size_t line, std::size_t expert,
                                double load) {
  if (expert >= layer.counts.size()) {
    note_stored(line, sizeof(double) * (expert + 1 - layer.counts.size()));
    layer.counts.resize(expert + 1);
  }
  layer.counts[expert] += load;
}

void RoutingCollector::add_counts(RoutingKey key, std::vector<double> counts) {
  for (std::size_t i = 0; i < counts.size(); ++i) check_count(key.line, i, counts[i]);
  file_.lists_all_experts = true;
  if (!labels_match(key)) return;
  if (!key.layer) key.layer = unnumbered_rows_++;
  if (!layer_matches(key)) return;
  note_stored(key.line, sizeof(Candidate) + sizeof(double) * counts.size());
  candidates_.push_back({key, {.line = key.line, .counts = std::move(counts)}});
}

void RoutingCollector::add_count(const RoutingKey& key, std::int64_t expert, double count) {
  note_expert(key.line, expert);
  check_count(key.line, expert, count);
  if (RoutingLayer* layer = layer_for(key)) add_load(*layer, key.line, expert, count);
}

void RoutingCollector::add_token(const RoutingKey& key, std::span<const std::int64_t> ids) {
  if (file_.topk == 0) file_.topk = std::clamp<std::size_t>(ids.size(), 1, most_topk);
  if (ids.size() != file_.topk) {
    throw InputError(
        "{}, line {}: the token has {} where {} are expected; give every token the "
        "same number, with -1 for none",
        file_.name, key.line, counted(ids.size(), "id"), file_.topk);
  }
  for (auto id = ids.begin(); id != ids.end(); ++id) {
    if (*id == -1) continue;
    note_expert(key.line, *id);
    if (std::find(ids.begin(), id, *id) != id) {
      throw InputError("{}, line {}: the token has expert {} twice; write -1 for an unused place",
                       file_.name, key.line, *id);
    }
  }
  RoutingLayer* layer = layer_for(key);
  if (layer == nullptr) return;
  note_stored(key.line, sizeof(std::int32_t) * ids.size());
  for (const std::int64_t id : ids) {
    layer->ids.push_back(static_cast<std::int32_t>(id));
    if (id >= 0) add_load(*layer, key.line, id, 1);
  }
}

std::set<std::string> RoutingCollector::values_among_candidates(std::string_view label) const {
  std::set<std::string> values;
  for (const Candidate& candidate : candidates_) values.insert(value_of(candidate.key, label));
  return values;
}

void RoutingCollector::refuse_empty() const {
  if (first_line_ == 0) {
    throw InputError("{} holds no counts or tokens; check that it is the right file", file_.name);
  }
  const std::string where = fmt::format("{}, line {} onward", file_.name, first_line_);
  for (std::size_t i = 0; i < selection_.labels.size(); ++i) {
    const Label& wanted = selection_.labels[i];
    if (values_seen_[i].contains(lower(wanted.value))) continue;
    throw InputError("{}: no row has {}={}; --select one of {}", where, excerpt(wanted.name),
                     excerpt(wanted.value), listed(values_seen_[i]));
  }
  if (layers_seen_.empty()) {
    throw InputError("{}: no row has all the selected labels at once; change --select", where);
  }
  throw InputError("{}: there is no layer {}; give --layer one of {}", where,
                   selection_.layer.value_or(0), listed(layers_seen_));
}

void RoutingCollector::refuse_ambiguous() const {
  std::vector<std::string> fixes;
  if (!selection_.layer && layers_seen_.size() > 1) {
    fixes.push_back(
        fmt::format("--layer N (one of {}) or --layer worst or all", listed(layers_seen_)));
  }
  for (const Label& label : candidates_[0].key.labels) {
    const auto values = values_among_candidates(label.name);
    if (values.size() == 1) continue;
    fixes.push_back(
        fmt::format("--select {}=VALUE (one of {})", lower(label.name), listed(values)));
  }
  throw InputError("{}, line {} and line {}: the selection is ambiguous, with {} matches; {}",
                   file_.name, candidates_[0].key.line, candidates_[1].key.line, candidates_.size(),
                   fixes.empty() ? "they have the same layer and labels, so keep only one"
                                 : "add " + join(fixes, ", and "));
}

RoutingFile RoutingCollector::finish() {
  if (candidates_.empty()) refuse_empty();
  if (candidates_.size() > 1 && !selection_.worst && !selection_.all) refuse_ambiguous();
  // A label names a layer only if it was asked for or tells the candidates apart.
  std::set<std::string> telling;
  for (const Label& label : candidates_[0].key.labels) {
    if (selects(label.name) || values_among_candidates(label.name).size() > 1) {
      telling.insert(lower(label.name));
    }
  }
  for (auto& [key, layer] : candidates_) {
    if (std::ranges::none_of(layer.counts, [](double n) { return n > 0; })) {
      continue;
    }
    std::vector<std::string> parts;
    if (key.layer) parts.push_back(fmt::format("layer={}", *key.layer));
    for (const auto& name : telling) parts.push_back(name + "=" + excerpt(value_of(key, name)));
    layer.label = join(parts, " ");
    file_.layers.push_back(std::move(layer));
  }
  if (file_.layers.empty()) {
    throw InputError(
        "{}, line {}: the layer's counts are all zero, as a dense layer's are; choose "
        "another --layer or file",
        file_.name, candidates_[0].key.line);
  }
  return std::move(file_);
}

RoutingFile read_routing_file(const std::filesystem::path& path, const Selection& selection) {
  constexpr std::size_t largest_file = 16 * gib;
  LineReader lines(path, largest_file);
  RoutingCollector collector(lines.name(), selection);
  const std::string_view start = trim(lines.ahead(mib));
  // A table's title can start with a bracket too.
  const bool list =
      start.starts_with('[') && trim(start.substr(1)).find_first_of("[{0123456789") == 0;
  if (start.starts_with('{') || list || lower(path.extension().string()).starts_with(".json")) {
    collect_json(lines, collector);
  } else {
    collect_table(std::move(lines), collector);
  }
  return collector.finish();
}

}  // namespace moebench
