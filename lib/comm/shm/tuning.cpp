#include "comm/shm/tuning.hpp"

#include <algorithm>
#include <cmath>
#include <cstdint>

#include "base/error.hpp"
#include "base/statistics.hpp"
#include "base/strings.hpp"
#include "base/units.hpp"

namespace moebench {
namespace {

std::string short_count(std::size_t count) {
  if (count % mib == 0) return fmt::format("{}M", count / mib);
  return count % kib == 0 ? fmt::format("{}K", count / kib) : std::to_string(count);
}

}  // namespace

SizeTable SizeTable::parse(std::string_view text, Names names, std::string_view key) try {
  SizeTable table;
  std::size_t rows = 0;
  std::size_t from = 0;
  for (const std::string& word : split(text, ' ')) {
    if (word.empty()) continue;
    const std::vector<std::string> halves = split(word, ':');
    if (halves.size() != (rows++ == 0 ? 1 : 2)) {
      throw InputError(
          "{}: '{}' is out of place; write one variant, and then SIZE:VARIANT for each "
          "change",
          key, excerpt(word));
    }
    const auto name = std::ranges::find(names, halves.back());
    if (name == names.end()) {
      throw InputError("{}: '{}' is not known; choose from {}", key, excerpt(halves.back()),
                       join(std::vector<std::string>(names.begin(), names.end()), ", "));
    }
    if (rows > 1) from = parse_count(halves[0], key, from + 1, INT64_MAX);
    table.set_from(from, name - names.begin());
  }
  if (rows == 0) throw InputError("{} is empty; name a variant, such as {}", key, names[0]);
  return table;
} catch (const InputError& error) {
  throw std::invalid_argument(error.what());
}

std::string SizeTable::text(Names names) const {
  std::string text;
  for (const Row& row : rows_) {
    if (row.from > 0) text += " " + short_count(row.from) + ":";
    text += names[row.variant];
  }
  return text;
}

void SizeTable::set_from(std::size_t size, std::size_t variant) {
  std::erase_if(rows_, [&](const Row& row) { return row.from >= size; });
  if (rows_.empty() || rows_.back().variant != variant) rows_.push_back({size, variant});
}

std::size_t parse_piece(const std::string& text, std::string_view key) try {
  return parse_count(text, key, 1, gib);
} catch (const InputError& error) {
  throw std::invalid_argument(error.what());
}

std::size_t winner_of(std::span<const double> times) {
  constexpr double clear_win = 0.9;
  const auto best = std::ranges::min_element(times);
  return *best < clear_win * times[0] ? best - times.begin() : 0;
}

void Tuner::check_given(std::span<const std::string> keys) const {
  // A subset has its parent's, which were checked.
  if (!device_.choices().empty()) return;
  std::string all;
  for (const auto& [key, value] : options_.choices) all += fmt::format("{}={}\n", key, value);
  if (!ranks_.agree(ranks_.broadcast(all, 0) == all))
    throw Refusal("the ranks fixed different choices; give all the same");
  for (const auto& [key, value] : options_.choices) {
    if (key.starts_with("moe.") || std::ranges::count(keys, key) > 0) continue;
    throw std::invalid_argument(
        fmt::format("'{}' is not known; choose from {}, or a name that starts with moe.",
                    excerpt(key), join(keys, ", ")));
  }
}

std::optional<std::string> Tuner::known(const std::string& key) const {
  for (const auto* choices : {&options_.choices, &device_.choices()}) {
    if (choices->contains(key)) return choices->at(key);
  }
  return std::nullopt;
}

bool Tuner::has_time(double seconds) const {
  return ranks_.agree(!options_.cores_shared.value_or(false) && now_seconds() - start_ < seconds);
}

std::vector<double> Tuner::compare(std::span<const std::size_t> variants, std::size_t rounds,
                                   const std::function<double(std::size_t)>& seconds_of) const {
  std::vector<double> times(variants.size() * rounds);
  for (std::size_t round = 0; round < rounds; ++round) {
    for (std::size_t i = 0; i < variants.size(); ++i)
      times[i * rounds + round] = seconds_of(variants[i]);
  }
  ranks_.max(times);
  std::vector<double> medians(variants.size());
  for (std::size_t i = 0; i < variants.size(); ++i)
    medians[i] = Distribution(std::span(times).subspan(i * rounds, rounds)).median();
  return medians;
}

std::size_t Tuner::fastest_piece(std::span<const std::size_t> sizes,
                                 const std::function<double(std::size_t)>& seconds_of) const {
  constexpr double budget_seconds = 0.05;
  if (sizes.size() == 1 || !has_time(INFINITY)) return sizes[0];
  const auto together = [&](std::size_t size) {
    ranks_.barrier();
    return seconds_of(size);
  };
  // There is time for too few rounds for a median, and noise only ever adds.
  std::vector<double> least(sizes.size(), INFINITY);
  least[0] = compare(sizes.first(1), 1, together)[0];
  const double round_seconds = least[0] * static_cast<double>(sizes.size());
  const auto rounds = static_cast<int>(std::min(budget_seconds / round_seconds, 5.0));
  for (int round = 0; round < rounds; ++round) {
    std::ranges::transform(least, compare(sizes, 1, together), least.begin(), std::ranges::min);
  }
  return sizes[winner_of(least)];
}

}  // namespace moebench
