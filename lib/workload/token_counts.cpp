#include "workload/token_counts.hpp"

#include <algorithm>
#include <cmath>
#include <set>

#include "base/error.hpp"
#include "base/strings.hpp"
#include "base/units.hpp"
#include "workload/router.hpp"

namespace moebench {

std::vector<int> parse_empty_ranks(std::span<const std::string> items, std::size_t ranks) {
  std::set<int> empty;
  for (const std::string& item : items) {
    const std::vector<std::string> ends = split(item, '-');
    const std::int64_t first = to_integer(ends.front()).value_or(-1);
    const std::int64_t last = to_integer(ends.back()).value_or(-1);
    if (ends.size() > 2 || first < 0 || last < first || std::cmp_greater_equal(last, ranks)) {
      throw InputError("--empty-ranks: '{}' is not a rank from 0 to {} or a range of them, as 2-3",
                       excerpt(item), ranks - 1);
    }
    for (std::int64_t rank = first; rank <= last; ++rank) empty.insert(static_cast<int>(rank));
  }
  if (empty.size() == ranks) {
    throw InputError("--empty-ranks leaves no rank with tokens; name fewer ranks");
  }
  return {empty.begin(), empty.end()};
}

std::vector<std::size_t> token_counts(std::size_t tokens, std::size_t ranks, double uneven_percent,
                                      std::span<const int> empty_ranks, std::uint64_t seed) {
  std::vector<std::size_t> order;
  for (std::size_t rank = 0; rank < ranks; ++rank) {
    if (!std::binary_search(empty_ranks.begin(), empty_ranks.end(), static_cast<int>(rank))) {
      order.push_back(rank);
    }
  }
  Random random(seed);
  shuffle_front(order, order.size(), random);
  const double step = static_cast<double>(tokens) * uneven_percent / 100 /
                      static_cast<double>(std::max<std::size_t>(order.size() - 1, 1));
  std::vector<std::size_t> counts(ranks);
  for (std::size_t i = 0; i < order.size(); ++i) {
    counts[order[i]] = tokens - std::llround(step * static_cast<double>(i));
  }
  return counts;
}

}  // namespace moebench
