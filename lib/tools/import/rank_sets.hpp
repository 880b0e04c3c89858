#pragma once

#include <algorithm>
#include <filesystem>
#include <map>
#include <utility>
#include <vector>

#include "tools/import/harvest.hpp"
#include "tools/import/raw_table.hpp"

namespace moebench {

/// Gathers the files that the ranks of a job wrote. They may lie in several folders, so a folder
/// joins the first set in which none of its ranks has its cases already.
template <class Key, class Value>
class RankSets {
 public:
  /// By case and rank.
  using Set = std::map<Key, std::map<int, Value>>;

  void add(const std::filesystem::path& file, Set own) {
    if (!folders_.empty() && folders_.back().first.parent_path() == file.parent_path() &&
        !clash(folders_.back().second, own)) {
      merge(folders_.back().second, std::move(own));
    } else {
      folders_.emplace_back(file, std::move(own));
    }
  }

  /// The position of a set is that of its `imported_backend`.
  std::vector<Set> take(Harvest& harvest) {
    std::vector<Set> sets;
    for (auto& folder : std::exchange(folders_, {})) {
      const auto index = static_cast<std::size_t>(
          std::find_if(sets.begin(), sets.end(),
                       [&](const Set& set) { return !clash(set, folder.second); }) -
          sets.begin());
      if (index == sets.size()) sets.emplace_back();
      merge(sets[index], std::move(folder.second));
      if (index == 0) continue;
      harvest.warn(
          "{} repeats cases of earlier files, so it and those beside it are under the "
          "back end {}",
          folder.first.string(), imported_backend(index));
    }
    return sets;
  }

 private:
  static bool clash(const Set& all, const Set& more) {
    for (const auto& [key, ranks] : more) {
      const auto found = all.find(key);
      for (const auto& rank : ranks) {
        if (found != all.end() && found->second.contains(rank.first)) return true;
      }
    }
    return false;
  }

  static void merge(Set& all, Set more) {
    for (auto& [key, ranks] : more) all[key].merge(ranks);
  }

  /// Each with its first file.
  std::vector<std::pair<std::filesystem::path, Set>> folders_;
};

}  // namespace moebench
