#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace moebench {

inline constexpr std::size_t kib = 1024;
inline constexpr std::size_t mib = kib * kib;
inline constexpr std::size_t gib = kib * mib;

/// The whole text as a number, or nothing. Independent of the locale.
std::optional<std::int64_t> to_integer(std::string_view text);
std::optional<double> to_finite(std::string_view text);

// In these, `what` names the option in the InputError that bad text raises.

/// A whole number from `least` to `most`, with an optional K, M or G (powers of 1024).
std::uint64_t parse_count(std::string_view text, std::string_view what, std::uint64_t least,
                          std::uint64_t most);
/// Counts separated by commas, where "8:64M" doubles from 8 to 64M. Repeats are dropped.
std::vector<std::uint64_t> parse_counts(std::string_view text, std::string_view what,
                                        std::uint64_t least, std::uint64_t most);
/// A positive time: "0.25", "250ms", "2s", "5m" or "1h".
double parse_seconds(std::string_view text, std::string_view what);
/// "200GB/s" or "400Gb/s" as bytes a second. The unit is required, since B and b differ eightfold.
double parse_rate(std::string_view text, std::string_view what);

/// "512 B", "1.5 MiB".
std::string format_bytes(std::size_t bytes);
/// "0.25 us", "12.3 ms", "4.56 s".
std::string format_us(double microseconds);

}  // namespace moebench
