#include "tools/import/logs/log.hpp"

#include <algorithm>
#include <cmath>

namespace moebench {
namespace {

constexpr auto absent = std::string_view::npos;

/// The first of Open MPI's tags, such as "[1,0]<stdout>:", or nothing.
std::string_view find_tag(std::string_view text) {
  constexpr std::size_t longest_name = 300;
  for (std::size_t at = text.find('<'); at != absent; at = text.find('<', at + 1)) {
    const std::string_view stream = text.substr(at, 9);
    if (stream != "<stdout>:" && stream != "<stderr>:") continue;
    const std::size_t reach = std::min(at, longest_name);
    const std::size_t open = text.substr(at - reach, reach).rfind('[');
    if (open != absent) return text.substr(at - reach + open, reach - open + stream.size());
  }
  return {};
}

/// "0:" from srun, or "[0]" from MPICH.
bool is_task(std::string_view word) {
  if (word.ends_with(':'))
    return word.size() > 1 && is_digit(word[0]) &&
           word.find_first_not_of("0123456789") == word.size() - 1;
  return word.size() > 2 && word[0] == '[' && word.back() == ']' &&
         word.find_first_not_of("0123456789", 1) == word.size() - 1;
}

/// A date, a time of day, or both.
bool is_stamp(std::string_view word) {
  if (word.starts_with('[')) word.remove_prefix(1);
  return word.size() >= 8 && is_digit(word[0]) &&
         ((word[2] == ':' && word[5] == ':') || (word[4] == '-' && word[7] == '-'));
}

bool is_prefix(std::string_view word) {
  return !word.starts_with('#') &&
         (word.ends_with(':') || (word.starts_with('[') && word.ends_with(']')) || is_stamp(word));
}

/// The width of the blank at `at`. Pasted text has no-break spaces, and joined files keep their
/// byte-order marks.
std::size_t blank_width(std::string_view text, std::size_t at) {
  const auto byte = static_cast<unsigned char>(text[at]);
  if (byte < 0x80) return byte <= ' ' ? 1 : 0;
  if (text.substr(at).starts_with("\u00a0")) return 2;
  return text.substr(at).starts_with("\ufeff") ? 3 : 0;
}

}  // namespace

bool Log::next() {
  do {
    if (rest_.empty()) {
      const auto line = lines_.next();
      if (!line) return false;
      rest_ = *line;
    }
    task_ = {};
    std::string_view tag = find_tag(rest_);
    if (!tag.empty() && tag.data() == rest_.data()) {
      task_ = tag.substr(0, tag.rfind('<'));
      rest_.remove_prefix(tag.size());
      tag = find_tag(rest_);
    }
    text_ = tag.empty() ? rest_ : rest_.substr(0, tag.data() - rest_.data());
    rest_.remove_prefix(text_.size());
    split();
  } while (words().empty());
  return true;
}

void Log::split() {
  words_.clear();
  for (std::size_t at = 0; at < text_.size();) {
    if (const std::size_t blank = blank_width(text_, at); blank > 0) {
      at += blank;
      continue;
    }
    const std::size_t first = at;
    while (at < text_.size() && blank_width(text_, at) == 0) ++at;
    words_.push_back(text_.substr(first, at - first));
  }
  for (prefixes_ = 0; prefixes_ < words_.size() && is_prefix(words_[prefixes_]); ++prefixes_) {
    if (task_.empty() && is_task(words_[prefixes_])) task_ = words_[prefixes_];
  }
}

std::string_view Log::from(std::size_t index) const {
  if (index >= words().size()) return {};
  return trim(text_.substr(&words()[index].front() - &text_.front()));
}

std::string_view word_after(LogWords words, std::string_view key) {
  const auto found = std::ranges::find(words, key);
  return words.end() - found < 2 ? std::string_view() : *(found + 1);
}

bool contains_any(std::string_view text, LogWords parts) {
  return std::ranges::any_of(parts, [&](auto part) { return text.find(part) != absent; });
}

std::optional<Printed> to_printed(std::string_view word) {
  if (word == "inf" || word == "nan" || word == "-nan") return Printed{};
  const auto value = !word.empty() && is_digit(word[0]) ? to_finite(word) : std::nullopt;
  if (!value) return std::nullopt;
  const std::size_t end = std::min({word.find('e'), word.find('E'), word.size()});
  const std::size_t decimals = end - std::min(word.find('.'), end - 1) - 1;
  constexpr std::array usual{0.5, 0.05, 0.005};
  if (end == word.size() && decimals < usual.size()) return Printed{*value, usual.at(decimals)};
  const double exponent = end < word.size() ? to_finite(word.substr(end + 1)).value_or(0) : 0;
  return Printed{*value, 0.5 * std::pow(10.0, exponent - static_cast<double>(decimals))};
}

}  // namespace moebench
