#pragma once

#include <cstddef>
#include <initializer_list>
#include <map>
#include <nlohmann/json.hpp>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace moebench {

using Json = nlohmann::json;
/// For writing, since it keeps the keys in the order given.
using OrderedJson = nlohmann::ordered_json;

/// A parsed text, and the line of each of its values.
class JsonDocument {
 public:
  /// Python's bare NaN and Infinity become the strings "nan" and "inf". `text` starts on
  /// `first_line` of the file `name`. Throws InputError, with the line, if it is broken, nested
  /// too deeply or has over a million values.
  JsonDocument(std::string_view text, std::string_view name, std::size_t first_line = 1);
  JsonDocument(JsonDocument&&) = default;

  const Json& root() const { return root_; }
  /// `value` is the root or a part of it, not a copy.
  std::size_t line_of(const Json& value) const;

 private:
  class Builder;

  Json root_;
  std::size_t root_line_ = 0;
  /// By address: of a member, or of a list's first item and those that follow it.
  std::map<const Json*, std::vector<std::size_t>> lines_;
};

bool is_json(std::string_view text);

// Asking for the wrong kind gives nothing rather than throwing, so that the caller words the
// message.

/// The first of these members that is neither absent nor null.
const Json* json_member(const Json& object, std::initializer_list<std::string_view> keys);
/// A finite number, also one written in quotes.
std::optional<double> json_number(const Json& value);
/// The same if it is whole, as 8 and 8.0 are.
std::optional<std::int64_t> json_integer(const Json& value);
/// A string's content; any other value in brief.
std::string json_text(const Json& value);

/// Indented, and with a last line end.
std::string dump_json(const OrderedJson& value);

}  // namespace moebench
