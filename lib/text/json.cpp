#include "text/json.hpp"

#include <algorithm>
#include <cmath>

#include "base/error.hpp"
#include "base/strings.hpp"
#include "base/units.hpp"
#include "text/json_stream.hpp"
#include "text/table.hpp"

namespace moebench {

/// nlohmann's own builder neither limits the size nor keeps lines.
class JsonDocument::Builder : public JsonHandler {
 public:
  Builder(JsonDocument& document, std::string_view name, bool one_line)
      : document_(document), name_(name), one_line_(one_line) {}

  void on_value(Json& value, std::size_t line) override {
    // Each takes up to 250 bytes, however short its text.
    constexpr std::size_t most_values = 1'000'000;
    if (++values_ > most_values) {
      throw InputError(
          "{}, line {}: the JSON is over the limit of {} values; check that it is the right file",
          name_, line, most_values);
    }
    Json* place = member_;
    if (open_.empty()) {
      place = &document_.root_;
      document_.root_line_ = line;
    } else if (auto& [parent, item_lines] = open_.back(); parent->is_array()) {
      if (!one_line_) item_lines.push_back(line);
      place = &parent->get_ref<Json::array_t&>().emplace_back();
    } else if (!one_line_) {
      document_.lines_[place] = {line};
    }
    place->swap(value);
    if (place->is_structured()) open_.push_back({place});
  }

  void on_open(Json::value_t kind, std::size_t line) override {
    Json value(kind);
    on_value(value, line);
  }

  void on_key(const std::string& key) override { member_ = &(*open_.back().value)[key]; }

  void on_close() override {
    if (auto& [value, item_lines] = open_.back(); value->is_array()) {
      // Only now have the items stopped moving. A value under a repeated key may have lain there.
      const auto& items = value->get_ref<const Json::array_t&>();
      auto& lines = document_.lines_;
      lines.erase(lines.lower_bound(items.data()), lines.lower_bound(items.data() + items.size()));
      if (!item_lines.empty()) lines[items.data()] = std::move(item_lines);
    }
    open_.pop_back();
  }

 private:
  struct Open {
    Json* value;
    std::vector<std::size_t> item_lines;
  };

  JsonDocument& document_;
  std::string_view name_;
  bool one_line_;
  std::size_t values_ = 0;
  std::vector<Open> open_;
  Json* member_ = nullptr;
};

JsonDocument::JsonDocument(std::string_view text, std::string_view name, std::size_t first_line) {
  Builder builder(*this, name, trim(text).find('\n') == std::string_view::npos);
  stream_json(text, name, first_line, builder);
}

std::size_t JsonDocument::line_of(const Json& value) const {
  if (&value == &root_ || lines_.empty()) return root_line_;
  const auto& [first, lines] = *std::prev(lines_.upper_bound(&value));
  return lines.at(&value - first);
}

bool is_json(std::string_view text) {
  try {
    JsonHandler ignored;
    stream_json(text, "", 1, ignored);
    return true;
  } catch (const InputError&) {
    return false;
  }
}

const Json* json_member(const Json& object, std::initializer_list<std::string_view> keys) {
  for (const std::string_view key : keys) {
    const auto found = object.find(std::string(key));
    if (found != object.end() && !found->is_null()) return &*found;
  }
  return nullptr;
}

std::optional<double> json_number(const Json& value) {
  if (value.is_number()) return value.get<double>();
  return value.is_string() ? to_finite(json_text(value)) : std::nullopt;
}

std::optional<std::int64_t> json_integer(const Json& value) {
  const auto real = json_number(value);
  if (!real || *real != std::floor(*real) || std::abs(*real) > 0x1p53) return std::nullopt;
  return static_cast<std::int64_t>(*real);
}

std::string json_text(const Json& value) {
  if (value.is_string()) return value.get<std::string>();
  if (value.is_number()) return fmt::format("{}", value.get<double>());
  if (value.is_boolean()) return value.get<bool>() ? "true" : "false";
  return value.is_array() ? "[...]" : value.is_object() ? "{...}" : "null";
}

std::string dump_json(const OrderedJson& value) {
  // A name may have been cut in the middle of a character.
  return value.dump(2, ' ', false, Json::error_handler_t::replace) + '\n';
}

std::string quote_json(std::string_view text) { return std::string(trim(dump_json(text))); }

}  // namespace moebench
