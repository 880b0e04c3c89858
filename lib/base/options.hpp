#pragma once

#include <cstdint>
#include <functional>
#include <map>
#include <span>
#include <string>
#include <string_view>
#include <vector>

namespace moebench {

/// One command-line option, described apart from the parser so that any layer can declare one.
struct Option {
  std::string name;        ///< "--tokens"; without dashes it takes the positional arguments.
  std::string value_name;  ///< "LIST"; empty for a flag.
  std::string help;
  std::string fallback;  ///< The value when the option is not given.
};

/// The values given for a command's options. The typed readers throw InputError naming the option.
class Arguments {
 public:
  explicit Arguments(std::span<const Option> options);

  /// Records one occurrence of an option.
  Arguments& add(std::string_view name, std::string value = {});
  /// Makes this its only occurrence.
  Arguments& replace(std::string_view name, std::string value);

  bool given(std::string_view name) const { return !values(name).empty(); }
  /// Every occurrence, as typed.
  const std::vector<std::string>& values(std::string_view name) const;
  /// The last occurrence, or the fallback.
  const std::string& text(std::string_view name) const;
  /// The comma-separated items of every occurrence, or of the fallback, without repeats.
  std::vector<std::string> list(std::string_view name) const;
  std::uint64_t count(std::string_view name, std::uint64_t least, std::uint64_t most) const;
  std::vector<std::uint64_t> counts(std::string_view name, std::uint64_t least,
                                    std::uint64_t most) const;

 private:
  struct Entry {
    std::string fallback;
    std::vector<std::string> values;
  };
  const Entry& entry(std::string_view name) const;

  std::map<std::string, Entry, std::less<>> entries_;
};

}  // namespace moebench
