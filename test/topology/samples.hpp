#pragma once

#include <string>

#include "base/files.hpp"
#include "base/units.hpp"
#include "support/fixtures.hpp"
#include "text/text_file.hpp"
#include "topology/machine.hpp"

namespace moebench::test {

/// A file of test/topology/data.
inline std::string sample_path(const std::string& name) {
  return source_path("test/topology/data/" + name);
}
inline std::string sample_text(const std::string& name) {
  return read_text(sample_path(name), mib);
}

/// A file of the optional data's topology folder.
inline std::string real_text(const std::string& name) {
  return read_text(data_path("topology/" + name), mib);
}
inline Machine real_machine(const std::string& name) {
  return parse_machine(real_text("hwloc/" + name + ".xml"), name);
}

/// `text` with the first `from` changed.
inline std::string replaced(std::string text, std::string_view from, std::string_view to) {
  return text.replace(text.find(from), from.size(), to);
}

}  // namespace moebench::test
