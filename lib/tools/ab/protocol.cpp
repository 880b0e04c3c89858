#include "tools/ab/protocol.hpp"

#include <algorithm>
#include <cstdlib>
#include <cstring>

#include "base/clock.hpp"
#include "base/error.hpp"
#include "base/random.hpp"
#include "base/strings.hpp"
#include "base/units.hpp"
#include "text/line_reader.hpp"

namespace moebench {

double warm_ms_from_environment() {
  const char* text = std::getenv(warm_variable);
  if (text == nullptr || trim(text).empty()) return 0;
  const double ms = to_finite(trim(text)).value_or(-1);
  if (ms < 0) {
    throw InputError("{}: '{}' is not a number of milliseconds; set one such as 2000, or unset it",
                     warm_variable, excerpt(text));
  }
  return ms;
}

std::string serve_kernel(std::string_view name, const ServedKernel& kernel, double warm_ms) {
  constexpr int timed_calls = 5;
  const std::uint64_t checksum = kernel.checksum();
  const double start = now_seconds();
  while (!kernel.agree(1e3 * (now_seconds() - start) >= warm_ms)) kernel.timed_call();
  double best = kernel.timed_call();
  for (int call = 1; call < timed_calls; ++call) best = std::min(best, kernel.timed_call());
  return fmt::format("| {} {:.{}f} {}\n", name, best, best < 0.001 ? 9 : 6, checksum);
}

double time_ms(const std::function<void()>& work) { return 1e3 * seconds_for(work); }

std::uint64_t checksum_of(std::span<const std::byte> bytes, std::uint64_t before) {
  std::uint64_t sum = seed_from(before, bytes.size());
  for (std::size_t at = 0; at < bytes.size(); at += sizeof sum) {
    std::uint64_t word = 0;
    std::memcpy(&word, bytes.data() + at, std::min(sizeof word, bytes.size() - at));
    sum = scramble((sum + golden_step) ^ word);
  }
  return sum;
}

std::optional<KernelLine> parse_kernel_line(std::string_view line) {
  if (line.find('|') == std::string_view::npos) return std::nullopt;
  const std::string plain = without_colour(line);
  std::string_view rest = trim(plain);
  if (rest.ends_with('|')) rest.remove_suffix(1);
  const std::size_t bar = rest.rfind('|');
  if (bar == std::string_view::npos) return std::nullopt;
  std::vector<std::string> fields = split(one_line(rest.substr(bar + 1)), ' ');
  std::erase(fields, "");
  if (fields.size() < 3 || fields.back().find_first_not_of("0123456789") != std::string::npos)
    return std::nullopt;
  const double ms = to_finite(fields[fields.size() - 2]).value_or(-1);
  if (ms < 0) return std::nullopt;
  return KernelLine{join(std::span(fields).first(fields.size() - 2), " "), ms, fields.back()};
}

}  // namespace moebench
