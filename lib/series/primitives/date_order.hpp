#pragma once

#include <array>
#include <cstddef>
#include <optional>
#include <string_view>

namespace moebench {

/// Follows a column down its rows, to tell whether it holds dates or times that descend.
class DateOrder {
 public:
  /// Plain numbers, such as years and epochs, count only under a `key` that speaks of time.
  explicit DateOrder(std::string_view key);

  void add(std::string_view cell);
  /// Whether the cells are dates or times, and not all the same.
  bool moves() const { return likeliest() != nullptr; }
  bool descends() const;

 private:
  /// The column as read with one order of year, month and day.
  struct Reading {
    bool possible = true;
    std::optional<double> last;
    double travelled = 0;
    std::size_t rises = 0;
    std::size_t falls = 0;

    void add(std::optional<double> days);
  };

  /// 01/02/24 can be read three ways. The right one has the rows closest together.
  const Reading* likeliest() const;

  bool named_as_time_;
  bool plain_numbers_ = false;
  std::array<Reading, 3> readings_;
};

}  // namespace moebench
