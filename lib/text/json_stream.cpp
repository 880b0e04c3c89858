#include "text/json_stream.hpp"

#include <algorithm>
#include <utility>

#include "base/error.hpp"
#include "base/strings.hpp"

namespace moebench {
namespace {

constexpr std::size_t deepest_json = 64;

/// The characters as the parser gets them. It counts lines, which the parser's events lack, quotes
/// Python's bare words, and shortens white space, which the parser would store.
class JsonSource {
 public:
  JsonSource(std::string_view text, std::size_t line)
      : text_(text), line_(line), next_line_(line) {}

  bool empty() const { return at_ == text_.size() && word_.empty(); }
  /// Of the last character that was not white space.
  std::size_t line() const { return line_; }
  /// The end of what has been taken from that line.
  std::string_view near() const {
    std::string_view read = trim(text_.substr(0, at_));
    read.remove_prefix(read.size() - std::min<std::size_t>(read.size(), 40));
    return trim(read.substr(read.rfind('\n') + 1));
  }

  char take() {
    if (!word_.empty()) return std::exchange(word_, word_.substr(1)).front();
    const char c = text_[at_];
    if (quoted_) {
      quoted_ = escaped_ || c != '"';
      escaped_ = !escaped_ && c == '\\';
    } else if (is_space(c)) {
      for (; at_ < text_.size() && is_space(text_[at_]); ++at_)
        next_line_ += text_[at_] == '\n' ? 1 : 0;
      return ' ';
    } else {
      line_ = next_line_;
      quoted_ = c == '"';
      if ((c == 'N' || c == 'I' || c == '-') && takes_bare_word()) return '"';
    }
    ++at_;
    return c;
  }

 private:
  static bool is_space(char c) { return c == ' ' || c == '\n' || c == '\t' || c == '\r'; }

  bool takes_bare_word() {
    for (const auto& [bare, rest] : {std::pair<std::string_view, const char*>("NaN", "nan\""),
                                     {"Infinity", "inf\""},
                                     {"-Infinity", "-inf\""}}) {
      if (!text_.substr(at_).starts_with(bare)) continue;
      at_ += bare.size();
      word_ = rest;
      return true;
    }
    return false;
  }

  std::string_view text_;
  std::size_t at_ = 0;
  std::size_t line_;
  std::size_t next_line_;
  /// What is still to come of a bare word's replacement.
  std::string_view word_;
  bool quoted_ = false;
  bool escaped_ = false;
};

/// The parser takes only iterators. It reads each position once, and compares only with the end.
struct JsonCursor {
  using iterator_category = std::input_iterator_tag;
  using value_type = char;
  using difference_type = std::ptrdiff_t;
  using pointer = const char*;
  using reference = char;

  char operator*() const { return source->take(); }
  JsonCursor& operator++() { return *this; }
  bool operator==(const JsonCursor& /*end*/) const { return source->empty(); }

  JsonSource* source;
};

/// Receives nlohmann's SAX events.
struct JsonEvents {
  bool null() { return add(nullptr); }
  bool boolean(bool value) { return add(value); }
  bool number_integer(std::int64_t value) { return add(value); }
  bool number_unsigned(std::uint64_t value) { return add(value); }
  bool number_float(double value, const std::string& /*text*/) { return add(value); }
  bool string(std::string& value) { return add(std::move(value)); }
  bool binary(Json::binary_t& /*value*/) { return false; }
  bool start_object(std::size_t /*size*/) { return open(Json::value_t::object); }
  bool start_array(std::size_t /*size*/) { return open(Json::value_t::array); }
  bool key(std::string& key) {
    handler.on_key(key);
    return true;
  }
  bool end_object() { return end_array(); }
  bool end_array() {
    --depth;
    handler.on_close();
    return true;
  }
  bool parse_error(std::size_t /*position*/, const std::string& /*token*/,
                   const std::exception& error) {
    std::string_view reason = error.what();
    reason = reason.substr(0, reason.find("; last read"));
    const std::size_t dash = reason.find(" - ");
    reason = dash == std::string_view::npos ? "a number is too large" : reason.substr(dash + 3);
    throw InputError("{}, line {}: broken JSON near '{}': {}; repair the file there", name,
                     source.line(), excerpt(source.near()), reason);
  }

  bool add(Json value) {
    handler.on_value(value, source.line());
    return true;
  }
  bool open(Json::value_t kind) {
    if (++depth > deepest_json) {
      throw InputError("{}, line {}: JSON nested over {} deep; check that it is the right file",
                       name, source.line(), deepest_json);
    }
    handler.on_open(kind, source.line());
    return true;
  }

  JsonSource source;
  std::string_view name;
  JsonHandler& handler;
  std::size_t depth = 0;
};

}  // namespace

void stream_json(std::string_view text, std::string_view name, std::size_t first_line,
                 JsonHandler& handler) {
  if (trim(text).empty()) throw InputError("{} is empty; check that it is the right file", name);
  JsonEvents events{{text, first_line}, name, handler};
  Json::sax_parse(JsonCursor{&events.source}, JsonCursor{&events.source}, &events);
}

}  // namespace moebench
