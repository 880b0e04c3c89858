#include <algorithm>

#include "base/error.hpp"
#include "base/strings.hpp"
#include "text/json.hpp"
#include "workload/routing_collector.hpp"

namespace moebench {
namespace {

constexpr std::size_t largest_document = 64 * mib;

bool holds_lists(const Json& list) { return !list.items().empty() && list.items()[0].is_array(); }

const Json* first_of(const Json& record, std::initializer_list<std::string_view> keys) {
  for (const std::string_view key : keys) {
    if (const Json* found = record.find(key)) return found;
  }
  return nullptr;
}

const Json* counts_in(const Json& record) {
  return record.is_array() ? &record : first_of(record, {"logical_count", "weight", "load"});
}

/// A record is a whole document, a line of JSON Lines, or an item of a list of objects.
class RecordReader {
 public:
  RecordReader(const std::string& file, RoutingCollector& collector)
      : file_(file), collector_(collector) {}

  void read(const Json& record) {
    if (!record.items().empty() && record.items()[0].is_object()) {
      for (const Json& item : record.items()) read(item);
      return;
    }
    const Json* ids = record.find("topk_ids");
    const Json* counts = counts_in(record);
    // Tracers often write a line about the run before the tokens.
    const bool first = std::exchange(skipped_line_, 0) == 0 && records_ == 0;
    if (ids == nullptr && counts == nullptr) {
      if (!first) refuse_record(record.line);
      skipped_line_ = record.line;
      return;
    }
    if (records_++ == 0) {
      is_trace_ = ids != nullptr;
      collector_.expect_labels(label_names(record), record.line);
    }
    if (is_trace_ != (ids != nullptr)) {
      throw InputError("{}, line {}: the file mixes tokens and counts; keep one kind", file_,
                       record.line);
    }
    if (ids != nullptr) {
      read_tokens(key_of(record), *ids);
    } else {
      read_counts(key_of(record), *counts);
    }
  }

  void finish() const {
    if (skipped_line_ != 0) refuse_record(skipped_line_);
  }

 private:
  [[noreturn]] void refuse_record(std::size_t line) const {
    throw InputError(
        "{}, line {}: found neither \"logical_count\" (counts) nor \"topk_ids\" (a "
        "trace); check that it is a routing file",
        file_, line);
  }

  [[noreturn]] void refuse(const Json& value, std::string_view expected) const {
    throw InputError("{}, line {}: found '{}' in place of {}; correct it", file_, value.line,
                     excerpt(value.text()), expected);
  }

  static const Json* layer_in(const Json& record) {
    return first_of(record, {"layer", "layer_id", "layer_idx", "layer_index"});
  }

  static bool is_label(const Json& record, const Json& value) {
    return !value.is_array() && !value.is_object() && &value != layer_in(record);
  }

  static std::vector<std::string> label_names(const Json& record) {
    std::vector<std::string> names;
    for (const auto& [name, value] : record.members()) {
      if (is_label(record, value)) names.push_back(name);
    }
    return names;
  }

  RecordKey key_of(const Json& record) const {
    RecordKey key{.line = record.line};
    if (const Json* layer = layer_in(record)) {
      key.layer = layer->integer();
      if (!key.layer) refuse(*layer, "a layer number");
    }
    for (const auto& [name, value] : record.members()) {
      if ((!is_trace_ || collector_.selects(name)) && is_label(record, value)) {
        key.labels.push_back({name, value.text()});
      }
    }
    // The order of an object's members means nothing.
    std::sort(key.labels.begin(), key.labels.end(),
              [](const Label& a, const Label& b) { return a.name < b.name; });
    return key;
  }

  /// One token's ids, or a list of tokens.
  void read_tokens(RecordKey key, const Json& list) {
    for (const Json& token : holds_lists(list) ? list.items() : std::span(&list, 1)) {
      if (!token.is_array()) refuse(token, "a list of expert ids");
      ids_.clear();
      for (const Json& id : token.items()) {
        const auto value = id.integer();
        if (!value) refuse(id, "an expert id");
        ids_.push_back(*value);
      }
      key.line = token.line;
      collector_.add_token(key, ids_);
    }
  }

  /// [expert], [layer][expert], or SGLang's [step][layer][expert], whose steps add up.
  void read_counts(RecordKey key, const Json& list) {
    const bool has_steps = holds_lists(list) && holds_lists(list.items()[0]);
    const auto steps = has_steps ? list.items() : std::span(&list, 1);
    const auto layers_of = [](const Json& step) {
      return holds_lists(step) ? step.items() : std::span(&step, 1);
    };
    const auto layers = layers_of(steps[0]);
    for (std::size_t layer = 0; layer < layers.size(); ++layer) {
      std::vector<double> counts(layers[0].items().size());
      for (const Json& step : steps) {
        if (layers_of(step).size() != layers.size()) refuse(step, counted(layers.size(), "layer"));
        add_row(layers_of(step)[layer], counts);
      }
      key.line = layers[layer].line;
      if (layers.size() > 1) key.layer = layer;
      collector_.add_counts(key, std::move(counts));
    }
  }

  void add_row(const Json& row, std::vector<double>& counts) const {
    if (row.items().empty()) refuse(row, "a list of counts");
    if (row.items().size() != counts.size()) {
      throw InputError("{}, line {}: a layer has {} but the first has {}; give all the same number",
                       file_, row.line, counted(row.items().size(), "count"), counts.size());
    }
    for (std::size_t i = 0; i < counts.size(); ++i) {
      const double count = row.items()[i].number().value_or(-1);
      if (count < 0) refuse(row.items()[i], "a count, which is a number and not negative");
      counts[i] += count;
    }
  }

  const std::string& file_;
  RoutingCollector& collector_;
  std::size_t records_ = 0;
  std::size_t skipped_line_ = 0;
  bool is_trace_ = false;
  std::vector<std::int64_t> ids_;
};

}  // namespace

void collect_json(LineReader& lines, RoutingCollector& collector) {
  RecordReader reader(lines.name(), collector);
  const std::string_view text = lines.ahead(largest_document + 1);
  const std::string_view first_line = trim(text).substr(0, trim(text).find('\n'));
  // A value that ends with the first line, with more to come, makes it JSON Lines.
  if (first_line.size() < trim(text).size() && is_json(first_line)) {
    while (const auto line = lines.next()) {
      if (!trim(*line).empty()) reader.read(parse_json(*line, lines.name(), lines.line()));
    }
  } else if (text.size() > largest_document) {
    throw InputError("{} is over the limit of {} for one JSON value; write a record on each line",
                     lines.name(), format_bytes(largest_document));
  } else {
    reader.read(parse_json(text, lines.name()));
  }
  reader.finish();
}

}  // namespace moebench
