#include "tools/import/logs/log_lines.hpp"

#include <algorithm>

#include "base/strings.hpp"

namespace moebench {
namespace {

constexpr auto absent = std::string_view::npos;
constexpr std::size_t longest_prefix = 300;

bool is_alphanumeric(char c) {
  return is_digit(c) || (c >= 'a' && c <= 'z') || (c >= 'A' && c <= 'Z');
}

/// The first of Open MPI's tags, such as "[1,0]<stdout>:", or nothing.
std::string_view find_tag(std::string_view text) {
  for (std::size_t at = text.find('<'); at != absent; at = text.find('<', at + 1)) {
    const std::string_view stream = text.substr(at, 9);
    if (stream != "<stdout>:" && stream != "<stderr>:") continue;
    const std::size_t reach = std::min(at, longest_prefix);
    const std::size_t open = text.substr(at - reach, reach).rfind('[');
    if (open != absent) return text.substr(at - reach + open, reach - open + stream.size());
  }
  return {};
}

/// Takes a number ('0'), a word ('a') or one other character (itself) from the text.
char take_symbol(std::string_view& text) {
  if (text.starts_with(' ')) text.remove_prefix(1);
  if (text.empty()) return '\0';
  const std::string_view run(text.begin(), std::ranges::find_if_not(text, is_alphanumeric));
  const char symbol = run.empty() ? text[0] : std::ranges::all_of(run, is_digit) ? '0' : 'a';
  text.remove_prefix(std::max<std::size_t>(run.size(), 1));
  return symbol;
}

/// How much of the text's start has that pattern; 0 if it has another.
std::size_t matched_length(std::string_view text, std::string_view pattern) {
  std::string_view rest = text;
  for (const char symbol : pattern) {
    if (take_symbol(rest) != symbol) return 0;
  }
  return text.size() - rest.size();
}

/// Whether a word has a time of day or a date.
bool is_stamp(std::string_view word) {
  for (std::size_t at = 0; at + 4 < word.size(); ++at) {
    const char mark = word[at];
    if ((mark == ':' || mark == '-') && is_digit(word[at + 1]) && is_digit(word[at + 2]) &&
        word[at + 3] == mark && is_digit(word[at + 4]))
      return true;
  }
  return false;
}

}  // namespace

std::string single_spaced(std::string_view text) {
  std::string spaced(text.size(), ' ');
  char* const first = spaced.data();
  char* end = first;
  for (const char *at = text.data(), *last = at + text.size(); at < last; ++at) {
    bool blank = static_cast<unsigned char>(*at) <= ' ';
    if (static_cast<unsigned char>(*at) >= 0xc2) {
      for (const std::string_view wide : {"\u00a0", "\u2002", "\u2003", "\u202f", "\ufeff"}) {
        if (blank || !std::string_view(at, last).starts_with(wide)) continue;
        blank = true;
        at += wide.size() - 1;
      }
    }
    if (!blank || (end != first && end[-1] != ' ')) *end++ = blank ? ' ' : *at;
  }
  spaced.resize(end - first);
  return spaced;
}

/// Open MPI tags each write, so a tag within a line also starts a new one.
bool LogLines::next_write() {
  if (rest_.empty()) {
    const auto line = lines_.next();
    if (!line) return false;
    rest_ = *line;
  }
  tag_ = {};
  std::string_view tag = find_tag(rest_);
  if (!tag.empty() && tag.data() == rest_.data()) {
    tag_ = tag.substr(0, tag.rfind('<'));
    rest_.remove_prefix(tag.size());
    tag = find_tag(rest_);
  }
  whole_ = tag.empty() ? rest_ : rest_.substr(0, tag.data() - rest_.data());
  rest_.remove_prefix(whole_.size());
  return true;
}

bool LogLines::advance() {
  do {
    if (!next_write()) return false;
    text_ = single_spaced(whole_);
    if (const std::size_t sign = find_sign(); sign != absent) {
      learn_prefix(sign);
      continue;
    }
    std::size_t length = 0;
    for (const std::string& pattern : patterns_) {
      if (length == 0) length = matched_length(text_, pattern);
    }
    cut_at(length);
  } while (words_.empty());
  return true;
}

std::size_t LogLines::find_sign() const {
  std::size_t first = absent;
  for (const std::string_view sign : signs_) {
    const std::size_t at = text_.find(sign);
    if (at <= longest_prefix && (at == 0 || !is_alphanumeric(text_[at - 1])))
      first = std::min(first, at);
  }
  return first;
}

void LogLines::learn_prefix(std::size_t length) {
  constexpr std::size_t most_patterns = 4;
  std::string_view prefix = std::string_view(text_).substr(0, length);
  // Markdown escapes a "#" that it should keep.
  for (const char own : {' ', '#', '\\'}) {
    if (prefix.ends_with(own)) prefix.remove_suffix(1);
  }
  cut_at(prefix.size());
  std::string pattern;
  while (const char symbol = take_symbol(prefix)) pattern += symbol;
  if (pattern.empty()) return patterns_.clear();
  std::erase(patterns_, pattern);
  patterns_.insert(patterns_.begin(), pattern);
  if (patterns_.size() > most_patterns) patterns_.pop_back();
}

void LogLines::cut_at(std::size_t length) {
  prefix_ = trim(std::string_view(text_).substr(0, length));
  std::string_view text = std::string_view(text_).substr(length);
  const std::size_t start = std::min(text.find_first_not_of(" #\\"), text.size());
  had_hash_ = text.substr(0, start).find('#') != absent;
  words_.clear();
  for (text.remove_prefix(start); !text.empty();) {
    words_.push_back(text.substr(0, text.find(' ')));
    text.remove_prefix(std::min(words_.back().size() + 1, text.size()));
  }
}

void LogLines::start_at(std::size_t index) {
  if (index > 0) learn_prefix(&words_[index].front() - text_.data());
}

std::string_view LogLines::from(std::size_t index) const {
  if (index >= words_.size()) return {};
  return trim(std::string_view(text_).substr(&words_[index].front() - text_.data()));
}

std::string LogLines::task() const {
  std::string task(tag_);
  if (prefix_.empty()) return task;
  for (const std::string& word : split(prefix_, ' ')) {
    if (!is_stamp(word)) task += word;
  }
  return task;
}

}  // namespace moebench
