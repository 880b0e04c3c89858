#include <utility>

#include "base/error.hpp"
#include "base/strings.hpp"
#include "text/json.hpp"
#include "workload/routing_collector.hpp"

namespace moebench {
namespace {

constexpr std::size_t largest_document = 64 * mib;

/// Empty for anything but a list.
std::span<const Json> items_of(const Json& list) {
  if (list.is_array()) return list.get_ref<const Json::array_t&>();
  return {};
}

bool holds_lists(const Json& list) { return !items_of(list).empty() && list.front().is_array(); }

/// The lists in a list of lists, or else the value itself.
std::span<const Json> rows_of(const Json& list) {
  return holds_lists(list) ? items_of(list) : std::span(&list, 1);
}

/// A record is a whole document, a line of JSON Lines, or an item of a list of objects.
class RecordReader {
 public:
  RecordReader(const std::string& file, RoutingCollector& collector)
      : file_(file), collector_(collector) {}

  void read(const JsonDocument& document) {
    document_ = &document;
    read(document.root());
  }

  void finish() const {
    if (skipped_line_ != 0) refuse_record(skipped_line_);
  }

 private:
  std::size_t line_of(const Json& value) const { return document_->line_of(value); }

  void read(const Json& record) {
    if (!items_of(record).empty() && items_of(record)[0].is_object()) {
      for (const Json& item : items_of(record)) read(item);
      return;
    }
    const Json* ids = json_member(record, {"topk_ids"});
    const Json* counts =
        record.is_array() ? &record : json_member(record, {"logical_count", "weight", "load"});
    // Tracers often write a line about the run before the tokens.
    const bool first = std::exchange(skipped_line_, 0) == 0 && records_ == 0;
    if (ids == nullptr && counts == nullptr) {
      if (!first) refuse_record(line_of(record));
      skipped_line_ = line_of(record);
      return;
    }
    if (records_++ == 0) {
      is_trace_ = ids != nullptr;
      collector_.expect_labels(label_names(record), line_of(record));
    }
    if (is_trace_ != (ids != nullptr)) {
      throw InputError("{}, line {}: the file mixes tokens and counts; keep one kind", file_,
                       line_of(record));
    }
    if (ids != nullptr) {
      read_tokens(key_of(record), *ids);
    } else {
      read_counts(key_of(record), *counts);
    }
  }

  [[noreturn]] void refuse_record(std::size_t line) const {
    throw InputError(
        "{}, line {}: found neither \"logical_count\" (counts) nor \"topk_ids\" (a "
        "trace); check that it is a routing file",
        file_, line);
  }

  [[noreturn]] void refuse(const Json& value, std::string_view expected) const {
    throw InputError("{}, line {}: found '{}' in place of {}; correct it", file_, line_of(value),
                     excerpt(json_text(value)), expected);
  }

  static const Json* layer_in(const Json& record) {
    return json_member(record, {"layer", "layer_id", "layer_idx", "layer_index"});
  }

  static bool is_label(const Json& record, const Json& value) {
    return record.is_object() && value.is_primitive() && &value != layer_in(record);
  }

  static std::vector<std::string> label_names(const Json& record) {
    std::vector<std::string> names;
    for (const auto& [name, value] : record.items()) {
      if (is_label(record, value)) names.push_back(name);
    }
    return names;
  }

  RoutingKey key_of(const Json& record) const {
    RoutingKey key{.line = line_of(record)};
    if (const Json* layer = layer_in(record)) {
      key.layer = json_integer(*layer);
      if (!key.layer) refuse(*layer, "a layer number");
    }
    for (const auto& [name, value] : record.items()) {
      if ((!is_trace_ || collector_.selects(name)) && is_label(record, value)) {
        key.labels.push_back({name, json_text(value)});
      }
    }
    return key;
  }

  /// One token's ids, or a list of tokens.
  void read_tokens(RoutingKey key, const Json& list) {
    for (const Json& token : rows_of(list)) {
      if (!token.is_array()) refuse(token, "a list of expert ids");
      ids_.clear();
      for (const Json& id : items_of(token)) {
        const auto value = json_integer(id);
        if (!value) refuse(id, "an expert id");
        ids_.push_back(*value);
      }
      key.line = line_of(token);
      collector_.add_token(key, ids_);
    }
  }

  /// [expert], [layer][expert], or SGLang's [step][layer][expert], whose steps add up.
  void read_counts(RoutingKey key, const Json& list) {
    const bool has_steps = holds_lists(list) && holds_lists(items_of(list)[0]);
    const auto steps = has_steps ? items_of(list) : std::span(&list, 1);
    const auto layers = rows_of(steps[0]);
    for (std::size_t layer = 0; layer < layers.size(); ++layer) {
      std::vector<double> counts(items_of(layers[0]).size());
      for (const Json& step : steps) {
        if (rows_of(step).size() != layers.size()) refuse(step, counted(layers.size(), "layer"));
        add_row(rows_of(step)[layer], counts);
      }
      key.line = line_of(layers[layer]);
      if (layers.size() > 1) key.layer = layer;
      collector_.add_counts(key, std::move(counts));
    }
  }

  void add_row(const Json& row, std::vector<double>& counts) const {
    if (items_of(row).empty()) refuse(row, "a list of counts");
    if (row.size() != counts.size()) {
      throw InputError("{}, line {}: a layer has {} but the first has {}; give all the same number",
                       file_, line_of(row), counted(row.size(), "count"), counts.size());
    }
    for (std::size_t i = 0; i < counts.size(); ++i) {
      const double count = json_number(row[i]).value_or(-1);
      if (count < 0) refuse(row[i], "a count, which is a number and not negative");
      counts[i] += count;
    }
  }

  const std::string& file_;
  RoutingCollector& collector_;
  const JsonDocument* document_ = nullptr;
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
      if (!trim(*line).empty()) reader.read(JsonDocument(*line, lines.name(), lines.line()));
    }
  } else if (text.size() > largest_document) {
    throw InputError("{} is over the limit of {} for one JSON value; write a record on each line",
                     lines.name(), format_bytes(largest_document));
  } else {
    reader.read(JsonDocument(text, lines.name()));
  }
  reader.finish();
}

}  // namespace moebench
