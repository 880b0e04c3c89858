#include "tools/import/logs/log.hpp"

#include <algorithm>
#include <cmath>

namespace moebench {
namespace {

/// Measurements have decimals, which lists of cores and ranks lack.
bool is_line_of_numbers(LogWords words) {
  std::size_t numbers = 0;
  bool decimals = false;
  for (const std::string_view word : words) {
    if (!is_digit(word[0]) || word.find_first_not_of("0123456789.e+-") != std::string_view::npos)
      continue;
    const auto points = std::ranges::count(word, '.');
    numbers += points < 2 ? 1 : 0;
    decimals = decimals || points == 1;
  }
  return decimals && numbers >= 2 && 2 * numbers > words.size();
}

}  // namespace

void LineUse::note(std::size_t line, Kind kind) {
  if (lines_.size() <= line) lines_.resize(line + 1);
  lines_[line] = std::max(lines_[line], kind);
}

void LineUse::warn_of_unused(const std::string& file, Imported& imported) const {
  const auto first = std::ranges::find(lines_, Kind::numbers);
  if (first == lines_.end()) return;
  imported.warn(
      "{}, line {}: these numbers fit no table that import knows, and are left out ({} in all)",
      file, first - lines_.begin(), counted(std::count(first, lines_.end(), *first), "line"));
}

void Log::read(const LogFormat& format) {
  std::vector<LoggedTest>& tests = imported.tests;
  const auto before = std::ssize(tests);
  try {
    format.read(*this);
  } catch (const InputError&) {
    tests.resize(before);
    throw;
  }
  const auto empty = [](const LoggedTest& test) { return test.sweeps.empty(); };
  tests.erase(std::remove_if(tests.begin() + before, tests.end(), empty), tests.end());
  if (!left_out_.empty() && std::ssize(tests) == before) throw InputError("{}", left_out_[0]);
  for (const std::string& reason : left_out_) imported.warn("{}", reason);
}

bool Log::next() {
  if (!advance()) return false;
  if (is_line_of_numbers(words())) use_.note(line(), LineUse::Kind::numbers);
  return true;
}

std::optional<JsonDocument> Log::json() {
  // Parsed, it takes some 25 times as much.
  constexpr std::size_t largest = 16 * mib;
  std::string text;
  std::size_t first = 0, last = 0;
  while (advance()) {
    if (first == 0 && !trim(whole()).starts_with('{')) continue;
    if (first == 0) first = line();
    // Empty lines are passed over, and errors should name the right one.
    for (std::size_t at = std::exchange(last, line()); at != 0 && at < line(); ++at) text += '\n';
    text += whole();
    if (text.size() > largest)
      throw InputError("{} has over {} of JSON; import the text log", name(),
                       format_bytes(largest));
  }
  if (first == 0) return std::nullopt;
  // A job's last words or a paste's fence can follow.
  if (const std::size_t end = text.rfind('}'); end != std::string::npos) text.resize(end + 1);
  return JsonDocument(text, name(), first);
}

LoggedTest& Log::begin_test(std::size_t at, const std::set<std::string>& hosts) {
  sweeps_.clear();
  return imported.tests.emplace_back(LoggedTest{name(), at, tool_, {hosts.begin(), hosts.end()}});
}

Sweep& Log::sweep(const CaseKey& key) {
  CaseKey common = key;
  common.size_bytes = 0;
  std::vector<Sweep>& sweeps = imported.tests.back().sweeps;
  const auto [entry, added] = sweeps_.emplace(common.describe(), sweeps.size());
  if (added) sweeps.push_back({{.key = std::move(common)}});
  return sweeps[entry->second];
}

std::string_view word_after(LogWords words, std::string_view key) {
  const auto found = std::ranges::find(words, key);
  return words.end() - found < 2 ? std::string_view() : *(found + 1);
}

bool contains_any(std::string_view text, LogWords parts) {
  return std::ranges::any_of(parts,
                             [&](auto part) { return text.find(part) != std::string_view::npos; });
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
