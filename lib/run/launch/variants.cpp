#include "run/launch/variants.hpp"

#include <algorithm>
#include <numeric>
#include <set>

#include "base/cast.hpp"
#include "base/mpi/handles.hpp"

namespace moebench {
namespace {

constexpr std::size_t most_named = 4;

/// Neither arguments nor variables can hold a null.
std::string pack(const Texts& settings) {
  std::string packed;
  for (const auto& [name, value] : settings)
    packed.append(name).append(1, '\0').append(value).append(1, '\0');
  return packed;
}

Texts unpack(std::string_view packed) {
  const std::vector<std::string> pieces = split(packed, '\0');
  Texts settings;
  for (std::size_t i = 0; i + 1 < pieces.size(); i += 2) settings[pieces[i]] = pieces[i + 1];
  return settings;
}

std::string first_few(std::vector<std::string> items, std::size_t most, std::string_view comma) {
  const std::size_t all = items.size();
  items.resize(std::min(all, most));
  return join(items, comma) + (all > most ? fmt::format(" and {} more", all - most) : "");
}

}  // namespace

std::vector<Variant> gather_variants(MPI_Comm comm, const Texts& mine) {
  int rank = 0;
  int size = 0;
  MPI_Comm_rank(comm, &rank);
  MPI_Comm_size(comm, &size);
  const std::string packed = pack(mine);
  const std::uint64_t hash = std::hash<std::string>()(packed);
  std::vector<std::uint64_t> hashes(size);
  check_mpi(MPI_Allgather(&hash, 1, MPI_UINT64_T, hashes.data(), 1, MPI_UINT64_T, comm),
            "MPI_Allgather");

  const bool first = std::find(hashes.begin(), hashes.end(), hash) - hashes.begin() == rank;
  const int length = first ? narrow<int>(packed.size()) : 0;
  std::vector<int> lengths(size);
  check_mpi(MPI_Gather(&length, 1, MPI_INT, lengths.data(), 1, MPI_INT, 0, comm), "MPI_Gather");
  std::vector<int> starts(size + 1);
  std::partial_sum(lengths.begin(), lengths.end(), starts.begin() + 1);
  std::string all(starts.back(), '\0');
  check_mpi(MPI_Gatherv(packed.data(), length, MPI_CHAR, all.data(), lengths.data(), starts.data(),
                        MPI_CHAR, 0, comm),
            "MPI_Gatherv");

  std::vector<Variant> variants;
  std::map<std::uint64_t, std::size_t> indices;
  for (int one = 0; rank == 0 && one < size; ++one) {
    const auto [entry, added] = indices.emplace(hashes[one], variants.size());
    if (added) variants.push_back({unpack(all.substr(starts[one], lengths[one]))});
    variants[entry->second].ranks.push_back(one);
  }
  return variants;
}

std::vector<Disagreement> disagreements(std::span<const Variant> variants) {
  std::set<std::string> names;
  for (const Variant& variant : variants) {
    for (const auto& [name, value] : variant.settings) names.insert(name);
  }
  std::vector<Disagreement> all;
  for (const std::string& name : names) {
    std::map<std::optional<std::string>, std::vector<int>> holders;
    for (const Variant& variant : variants) {
      const auto found = variant.settings.find(name);
      std::vector<int>& ranks =
          holders[found == variant.settings.end() ? std::nullopt : std::optional(found->second)];
      ranks.insert(ranks.end(), variant.ranks.begin(), variant.ranks.end());
    }
    if (holders.size() < 2) continue;
    Disagreement one{name};
    for (auto& [value, ranks] : holders) {
      std::sort(ranks.begin(), ranks.end());
      one.sides.push_back({value, std::move(ranks)});
    }
    std::sort(one.sides.begin(), one.sides.end(), [](const auto& a, const auto& b) {
      return std::pair(b.ranks.size(), a.ranks[0]) < std::pair(a.ranks.size(), b.ranks[0]);
    });
    all.push_back(std::move(one));
  }
  return all;
}

std::string name_ranks(std::span<const int> sorted) {
  constexpr std::size_t most_ranges = 8;
  std::vector<std::string> ranges = split(format_ranges(sorted), ',');
  const bool cut = ranges.size() > most_ranges;
  ranges.resize(std::min(ranges.size(), most_ranges));
  return fmt::format("rank{} {}{}", sorted.size() == 1 ? "" : "s", join(ranges, ","),
                     cut ? fmt::format(",... ({} in all)", sorted.size()) : "");
}

std::string name_hosts(std::span<const int> ranks, std::span<const std::string> hosts) {
  std::set<std::string_view> seen;
  std::vector<std::string> names;
  for (const int rank : ranks) {
    if (seen.insert(hosts[rank]).second) names.push_back(hosts[rank]);
  }
  return first_few(std::move(names), most_named, ", ");
}

std::string describe(const Disagreement& disagreement, std::span<const std::string> hosts) {
  std::vector<std::string> sides;
  for (const auto& [value, ranks] : disagreement.sides) {
    std::string shown = "not set";
    // Not an excerpt: two paths often differ only at their ends.
    if (value) shown = value->empty() ? "set" : "'" + one_line(*value) + "'";
    sides.push_back(fmt::format("{} on {}{}", shown, name_ranks(ranks),
                                hosts.empty() ? "" : " (" + name_hosts(ranks, hosts) + ")"));
  }
  return fmt::format("{} is {} but {}", disagreement.name, sides[0],
                     first_few({sides.begin() + 1, sides.end()}, most_named, ", "));
}

}  // namespace moebench
