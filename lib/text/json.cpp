#include "text/json.hpp"

#include <algorithm>
#include <array>
#include <cmath>
#include <limits>
#include <memory>
#include <nlohmann/json.hpp>

#include "base/error.hpp"
#include "base/files.hpp"
#include "base/strings.hpp"
#include "base/units.hpp"
#include "text/text_file.hpp"

namespace moebench {
namespace {

/// Text in which null stands for each of Python's bare words, and what every null means, in order.
struct StrictText {
  std::string text;
  std::vector<Json> nulls;
};

StrictText without_bare_words(std::string_view text) {
  using Limits = std::numeric_limits<double>;
  constexpr std::array<std::pair<std::string_view, double>, 4> words{
      {{"null", 0},
       {"NaN", Limits::quiet_NaN()},
       {"Infinity", Limits::infinity()},
       {"-Infinity", -Limits::infinity()}}};
  StrictText strict;
  for (bool quoted = false; !text.empty();) {
    const auto* word = std::find_if(words.begin(), words.end(), [&](const auto& candidate) {
      return !quoted && text.starts_with(candidate.first);
    });
    if (word != words.end()) {
      strict.text += "null";
      strict.nulls.push_back(word == words.begin() ? Json{} : Json{word->second});
      text.remove_prefix(word->first.size());
      continue;
    }
    if (text[0] == '"') quoted = !quoted;
    const std::string_view piece = text.substr(0, quoted && text[0] == '\\' ? 2 : 1);
    strict.text += piece;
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

/// Receives nlohmann's SAX events.
class Builder {
 public:
  Builder(std::string_view name, std::size_t line) : name_(name), line_(line) {}

  Json build(std::string_view text, std::span<const Json> nulls) {
    nulls_ = nulls;
    const char* const first = std::to_address(text.begin());
    counted_ = last_read_ = first;
    nlohmann::json::sax_parse(Cursor{first, &last_read_}, Cursor{first + text.size(), &last_read_},
                              this);
    return std::move(root_);
  }

  bool null() { return add(nulls_.empty() ? Json{} : nulls_[nulls_seen_++]); }
  bool boolean(bool value) { return add({value}); }
  bool number_integer(std::int64_t value) { return add({static_cast<double>(value)}); }
  bool number_unsigned(std::uint64_t value) { return add({static_cast<double>(value)}); }
  bool number_float(double value, const std::string& /*text*/) { return add({value}); }
  bool string(std::string& value) { return add({value}); }
  bool binary(nlohmann::json::binary_t& /*value*/) { return false; }
  bool start_object(std::size_t /*size*/) { return open({Json::Object{}}); }
  bool start_array(std::size_t /*size*/) { return open({Json::Array{}}); }
  bool end_object() { return close(); }
  bool end_array() { return close(); }
  bool key(std::string& key) {
    std::get<Json::Object>(open_.back().value).push_back({key, {}});
    return true;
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

  bool add(Json json) {
    if (json.line == 0) json.line = line();
    if (open_.empty()) {
      root_ = std::move(json);
    } else if (auto* array = std::get_if<Json::Array>(&open_.back().value)) {
      array->push_back(std::move(json));
    } else {
      std::get<Json::Object>(open_.back().value).back().value = std::move(json);
    }
    return true;
  }

  bool open(Json json) {
    json.line = line();
    if (open_.size() == deepest_json) {
      throw InputError("{}, line {}: JSON nested over {} deep; check that it is the right file",
                       name_, json.line, deepest_json);
    }
    open_.push_back(std::move(json));
    return true;
  }

  bool close() {
    Json json = std::move(open_.back());
    open_.pop_back();
    return add(std::move(json));
  }

  std::string_view name_;
  std::size_t line_;
  const char* counted_ = nullptr;
  const char* last_read_ = nullptr;
  std::span<const Json> nulls_;
  std::size_t nulls_seen_ = 0;
  std::vector<Json> open_;
  Json root_;
};

}  // namespace

std::optional<double> Json::number() const {
  if (const auto* string = std::get_if<std::string>(&value)) return to_finite(*string);
  const auto* number = std::get_if<double>(&value);
  if (number == nullptr || !std::isfinite(*number)) return std::nullopt;
  return *number;
}

std::optional<std::int64_t> Json::integer() const {
  const auto real = number();
  if (!real || *real != std::floor(*real) || std::abs(*real) > 0x1p53) return std::nullopt;
  return static_cast<std::int64_t>(*real);
}

std::string Json::text() const {
  if (const auto* string = std::get_if<std::string>(&value)) return *string;
  if (const auto* number = std::get_if<double>(&value)) return fmt::format("{}", *number);
  if (const auto* flag = std::get_if<bool>(&value)) return *flag ? "true" : "false";
  return is_array() ? "[...]" : is_object() ? "{...}" : "null";
}

std::span<const Json> Json::items() const {
  if (const auto* array = std::get_if<Array>(&value)) return *array;
  return {};
}

std::span<const Json::Member> Json::members() const {
  if (const auto* object = std::get_if<Object>(&value)) return *object;
  return {};
}

const Json* Json::find(std::string_view key) const {
  const Json* found = nullptr;
  for (const Member& member : members()) {
    if (member.key == key) found = member.value.is_null() ? nullptr : &member.value;
  }
  return found;
}

Json parse_json(std::string_view text, std::string_view name, std::size_t first_line) {
  if (trim(text).empty()) throw InputError("{} is empty; check that it is the right file", name);
  Builder builder(name, first_line);
  if (text.find("NaN") == std::string_view::npos &&
      text.find("Infinity") == std::string_view::npos) {
    return builder.build(text, {});
  }
  const StrictText strict = without_bare_words(text);
  return builder.build(strict.text, strict.nulls);
}

bool is_json(std::string_view text) {
  try {
    parse_json(text, "");
    return true;
  } catch (const InputError&) {
    return false;
  }
}

Json read_json(const std::filesystem::path& path, std::size_t limit_bytes) {
  return parse_json(read_text(path, limit_bytes), path.string());
}

std::string quote_json(std::string_view text) {
  return nlohmann::json(text).dump(-1, ' ', false, nlohmann::json::error_handler_t::replace);
}

}  // namespace moebench
