#include "run/launch/build_id.hpp"

#include <fmt/core.h>
#include <link.h>

#include <span>
#include <string_view>

namespace moebench {
namespace {

std::string id_of(const dl_phdr_info& program) {
  // The note's type and owner stand right before the id, which has 8 bytes or more.
  constexpr std::size_t shown_bytes = 8;
  constexpr ElfW(Word) type = NT_GNU_BUILD_ID;
  const std::string label =
      std::string(reinterpret_cast<const char*>(&type), sizeof type) + "GNU" + '\0';
  std::string id;
  for (const auto& segment : std::span(program.dlpi_phdr, program.dlpi_phnum)) {
    if (segment.p_type != PT_NOTE || !id.empty()) continue;
    // NOLINTNEXTLINE(performance-no-int-to-ptr): the loader gives addresses as integers.
    const std::string_view notes(reinterpret_cast<const char*>(program.dlpi_addr + segment.p_vaddr),
                                 segment.p_filesz);
    const std::size_t at = notes.find(label);
    if (at == std::string_view::npos) continue;
    for (const char byte : notes.substr(at + label.size(), shown_bytes))
      id += fmt::format("{:02x}", static_cast<unsigned char>(byte));
  }
  return id;
}

}  // namespace

std::string build_id() {
  std::string id;
  // The first object is the program.
  dl_iterate_phdr(
      [](dl_phdr_info* object, std::size_t /*size*/, void* result) {
        *static_cast<std::string*>(result) = id_of(*object);
        return 1;
      },
      &id);
  return id;
}

}  // namespace moebench
