#pragma once

#include <limits>
#include <optional>
#include <string_view>

namespace moebench {

/// A finite number as a spreadsheet shows it where `decimal_mark` ('.' or ',') is the custom. The
/// other mark, a space or an apostrophe may separate groups of three digits.
std::optional<double> to_local_number(std::string_view text, char decimal_mark);

/// A cell read with each decimal mark.
struct LocalNumber {
  explicit LocalNumber(std::string_view cell);

  /// Like "1.002" and "1,002".
  bool ambiguous() const { return with_point && with_comma && with_point != with_comma; }

  std::string_view text;
  std::optional<double> with_point;
  std::optional<double> with_comma;
};

/// What some cells show about how their ambiguous neighbours are meant.
class MarkEvidence {
 public:
  void add(const LocalNumber& number);

  /// The mark that cells like "0.5" or "1.002,5" prove; zero if they prove none, or both.
  char decimal_mark() const;
  /// Whether the ambiguous cells fit the whole ones badly as decimals, like "1.002" beside "998".
  bool suggests_thousands() const;

 private:
  struct Range {
    double least = std::numeric_limits<double>::infinity();
    double most = 0;
    void add(double value);
  };

  bool points_ = false;
  bool commas_ = false;
  /// The sizes of the whole numbers but 0, and of the ambiguous ones read as decimals.
  Range whole_;
  Range ambiguous_;
  /// Whether an ambiguous cell ends in 0, which a writer who shortens 3.000 to 3 leaves out.
  bool trailing_zero_ = false;
};

}  // namespace moebench
