#pragma once

#include <cstddef>
#include <filesystem>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <utility>
#include <variant>
#include <vector>

namespace moebench {

inline constexpr std::size_t deepest_json = 64;

/// A JSON value that knows its line. Asking for the wrong kind gives nothing rather than throwing,
/// so that the caller words the message.
struct Json {
  struct Member;
  using Array = std::vector<Json>;
  using Object = std::vector<Member>;

  std::variant<std::monostate, bool, double, std::string, Array, Object> value;
  std::size_t line = 0;

  bool is_null() const { return std::holds_alternative<std::monostate>(value); }
  bool is_array() const { return std::holds_alternative<Array>(value); }
  bool is_object() const { return std::holds_alternative<Object>(value); }

  /// A finite number, also one written in quotes.
  std::optional<double> number() const;
  /// The same if it is whole, as 8 and 8.0 are.
  std::optional<std::int64_t> integer() const;
  /// A string's content; any other value in brief.
  std::string text() const;
  std::span<const Json> items() const;
  std::span<const Member> members() const;
  /// The member of that name, or null if it is absent or JSON's null. Of repeats, the last counts.
  const Json* find(std::string_view key) const;
};

struct Json::Member {
  std::string key;
  Json value;
};

/// Also takes the bare Infinity and NaN that Python writes. `text` starts on `first_line` of the
/// file `name`. Throws InputError, with the line, if it is broken or nested too deeply.
Json parse_json(std::string_view text, std::string_view name, std::size_t first_line = 1);
bool is_json(std::string_view text);
/// A file in any encoding that `read_text` takes.
Json read_json(const std::filesystem::path& path, std::size_t limit_bytes);

/// `text` as a JSON string, with its quotes.
std::string quote_json(std::string_view text);

}  // namespace moebench
