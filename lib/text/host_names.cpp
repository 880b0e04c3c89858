#include "text/host_names.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <iterator>
#include <map>

#include "base/error.hpp"
#include "base/strings.hpp"

namespace moebench {
namespace {

constexpr std::size_t most_host_digits = 9;
constexpr std::size_t most_listed_hosts = 200'000;
constexpr std::size_t longest_host_name = 255;

/// A name's stem, and the digits that end it.
std::pair<std::string, std::string> stem_and_number(const std::string& host) {
  const std::size_t digits =
      std::min(host.size() - (host.find_last_not_of("0123456789") + 1), most_host_digits);
  return {host.substr(0, host.size() - digits), host.substr(host.size() - digits)};
}

std::vector<std::string> host_families(const std::set<std::string>& hosts) {
  // By stem and by the width to which zeros fill the number, which is 0 for a name without one.
  std::map<std::pair<std::string, std::size_t>, std::set<int>> families;
  for (const std::string& host : hosts) {
    const auto [stem, number] = stem_and_number(host);
    if (number.starts_with('0')) families[{stem, number.size()}];
  }
  for (const std::string& host : hosts) {
    const auto [stem, number] = stem_and_number(host);
    const bool filled = number.empty() || families.contains({stem, number.size()});
    families[{stem, filled ? number.size() : 1}].insert(number.empty() ? 0 : std::stoi(number));
  }
  std::vector<std::string> names;
  for (const auto& [family, numbers] : families) {
    const auto& [stem, width] = family;
    std::vector<std::string> ranges =
        split(format_ranges(std::vector(numbers.begin(), numbers.end())), ',');
    for (std::string& range : ranges) {
      std::vector<std::string> ends = split(range, '-');
      for (std::string& end : ends) end = width == 0 ? "" : fmt::format("{:0>{}}", end, width);
      range = join(ends, "-");
    }
    names.push_back(numbers.size() == 1 ? stem + ranges[0] : stem + '[' + join(ranges, ",") + ']');
  }
  return names;
}

class HostListReader {
 public:
  explicit HostListReader(std::string_view list) : list_(list), rest_(list) {}

  std::vector<std::string> all() {
    std::vector<std::string> hosts;
    while (!rest_.empty()) {
      std::ranges::move(next_entry(), std::back_inserter(hosts));
      require_few(hosts.size());
    }
    return hosts;
  }

 private:
  [[noreturn]] void refuse(const std::string& why) const {
    throw InputError("the host list '{}' {}; write it as node[01-03,07],login", excerpt(list_),
                     why);
  }

  void require_few(std::size_t count) const {
    if (count > most_listed_hosts) refuse(fmt::format("has over {} names", most_listed_hosts));
  }

  /// Up to the next comma or space outside brackets.
  std::vector<std::string> next_entry() {
    std::vector<std::string> names{""};
    while (!rest_.empty()) {
      const std::size_t plain = std::min(rest_.find_first_of("[], \t\n"), rest_.size());
      if (names.back().size() + plain > longest_host_name) refuse("has too long a name");
      for (std::string& name : names) name += rest_.substr(0, plain);
      const char mark = plain < rest_.size() ? rest_[plain] : ',';
      rest_.remove_prefix(std::min(plain + 1, rest_.size()));
      if (mark == ']') refuse("has a ] without its [");
      if (mark != '[') break;
      const std::vector<std::string> numbers = next_numbers();
      require_few(names.size() * numbers.size());
      std::vector<std::string> longer;
      for (const std::string& name : names) {
        for (const std::string& number : numbers) longer.push_back(name + number);
      }
      names = std::move(longer);
    }
    std::erase(names, "");
    return names;
  }

  /// Up to the closing bracket.
  std::vector<std::string> next_numbers() {
    const std::size_t close = rest_.find(']');
    if (close == std::string_view::npos) refuse("has a [ without its ]");
    std::vector<std::string> numbers;
    for (const std::string& range : split(rest_.substr(0, close), ',')) {
      const std::size_t dash = range.find('-');
      const std::string_view low = trim(std::string_view(range).substr(0, dash));
      const int first = number_in(low);
      const int last = dash == std::string::npos ? first : number_in(trim(range.substr(dash + 1)));
      if (last < first) refuse(fmt::format("has the falling range {}", excerpt(range)));
      require_few(numbers.size() + (last - first) + 1);
      for (int number = first; number <= last; ++number)
        numbers.push_back(fmt::format("{:0{}}", number, low.size()));
    }
    rest_.remove_prefix(close + 1);
    return numbers;
  }

  int number_in(std::string_view text) const {
    if (text.empty() || text.size() > most_host_digits ||
        text.find_first_not_of("0123456789") != std::string_view::npos)
      refuse(fmt::format("has '{}' where a number belongs", excerpt(text)));
    return std::stoi(std::string(text));
  }

  std::string_view list_;
  std::string_view rest_;
};

}  // namespace

std::string format_hosts(const std::set<std::string>& hosts) {
  return join(host_families(hosts), ", ");
}

std::string slurm_host_list(std::vector<std::string> hosts) {
  return join(host_families({std::move_iterator(hosts.begin()), std::move_iterator(hosts.end())}),
              ",");
}

std::vector<std::string> expand_host_list(std::string_view list) {
  return HostListReader(list).all();
}

}  // namespace moebench
