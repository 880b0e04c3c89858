#pragma once

#include <algorithm>
#include <array>
#include <string>
#include <string_view>
#include <vector>

#include "base/error.hpp"
#include "base/strings.hpp"

namespace moebench {

/// One spelling of an enumerator. The first spelling in a table is printed; later ones are aliases.
template <class Enum>
struct Name {
  Enum value;
  std::string_view text;
};

template <class Enum, std::size_t N>
std::string name_in(const std::array<Name<Enum>, N>& names, Enum value) {
  for (const auto& name : names) {
    if (name.value == value) return std::string(name.text);
  }
  throw RunError("enumerator {} has no name", static_cast<int>(value));
}

template <class Enum, std::size_t N>
std::vector<Enum> values_in(const std::array<Name<Enum>, N>& names) {
  std::vector<Enum> values;
  for (const auto& name : names) {
    if (std::find(values.begin(), values.end(), name.value) == values.end()) {
      values.push_back(name.value);
    }
  }
  return values;
}

/// Ignores letter case. `what` names the option in the error, which lists the choices.
template <class Enum, std::size_t N>
Enum parse_name(const std::array<Name<Enum>, N>& names, std::string_view text,
                std::string_view what) {
  const std::string wanted = lower(trim(text));
  for (const auto& name : names) {
    if (name.text == wanted) return name.value;
  }
  std::vector<std::string> choices;
  for (const Enum value : values_in(names)) choices.push_back(name_in(names, value));
  throw InputError("{}: '{}' is not known; choose from {}", what, excerpt(text),
                   join(choices, ", "));
}

/// Each enumerator that `texts` name, once.
template <class Enum, std::size_t N>
std::vector<Enum> parse_names(const std::array<Name<Enum>, N>& names,
                              const std::vector<std::string>& texts, std::string_view what) {
  std::vector<Enum> values;
  for (const std::string& text : texts) {
    const Enum value = parse_name(names, text, what);
    if (std::find(values.begin(), values.end(), value) == values.end()) values.push_back(value);
  }
  return values;
}

}  // namespace moebench
