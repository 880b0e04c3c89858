#include "series/primitives/date_order.hpp"

#include <algorithm>
#include <cctype>
#include <cmath>
#include <vector>

#include "base/strings.hpp"
#include "base/units.hpp"
#include "text/local_number.hpp"

namespace moebench {
namespace {

/// The positions of the year, the month and the day among a date's numbers.
using DateLayout = std::array<std::size_t, 3>;
constexpr std::array<DateLayout, 3> date_layouts{{{0, 1, 2}, {2, 1, 0}, {2, 0, 1}}};

/// From 1, by an English or German name; 0 for another word.
std::size_t month_named(std::string_view word) {
  constexpr std::array<std::string_view, 12> names{"jan",     "feb",     "mar mär mrz", "apr",
                                                   "may mai", "jun",     "jul",         "aug",
                                                   "sep",     "oct okt", "nov",         "dec dez"};
  for (std::size_t month = 0; month < names.size(); ++month) {
    for (const std::string& name : split(names[month], ' ')) {
      if (word.starts_with(name)) return month + 1;
    }
  }
  return 0;
}

/// The numbers in a cell such as "Jan 4, 2024 9:30 PM" or "2024-01-04T21:30:00Z".
struct DateFields {
  std::vector<double> date;
  std::vector<double> time;
  std::optional<std::size_t> named_month;

  explicit DateFields(const std::string& text) {
    const auto is_digit = [](unsigned char c) { return std::isdigit(c) != 0; };
    const auto is_letter = [](unsigned char c) { return std::isalpha(c) != 0 || c > 127; };
    for (auto at = text.begin(); at != text.end();) {
      const auto end = std::max(
          at + 1, std::find_if_not(at, text.end(), is_digit(*at) ? +is_digit : +is_letter));
      const std::string_view word(at, end);
      const bool by_colon =
          (at != text.begin() && at[-1] == ':') || (end != text.end() && *end == ':');
      if (is_digit(*at)) add_number(word, by_colon);
      if (is_letter(*at)) add_word(word);
      at = end;
    }
  }

  void add_number(std::string_view digits, bool by_colon) {
    const double number = to_finite(digits).value_or(0);
    if (by_colon || date.size() >= 3) {
      time.push_back(number);
    } else if (digits.size() == 8 && date.empty()) {
      date = {std::floor(number / 1e4), std::fmod(std::floor(number / 100), 100),
              std::fmod(number, 100)};
    } else if (time.empty() || !date.empty()) {
      date.push_back(number);
    }
  }

  void add_word(std::string_view word) {
    if ((word == "am" || word == "pm") && !time.empty()) {
      time[0] = std::fmod(time[0], 12) + (word == "pm" ? 12 : 0);
    } else if (const std::size_t month = month_named(word); month > 0 && date.size() < 3) {
      named_month = date.size();
      date.push_back(static_cast<double>(month));
    }
  }

  /// Roughly in days, which keeps their order. Nothing if the layout cannot be the cell's.
  std::optional<double> days(const DateLayout& layout) const {
    double of_day = 0;
    for (std::size_t i = 0; i < std::min<std::size_t>(time.size(), 3); ++i)
      of_day += time[i] / 24 / std::pow(60, i);
    if (date.size() < 2)
      return date.empty() && !time.empty() ? std::optional(of_day) : std::nullopt;
    // "Jan 2024" and "2024-01" lack the day, and "Jan 4" the year.
    std::vector<double> fields = date;
    const std::size_t shift = date.size() == 2 && layout[2] == 0 ? 1 : 0;
    if (date.size() == 2) fields.insert(shift == 1 ? fields.begin() : fields.end(), 1);
    const double year = fields[layout[0]];
    const double month = fields[layout[1]];
    const double day = fields[layout[2]];
    if (month < 1 || month > 12 || day < 1 || day > 31 ||
        (named_month && *named_month + shift != layout[1]))
      return std::nullopt;
    const double century = year < 69 ? 2000 : year < 100 ? 1900 : 0;
    return (((century + year) * 12 + month) * 31) + day + of_day;
  }
};

}  // namespace

DateOrder::DateOrder(std::string_view key)
    : named_as_time_(std::ranges::any_of(
          std::array{"date", "datum", "time", "zeit", "year", "jahr", "epoch", "unix"},
          [&](const char* word) { return key.find(word) != std::string_view::npos; })) {}

void DateOrder::Reading::add(std::optional<double> days) {
  possible &= days.has_value();
  if (days && last) {
    travelled += std::abs(*days - *last);
    rises += *days > *last ? 1 : 0;
    falls += *days < *last ? 1 : 0;
  }
  last = days;
}

void DateOrder::add(std::string_view cell) {
  if (cell.empty() || std::ranges::none_of(readings_, &Reading::possible)) return;
  const LocalNumber number(cell);
  const bool compact_date = cell.size() == 8 && to_integer(cell) && cell >= "19" && cell < "21";
  if ((number.with_point || number.with_comma) && !compact_date) {
    plain_numbers_ = true;
    for (Reading& reading : readings_)
      reading.add(named_as_time_ ? number.with_point : std::nullopt);
    return;
  }
  const DateFields fields(lower(cell));
  for (std::size_t i = 0; i < readings_.size(); ++i) readings_[i].add(fields.days(date_layouts[i]));
}

const DateOrder::Reading* DateOrder::likeliest() const {
  const Reading* best = nullptr;
  for (const Reading& reading : readings_) {
    if (!reading.possible || reading.travelled == 0) continue;
    if (best == nullptr || reading.travelled < best->travelled) best = &reading;
  }
  return best;
}

bool DateOrder::descends() const {
  const Reading* reading = likeliest();
  // Dates start again with each ticker, but numbers that rise and fall are rather durations.
  return reading != nullptr && reading->falls > reading->rises &&
         (!plain_numbers_ || reading->rises == 0);
}

}  // namespace moebench
