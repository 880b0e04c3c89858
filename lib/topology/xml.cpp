#include "topology/xml.hpp"

#include <algorithm>
#include <pugixml.hpp>
#include <sstream>

#include "base/error.hpp"
#include "base/strings.hpp"

namespace moebench {
namespace {

constexpr int deepest = 256;
constexpr std::size_t most_elements = 1'000'000;
constexpr std::size_t npos = std::string_view::npos;

/// Turns ascending offsets into line numbers.
class Lines {
 public:
  explicit Lines(std::string_view text) : text_(text) {}
  std::size_t at(std::size_t offset) {
    for (; offset_ < std::min(offset, text_.size()); ++offset_) line_ += text_[offset_] == '\n';
    return line_;
  }

 private:
  std::string_view text_;
  std::size_t offset_ = 0;
  std::size_t line_ = 1;
};

/// The offset of the '>' that ends the tag or comment at `start`, or npos.
std::size_t end_of_markup(std::string_view text, std::size_t start) {
  for (const auto& [opening, closing] :
       {std::pair{"<!--", "-->"}, std::pair{"<![CDATA[", "]]>"}, std::pair{"<?", "?>"}}) {
    if (text.substr(start).starts_with(opening)) return text.find('>', text.find(closing, start));
  }
  for (std::size_t at = start; at < text.size(); ++at) {
    if (text[at] == '>') return at;
    if (text[at] == '"' || text[at] == '\'') at = text.find(text[at], at + 1);
    if (at == npos) break;
  }
  return npos;
}

/// Runs before the parser, whose tree for a file of tiny tags takes 20 times the file's size.
void check_outline(std::string_view text, std::string_view source_name, const XmlFormat& format) {
  int depth = 0;
  std::size_t elements = 0;
  for (std::size_t start = text.find('<'); start != npos;) {
    const std::size_t end = end_of_markup(text, start);
    if (end == npos) break;
    const std::string_view tag = text.substr(start + 1, end - start - 1);
    if (tag.starts_with('/')) {
      depth = std::max(depth - 1, 0);
    } else if (!tag.starts_with('!') && !tag.starts_with('?')) {
      const std::string_view name = tag.substr(0, tag.find_first_of(" \t\r\n/"));
      if (elements > 0 && depth == 0 && name == format.root) {
        throw InputError("{}:{}: a second document begins here; keep one node's in each file",
                         source_name, Lines(text).at(start));
      }
      if (++elements == 1 && name != format.root) {
        throw InputError("{} is not {}: its root is <{}>, not <{}>; {}", source_name, format.name,
                         excerpt(name), format.root, format.remedy);
      }
      if (depth == deepest) {
        throw InputError("{}:{}: elements are nested over {} deep; {}", source_name,
                         Lines(text).at(start), deepest, format.remedy);
      }
      if (elements > most_elements) {
        throw InputError("{} has over {} elements, too many for one node; {}", source_name,
                         most_elements, format.remedy);
      }
      if (!tag.ends_with('/')) ++depth;
    }
    start = text.find('<', end);
  }
  if (elements == 0) {
    throw InputError("{} is not {}: it {}; {}", source_name, format.name,
                     trim(text).empty() ? "is empty" : "has no complete XML tag", format.remedy);
  }
}

pugi::xml_parse_result load(pugi::xml_document& document, std::string_view text) {
  return document.load_buffer(text.data(), text.size(), pugi::parse_default, pugi::encoding_utf8);
}

XmlElement to_element(const pugi::xml_node& node, Lines& lines) {
  XmlElement element{.name = node.name(), .line = lines.at(node.offset_debug())};
  for (const pugi::xml_attribute& attribute : node.attributes()) {
    element.attributes.emplace_back(attribute.name(), trim(attribute.value()));
  }
  for (const pugi::xml_node& child : node.children()) {
    if (child.type() == pugi::node_element) element.children.push_back(to_element(child, lines));
  }
  return element;
}

}  // namespace

std::string_view XmlElement::attribute(std::string_view key) const {
  for (const auto& [attribute_name, value] : attributes) {
    if (attribute_name == key) return value;
  }
  return {};
}

XmlElement parse_xml(std::string_view text, std::string_view source_name, const XmlFormat& format) {
  check_outline(text, source_name, format);
  pugi::xml_document document;
  Lines lines(text);
  if (const pugi::xml_parse_result result = load(document, text); !result) {
    const bool closed = text.rfind(fmt::format("</{}>", format.root)) != npos;
    throw InputError("{}:{}: the XML is {} ({}); {}", source_name, lines.at(result.offset),
                     closed ? "broken" : "truncated", lower(result.description()), format.remedy);
  }
  return to_element(document.document_element(), lines);
}

std::string plain_xml(std::string_view text) {
  pugi::xml_document document;
  load(document, text);
  std::ostringstream plain;
  document.document_element().print(plain, "", pugi::format_raw);
  return plain.str();
}

}  // namespace moebench
