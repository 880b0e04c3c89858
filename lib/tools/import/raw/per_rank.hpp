#pragma once

#include "tools/import/raw/table.hpp"

namespace moebench {

/// A layout in which each rank of a job writes a file. They may lie in several folders, so a folder
/// joins the first set in which none of its ranks has its cases already.
template <class Key, class Value>
class PerRankLayout : public RawLayout {
 public:
  void read(RawTable& table, Imported& /*imported*/) override {
    Set own = read_rows(table);
    if (own.empty()) throw InputError("{} has no rows; check that its rank finished", table.name());
    const std::filesystem::path file = table.name();
    if (folders_.empty() || folders_.back().first.parent_path() != file.parent_path() ||
        !merge(folders_.back().second, own)) {
      folders_.emplace_back(file, std::move(own));
    }
  }

  void finish(Imported& imported) override {
    std::vector<Set> sets;
    for (auto& [file, own] : folders_) {
      std::size_t index = 0;
      while (index < sets.size() && !merge(sets[index], own)) ++index;
      if (index == sets.size()) sets.push_back(std::move(own));
      if (index == 0) continue;
      imported.warn(
          "{} repeats cases of earlier files, so it and those beside it are under the back end {}",
          file.string(), imported_backend(index));
    }
    for (std::size_t i = 0; i < sets.size(); ++i) add_cases(sets[i], imported_backend(i), imported);
  }

 protected:
  /// By case and rank.
  using Set = std::map<Key, std::map<int, Value>>;

  virtual Set read_rows(RawTable& table) const = 0;
  virtual void add_cases(const Set& set, const std::string& backend, Imported& imported) const = 0;

 private:
  /// False, and nothing moves, if both have a case of the same rank.
  static bool merge(Set& all, Set& more) {
    for (const auto& [key, ranks] : more) {
      const auto found = all.find(key);
      for (const auto& rank : ranks) {
        if (found != all.end() && found->second.contains(rank.first)) return false;
      }
    }
    for (auto& [key, ranks] : more) all[key].merge(ranks);
    return true;
  }

  /// Each with its first file.
  std::vector<std::pair<std::filesystem::path, Set>> folders_;
};

}  // namespace moebench
