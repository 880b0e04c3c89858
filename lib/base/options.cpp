#include "base/options.hpp"

#include <algorithm>

#include "base/error.hpp"
#include "base/strings.hpp"
#include "base/units.hpp"

namespace moebench {

Arguments::Arguments(std::span<const Option> options) {
  for (const Option& option : options) entries_[option.name].fallback = option.fallback;
}

const Arguments::Entry& Arguments::entry(std::string_view name) const {
  const auto found = entries_.find(name);
  if (found == entries_.end()) throw RunError("this command declares no option {}", name);
  return found->second;
}

Arguments& Arguments::add(std::string_view name, std::string value) {
  entry(name);
  entries_.find(name)->second.values.push_back(std::move(value));
  return *this;
}

Arguments& Arguments::replace(std::string_view name, std::string value) {
  entry(name);
  entries_.find(name)->second.values = {std::move(value)};
  return *this;
}

const std::vector<std::string>& Arguments::values(std::string_view name) const {
  return entry(name).values;
}

const std::string& Arguments::text(std::string_view name) const {
  return given(name) ? values(name).back() : entry(name).fallback;
}

std::vector<std::string> Arguments::list(std::string_view name) const {
  std::vector<std::string> items;
  if (!given(name) && text(name).empty()) return items;
  const std::string all = given(name) ? join(values(name), ",") : text(name);
  for (const std::string& piece : split(all, ',')) {
    const std::string_view item = trim(piece);
    if (item.empty()) {
      throw InputError("{}: '{}' has an empty item; put one value between commas", name,
                       excerpt(all));
    }
    if (std::find(items.begin(), items.end(), item) == items.end()) items.emplace_back(item);
  }
  return items;
}

std::uint64_t Arguments::count(std::string_view name, std::uint64_t least,
                               std::uint64_t most) const {
  return parse_count(text(name), name, least, most);
}

std::vector<std::uint64_t> Arguments::counts(std::string_view name, std::uint64_t least,
                                             std::uint64_t most) const {
  return parse_counts(join(list(name), ","), name, least, most);
}

}  // namespace moebench
