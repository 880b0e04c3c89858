#include "signature.hpp"

#include "base/error.hpp"

namespace moebench::metal {

std::vector<Attribute> signature_of(std::string_view kernel, std::string_view source) {
  std::size_t place = source.find(fmt::format("kernel void {}(", kernel));
  if (place == std::string_view::npos) throw RunError("the Metal library has no kernel {}", kernel);
  const std::string_view head = source.substr(0, source.find('{', place));
  std::vector<Attribute> attributes;
  while ((place = head.find("[[", place)) != std::string_view::npos) {
    place += 2;
    const std::size_t end = head.find_first_of("(]", place);
    Attribute attribute{std::string(head.substr(place, end - place))};
    if (head.at(end) == '(') {
      attribute.index_place = end + 1;
      attribute.index = std::stoi(std::string(head.substr(end + 1)));
    }
    attributes.push_back(attribute);
  }
  return attributes;
}

}  // namespace moebench::metal
