#pragma once

#include <string>
#include <string_view>
#include <vector>

namespace moebench::metal {

/// The [[name(index)]] of a kernel's parameter.
struct Attribute {
  std::string name;
  unsigned index = 0;
  /// Where the index is written in the source.
  std::size_t index_place = 0;
};

/// In the parameters' order. C++ drops attributes that it does not know, so they are read from the
/// text. Throws RunError if `source` has no such kernel.
std::vector<Attribute> signature_of(std::string_view kernel, std::string_view source);

}  // namespace moebench::metal
