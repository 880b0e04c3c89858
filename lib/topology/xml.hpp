#pragma once

#include <pugixml.hpp>
#include <string_view>

#include "base/error.hpp"
#include "base/strings.hpp"

namespace moebench {

/// What a document must be, and for messages, how to come by one.
struct XmlFormat {
  std::string_view name;
  std::string_view root;
  std::string_view remedy;
};

/// A parsed text, which must outlive it.
class XmlDocument {
 public:
  /// Throws InputError for text that is broken, of another format, or nested over 256 deep, so that
  /// callers may recurse.
  XmlDocument(std::string_view text, std::string_view source_name, const XmlFormat& format);

  pugi::xml_node root() const { return document_.document_element(); }
  /// "topo.xml:7".
  std::string place(pugi::xml_node element) const;
  /// Names the file, the element's line, the cause and the format's remedy.
  InputError error(pugi::xml_node element, std::string_view cause) const;

 private:
  std::size_t line_at(std::size_t offset) const;
  void check_depth(pugi::xml_node node, int depth) const;

  std::string_view text_;
  std::string_view source_name_;
  XmlFormat format_;
  pugi::xml_document document_;
};

/// Trimmed; empty if it is absent.
inline std::string_view attribute(pugi::xml_node element, const char* key) {
  return trim(element.attribute(key).value());
}

}  // namespace moebench
