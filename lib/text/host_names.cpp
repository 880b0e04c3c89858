#include "text/host_names.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <map>

#include "base/strings.hpp"

namespace moebench {

std::string format_hosts(const std::set<std::string>& hosts) {
  // By name and number of digits, so that leading zeros are kept.
  std::map<std::pair<std::string, std::size_t>, std::vector<int>> families;
  for (const std::string& host : hosts) {
    constexpr std::size_t most_digits = 9;
    const std::size_t digits =
        std::min(host.size() - (host.find_last_not_of("0123456789") + 1), most_digits);
    const std::size_t stem = host.size() - digits;
    families[{host.substr(0, stem), digits}].push_back(digits > 0 ? std::stoi(host.substr(stem))
                                                                  : 0);
  }
  std::vector<std::string> names;
  for (const auto& [family, numbers] : families) {
    const auto& [stem, digits] = family;
    std::vector<std::string> ranges = split(format_ranges(numbers), ',');
    for (std::string& range : ranges) {
      std::vector<std::string> ends = split(range, '-');
      for (std::string& end : ends) end = digits == 0 ? "" : fmt::format("{:0>{}}", end, digits);
      range = join(ends, "-");
    }
    names.push_back(numbers.size() == 1 ? stem + ranges[0] : stem + '[' + join(ranges, ",") + ']');
  }
  return join(names, ", ");
}

}  // namespace moebench
