#include "text/json.hpp"

#include <algorithm>
#include <cmath>

#include "base/error.hpp"
#include "base/strings.hpp"
#include "base/units.hpp"
#include "text/table.hpp"

namespace moebench {
namespace {

constexpr std::size_t deepest_json = 64;

std::string with_bare_words_quoted(std::string_view text) {
  std::string strict;
  for (bool quoted = false; !text.empty();) {
    std::string_view piece = text.substr(0, quoted && text[0] == '\\' ? 2 : 1);
    for (const std::string_view word : {"NaN", "Infinity", "-Infinity"}) {
      if (!quoted && text.starts_with(word)) piece = word;
    }
    quoted = quoted != (piece == "\"");
    strict += piece == "NaN"         ? "\"nan\""
              : piece == "Infinity"  ? "\"inf\""
              : piece == "-Infinity" ? "\"-inf\""
                                     : piece;
    text.remove_prefix(piece.size());
  }
  return strict;
}

/// Shows the builder how far the parser has read, which the parser's events do not.
struct Cursor {
  using iterator_category = std::input_iterator_tag;
  using value_type = char;
  using difference_type = std::ptrdiff_t;
  using pointer = const char*;
  using reference = const char&;

  reference operator*() const { return *at; }
  Cursor& operator++() {
    *last_read = at++;
    return *this;
  }
  bool operator==(const Cursor& other) const { return at == other.at; }

  const char* at;
  const char** last_read;
};

}  // namespace

/// Receives nlohmann's SAX events. Its own builder neither limits the depth nor keeps lines.
class JsonDocument::Builder {
 public:
  Builder(JsonDocument& document, std::string_view name, std::size_t line)
      : document_(document), name_(name), line_(line) {}

  void build(std::string_view text) {
    one_line_ = trim(text).find('\n') == std::string_view::npos;
    const char* const first = std::to_address(text.begin());
    counted_ = last_read_ = first;
    Json::sax_parse(Cursor{first, &last_read_}, Cursor{first + text.size(), &last_read_}, this);
  }

  bool null() { return add(nullptr); }
  bool boolean(bool value) { return add(value); }
  bool number_integer(std::int64_t value) { return add(value); }
  bool number_unsigned(std::uint64_t value) { return add(value); }
  bool number_float(double value, const std::string& /*text*/) { return add(value); }
  bool string(std::string& value) { return add(value); }
  bool binary(Json::binary_t& /*value*/) { return false; }
  bool start_object(std::size_t /*size*/) { return add(Json::value_t::object); }
  bool start_array(std::size_t /*size*/) { return add(Json::value_t::array); }
  bool key(std::string& key) {
    member_ = &(*open_.back().value)[key];
    return true;
  }
  bool end_object() {
    open_.pop_back();
    return true;
  }
  bool end_array() {
    // Only now have the items stopped moving. A value under a repeated key may have lain there.
    const auto& items = open_.back().value->get_ref<const Json::array_t&>();
    auto& lines = document_.lines_;
    lines.erase(lines.lower_bound(items.data()), lines.lower_bound(items.data() + items.size()));
    if (!open_.back().item_lines.empty()) lines[items.data()] = std::move(open_.back().item_lines);
    return end_object();
  }
  bool parse_error(std::size_t /*position*/, const std::string& token,
                   const std::exception& error) {
    std::string_view reason = error.what();
    reason = reason.substr(0, reason.find("; last read"));
    const std::size_t dash = reason.find(" - ");
    reason = dash == std::string_view::npos ? "a number is too large" : reason.substr(dash + 3);
    // The token can reach back over line ends, which the parser spells as <U+000A>.
    std::string_view near = token;
    near.remove_prefix(near.size() - std::min<std::size_t>(near.size(), 40));
    if (const auto end = near.rfind("000A>"); end != std::string_view::npos)
      near.remove_prefix(end + 5);
    throw InputError("{}, line {}: broken JSON near '{}': {}; repair the file there", name_, line(),
                     excerpt(trim(near)), reason);
  }

 private:
  // The last character read is left out: after a number it is the next one, maybe a line end.
  std::size_t line() {
    line_ += static_cast<std::size_t>(std::count(counted_, last_read_, '\n'));
    counted_ = last_read_;
    return line_;
  }

  bool add(Json value) {
    Json* place = member_;
    if (open_.empty()) {
      place = &document_.root_;
      document_.root_line_ = line();
    } else if (auto& [parent, item_lines] = open_.back(); parent->is_array()) {
      if (!one_line_) item_lines.push_back(line());
      place = &parent->get_ref<Json::array_t&>().emplace_back();
    } else if (!one_line_) {
      document_.lines_[place] = {line()};
    }
    place->swap(value);
    if (place->is_structured()) open_.push_back({place});
    if (open_.size() <= deepest_json) return true;
    throw InputError("{}, line {}: JSON nested over {} deep; check that it is the right file",
                     name_, line(), deepest_json);
  }

  struct Open {
    Json* value;
    std::vector<std::size_t> item_lines;
  };

  JsonDocument& document_;
  std::string_view name_;
  std::size_t line_;
  bool one_line_ = false;
  const char* counted_ = nullptr;
  const char* last_read_ = nullptr;
  std::vector<Open> open_;
  Json* member_ = nullptr;
};

JsonDocument::JsonDocument(std::string_view text, std::string_view name, std::size_t first_line) {
  if (trim(text).empty()) throw InputError("{} is empty; check that it is the right file", name);
  const bool strict =
      text.find("NaN") == std::string_view::npos && text.find("Infinity") == std::string_view::npos;
  Builder(*this, name, first_line).build(strict ? text : with_bare_words_quoted(text));
}

std::size_t JsonDocument::line_of(const Json& value) const {
  if (&value == &root_ || lines_.empty()) return root_line_;
  const auto& [first, lines] = *std::prev(lines_.upper_bound(&value));
  return lines.at(&value - first);
}

bool is_json(std::string_view text) {
  try {
    const JsonDocument document(text, "");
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
