#include "topology/xml.hpp"

#include <algorithm>

namespace moebench {
namespace {

constexpr int deepest_xml = 256;
constexpr std::size_t most_tags = 2'000'000;

}  // namespace

XmlDocument::XmlDocument(std::string_view text, std::string_view source_name,
                         const XmlFormat& format)
    : text_(text), source_name_(source_name), format_(format) {
  const auto refuse = [&](const std::string& cause) {
    throw InputError("{} is not {}: {}; {}", source_name, format.name, cause, format.remedy);
  };
  // The tree of a file of tiny tags takes 20 times the file's size.
  if (std::cmp_greater(std::ranges::count(text, '<'), most_tags))
    refuse(fmt::format("it has over {} tags, too many for one node", most_tags));
  // What comes before a fault is kept, and may show a plainer cause than the fault.
  const pugi::xml_parse_result result =
      document_.load_buffer(text.data(), text.size(), pugi::parse_default, pugi::encoding_utf8);
  if (!root() || text.find('>', root().offset_debug()) == std::string_view::npos)
    refuse(trim(text).empty() ? "it is empty" : "it has no complete XML tag");
  if (root().name() != format.root)
    refuse(fmt::format("its root is <{}>, not <{}>", excerpt(root().name()), format.root));
  if (const pugi::xml_node second = root().next_sibling(root().name())) {
    throw InputError("{}:{}: a second document begins here; keep one node's in each file",
                     source_name, line_at(second.offset_debug()));
  }
  check_depth(document_, 0);
  if (result) return;
  const bool closed = text.rfind(fmt::format("</{}>", format.root)) != std::string_view::npos;
  throw InputError("{}:{}: the XML is {} ({}); {}", source_name, line_at(result.offset),
                   closed ? "broken" : "truncated", lower(result.description()), format.remedy);
}

std::string XmlDocument::place(pugi::xml_node element) const {
  return fmt::format("{}:{}", source_name_, line_at(element.offset_debug()));
}

InputError XmlDocument::error(pugi::xml_node element, std::string_view cause) const {
  return InputError("{}: {}; {}", place(element), cause, format_.remedy);
}

std::size_t XmlDocument::line_at(std::size_t offset) const {
  return 1 + std::ranges::count(text_.substr(0, offset), '\n');
}

void XmlDocument::check_depth(pugi::xml_node node, int depth) const {
  if (depth > deepest_xml && node.type() == pugi::node_element)
    throw error(node, fmt::format("elements are nested over {} deep", deepest_xml));
  for (const pugi::xml_node child : node) check_depth(child, depth + 1);
}

}  // namespace moebench
