#include "workload/routing_collector.hpp"

#include <algorithm>

#include "base/error.hpp"
#include "base/strings.hpp"
#include "base/units.hpp"
#include "text/table_reader.hpp"
#include "workload/layer_column.hpp"
#include "workload/model.hpp"

namespace moebench {
namespace {

constexpr std::size_t most_stored_bytes = gib;
constexpr std::size_t most_listed = 12;
/// Past this many matches where one is needed, reading on would only lengthen the message.
constexpr std::size_t most_ambiguous = 65536;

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

}  // namespace

RoutingCollector::RoutingCollector(std::string name, Selection selection)
    : selection_(std::move(selection)),
      file_{std::move(name)},
      is_named_(most_experts),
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

std::optional<std::size_t> RoutingCollector::find_layer(std::span<const std::string> names) const {
  const bool asked = selection_.layer || selection_.worst || selection_.all;
  std::map<std::size_t, std::size_t> by_rank;
  for (std::size_t i = 0; i < names.size(); ++i) {
    const auto rank = layer_name_rank(names[i], asked);
    // The user may have said that it is a label.
    if (rank && !selects(names[i])) by_rank.emplace(*rank, i);
  }
  return by_rank.empty() ? std::nullopt : std::optional(by_rank.begin()->second);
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
  file_.named_experts += is_named_[expert] ? 0 : 1;
  is_named_[expert] = true;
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
  has_layers_ |= key.layer.has_value();
  if (std::ssize(layers_seen_) <= layer) layers_seen_.resize(layer + 1);
  layers_seen_[layer] = true;
  return selection_.layer.value_or(layer) == layer;
}

std::vector<int> RoutingCollector::layers_seen() const {
  std::vector<int> layers;
  for (int layer = 0; layer < std::ssize(layers_seen_); ++layer) {
    if (layers_seen_[layer]) layers.push_back(layer);
  }
  return layers;
}

RoutingLayer& RoutingCollector::add_candidate(const RoutingKey& key) {
  if (candidates_.size() == most_ambiguous && !selection_.worst && !selection_.all)
    refuse_ambiguous();
  std::size_t bytes = sizeof(Candidate);
  for (const Label& label : key.labels)
    bytes += sizeof(Label) + 2 * (label.name.size() + label.value.size());
  note_stored(key.line, bytes);
  candidates_.push_back({key, {.line = key.line}});
  return candidates_.back().layer;
}

RoutingCollector::Gathered* RoutingCollector::layer_for(const RoutingKey& key) {
  if (!labels_match(key) || !layer_matches(key)) return nullptr;
  if (latest_ == nullptr || !same_place(key, latest_key_)) {
    std::string place = std::to_string(key.layer.value_or(0));
    for (const Label& label : key.labels) place += '\n' + lower(trim(label.value));
    latest_ = &gathered_[place];
    latest_key_ = key;
    if (latest_->layer == nullptr) latest_->layer = &add_candidate(key);
  }
  return latest_;
}

void RoutingCollector::add_load(Gathered& layer, std::size_t line, std::size_t expert,
                                double load) {
  if (expert >= layer.sums.size()) {
    note_stored(line, sizeof(double) * (expert + 1 - layer.sums.size()));
    layer.sums.resize(expert + 1);
  }
  layer.sums[expert] += load;
}

void RoutingCollector::add_counts(RoutingKey key, std::span<const double> counts) {
  for (std::size_t i = 0; i < counts.size(); ++i) check_count(key.line, i, counts[i]);
  file_.lists_all_experts = true;
  if (!labels_match(key)) return;
  if (!key.layer) key.layer = unnumbered_rows_++;
  if (!layer_matches(key)) return;
  note_stored(key.line, sizeof(float) * counts.size());
  add_candidate(key).counts.assign(counts.begin(), counts.end());
}

void RoutingCollector::add_count(const RoutingKey& key, std::int64_t expert, double count) {
  note_expert(key.line, expert);
  check_count(key.line, expert, count);
  if (Gathered* layer = layer_for(key)) add_load(*layer, key.line, expert, count);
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
  Gathered* gathered = layer_for(key);
  if (gathered == nullptr) return;
  note_stored(key.line, sizeof(std::int32_t) * ids.size());
  for (const std::int64_t id : ids) {
    gathered->layer->ids.push_back(static_cast<std::int32_t>(id));
    if (id >= 0) add_load(*gathered, key.line, id, 1);
  }
}

std::set<std::string> RoutingCollector::values_among_candidates(std::string_view label) const {
  std::set<std::string> values;
  for (const Candidate& candidate : candidates_) {
    if (values.size() <= most_listed) values.insert(value_of(candidate.key, label));
  }
  return values;
}

void RoutingCollector::refuse_layerless() const {
  throw InputError(
      "{}, line {} onward: nothing numbers the layers, so --layer has none to choose; name that "
      "column or key 'layer', or leave --layer out",
      file_.name, first_line_);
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
                   selection_.layer.value_or(0), excerpt(format_ranges(layers_seen())));
}

void RoutingCollector::refuse_ambiguous() const {
  std::vector<std::string> fixes;
  if (!selection_.layer && layers_seen().size() > 1) {
    fixes.push_back(fmt::format("--layer N (one of {}) or --layer worst or all",
                                excerpt(format_ranges(layers_seen()))));
  }
  for (const Label& label : candidates_[0].key.labels) {
    const auto values = values_among_candidates(label.name);
    if (values.size() == 1) continue;
    fixes.push_back(
        fmt::format("--select {}=VALUE (one of {})", lower(label.name), listed(values)));
  }
  throw InputError("{}, line {} and line {}: the selection is ambiguous, with {} matches{}; {}",
                   file_.name, candidates_[0].key.line, candidates_[1].key.line, candidates_.size(),
                   candidates_.size() == most_ambiguous ? " or more" : "",
                   fixes.empty() ? "they have the same layer and labels, so keep only one"
                                 : "add " + join(fixes, ", and "));
}

RoutingFile RoutingCollector::finish() {
  // Without layers, worst and all can still choose among rows that labels tell apart.
  const bool idle =
      selection_.layer || ((selection_.worst || selection_.all) && candidates_.size() < 2);
  if (idle && !has_layers_ && !layers_seen_.empty()) refuse_layerless();
  if (candidates_.empty()) refuse_empty();
  if (candidates_.size() > 1 && !selection_.worst && !selection_.all) refuse_ambiguous();
  // A label names a layer only if it was asked for or tells the candidates apart.
  std::set<std::string> telling;
  for (const Label& label : candidates_[0].key.labels) {
    if (selects(label.name) || values_among_candidates(label.name).size() > 1) {
      telling.insert(lower(label.name));
    }
  }
  for (auto& [place, gathered] : gathered_) {
    const std::vector<double> sums = std::move(gathered.sums);
    gathered.layer->counts.assign(sums.begin(), sums.end());
  }
  const std::size_t first_line = candidates_[0].key.line;
  for (; !candidates_.empty(); candidates_.pop_front()) {
    auto& [key, layer] = candidates_.front();
    if (std::ranges::none_of(layer.counts, [](float n) { return n > 0; })) continue;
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
        file_.name, first_line);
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
