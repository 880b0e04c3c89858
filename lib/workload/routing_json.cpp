#include <algorithm>
#include <exception>
#include <utility>

#include "base/error.hpp"
#include "base/strings.hpp"
#include "workload/json_rows.hpp"
#include "workload/layer_column.hpp"
#include "workload/routing_collector.hpp"

namespace moebench {
namespace {

constexpr std::size_t largest_document = 64 * mib;
constexpr std::size_t most_fields = 1024;

/// The members that can hold a record's numbers. Of several, the earliest here is taken.
constexpr auto data_keys =
    std::to_array<std::string_view>({"topk_ids", "logical_count", "weight", "load"});
/// From here on the names are common words, which a record may use for something else.
constexpr std::size_t first_doubtful_key = 2;

/// A record is a whole document, a line of JSON Lines, or an item of a list of objects. Only one is
/// held at a time.
class RecordReader : public JsonHandler {
 public:
  RecordReader(const std::string& file, RoutingCollector& collector)
      : file_(file), collector_(collector), rows_(file) {}

  void on_key(const std::string& key) override {
    if (depth_ != record_depth_ + 1) return;
    member_ = key;
    member_rank_ = std::ranges::find(data_keys, key) - data_keys.begin();
  }

  void on_value(Json& value, std::size_t line) override {
    if (depth_ == record_depth_) refuse_record(line);
    const bool is_member = is_object_ && depth_ == record_depth_ + 1;
    if (is_member && value.is_null()) return;
    if (is_member) start_member();
    to_rows([&] { rows_.on_value(value, line); });
    if (!is_member) return;
    if (fields_.size() == most_fields) refuse_record(line);
    fields_[member_] = {json_text(value), line};
  }

  void on_open(Json::value_t kind, std::size_t line) override {
    // An object shows that the outermost list holds records, and is not one.
    if (depth_ == 1 && !is_object_ && kind == Json::value_t::object && rows_.empty())
      record_depth_ = 1;
    if (depth_ == record_depth_) {
      start_record(kind == Json::value_t::object, line);
    } else if (is_object_ && depth_ == record_depth_ + 1) {
      start_member();
    }
    ++depth_;
    to_rows([&] { rows_.on_open(kind, line); });
  }

  void on_close() override {
    if (--depth_ < record_depth_) {
      record_depth_ = 0;
      return;
    }
    to_rows([&] { rows_.on_close(); });
    if (depth_ == record_depth_ + 1 && is_object_) in_data_ = false;
    if (depth_ == record_depth_) end_record();
  }

  void finish() const {
    if (skipped_line_ != 0) refuse_record(skipped_line_);
  }

 private:
  struct Field {
    std::string text;
    std::size_t line;
  };

  void start_record(bool is_object, std::size_t line) {
    is_object_ = is_object;
    line_ = line;
    fields_.clear();
    data_rank_ = data_keys.size();
    // A bare list is as if it were "logical_count".
    member_rank_ = is_object ? data_keys.size() : 1;
    start_member();
  }

  void start_member() {
    in_data_ = member_rank_ < data_rank_;
    if (!in_data_) return;
    data_rank_ = member_rank_;
    fault_ = nullptr;
    rows_.restart(data_rank_ == 0);
  }

  /// A fault under a doubtful key waits, in case a better key follows.
  template <class Event>
  void to_rows(const Event& event) {
    if (!in_data_) return;
    try {
      event();
    } catch (const InputError&) {
      if (data_rank_ < first_doubtful_key) throw;
      fault_ = std::current_exception();
      in_data_ = false;
    }
  }

  void end_record() {
    in_data_ = false;
    // Tracers often write a line about the run before the tokens.
    const bool first = std::exchange(skipped_line_, 0) == 0 && records_ == 0;
    if (data_rank_ == data_keys.size()) {
      if (!first) refuse_record(line_);
      skipped_line_ = line_;
      return;
    }
    if (fault_) std::rethrow_exception(fault_);
    if (records_ == 0) is_trace_ = data_rank_ == 0;
    if (is_trace_ != (data_rank_ == 0)) {
      throw InputError("{}, line {}: the file mixes tokens and counts; keep one kind", file_,
                       line_);
    }
    rows_.hand_over(record_key(), collector_);
    ++records_;
  }

  RoutingKey record_key() {
    if (records_ == 0 || !layer_name_ || !fields_.contains(*layer_name_)) {
      std::vector<std::string> names;
      names.reserve(fields_.size());
      for (const auto& field : fields_) names.push_back(field.first);
      if (records_ == 0) collector_.expect_labels(names, line_);
      if (names != layerless_names_) {
        const auto found = collector_.find_layer(names);
        layer_name_ = found ? std::optional(names[*found]) : std::nullopt;
        if (!found) layerless_names_ = std::move(names);
      }
    }
    RoutingKey key{.line = line_};
    for (const auto& [name, field] : fields_) {
      if (name == layer_name_) {
        key.layer = layer_number(field.text);
        if (!key.layer) rows_.refuse(field.line, field.text, "a layer number");
      } else if (!is_trace_ || collector_.selects(name)) {
        key.labels.push_back({name, field.text});
      }
    }
    return key;
  }

  [[noreturn]] void refuse_record(std::size_t line) const {
    throw InputError(
        "{}, line {}: found neither \"logical_count\" (counts) nor \"topk_ids\" (a "
        "trace); check that it is a routing file",
        file_, line);
  }

  const std::string& file_;
  RoutingCollector& collector_;
  std::size_t records_ = 0;
  std::size_t skipped_line_ = 0;
  bool is_trace_ = false;
  /// Records mostly have the same names, so the layer's is not sought in each.
  std::optional<std::string> layer_name_;
  std::vector<std::string> layerless_names_;
  /// The lists and objects that are open, and those among them that are outside the record.
  std::size_t depth_ = 0;
  std::size_t record_depth_ = 0;

  // Of the current record. A rank is a place in `data_keys`.
  bool is_object_ = false;
  std::size_t line_ = 0;
  std::map<std::string, Field> fields_;
  std::string member_;
  std::size_t member_rank_ = 0;
  std::size_t data_rank_ = 0;
  bool in_data_ = false;
  JsonRows rows_;
  std::exception_ptr fault_;
};

}  // namespace

void collect_json(LineReader& lines, RoutingCollector& collector) {
  RecordReader reader(lines.name(), collector);
  // The first line, however long, and what follows it.
  std::string_view text = lines.ahead(lines.ahead(mib).size() + mib);
  const std::string_view first_line = trim(text).substr(0, trim(text).find('\n'));
  // A value that ends with the first line, with more to come, makes it JSON Lines.
  if (first_line.size() < trim(text).size() && is_json(first_line)) {
    while (const auto line = lines.next()) {
      if (!trim(*line).empty()) stream_json(*line, lines.name(), lines.line(), reader);
    }
  } else if (text = lines.ahead(largest_document + 1); text.size() > largest_document) {
    throw InputError("{} is over the limit of {} for one JSON value; write a record on each line",
                     lines.name(), format_bytes(largest_document));
  } else {
    stream_json(text, lines.name(), 1, reader);
  }
  reader.finish();
}

}  // namespace moebench
