#pragma once

#include <functional>
#include <iterator>
#include <type_traits>
#include <vector>

#include "base/statistics.hpp"

// What std::ranges::to gives from C++23 on. Functions may be pointers to members.
namespace moebench {

template <class Range, class Function>
auto mapped(const Range& items, const Function& function) {
  std::vector<std::decay_t<decltype(std::invoke(function, *std::begin(items)))>> results;
  results.reserve(std::size(items));
  for (const auto& item : items) results.push_back(std::invoke(function, item));
  return results;
}

template <class Item, class Predicate>
std::vector<Item> filtered(std::vector<Item> items, const Predicate& wanted) {
  std::erase_if(items, std::not_fn(wanted));
  return items;
}

/// The addresses of the wanted items.
template <class Item, class Predicate>
std::vector<const Item*> pointers_to(const std::vector<Item>& items, const Predicate& wanted) {
  std::vector<const Item*> chosen;
  for (const Item& item : items) {
    if (std::invoke(wanted, item)) chosen.push_back(&item);
  }
  return chosen;
}

template <class Range, class Function>
Distribution distribution_of(const Range& items, const Function& function) {
  return Distribution(mapped(items, function));
}

}  // namespace moebench
