#include "run/launch/build_id.hpp"

#include <fmt/core.h>
#include <link.h>

#include <cstdint>
#include <span>
#include <string_view>

namespace moebench {
namespace {

std::uint64_t id_of(const dl_phdr_info& object) {
  // The note's type and owner stand right before the id, which has 8 bytes or more.
  constexpr ElfW(Word) type = NT_GNU_BUILD_ID;
  const std::string label =
      std::string(reinterpret_cast<const char*>(&type), sizeof type) + "GNU" + '\0';
  std::uint64_t id = 0;
  for (const auto& segment : std::span(object.dlpi_phdr, object.dlpi_phnum)) {
    if (segment.p_type != PT_NOTE || id != 0) continue;
    // NOLINTNEXTLINE(performance-no-int-to-ptr): the loader gives addresses as integers.
    const std::string_view notes(reinterpret_cast<const char*>(object.dlpi_addr + segment.p_vaddr),
                                 segment.p_filesz);
    const std::size_t at = notes.find(label);
    if (at != std::string_view::npos)
      notes.copy(reinterpret_cast<char*>(&id), sizeof id, at + label.size());
  }
  return id;
}

}  // namespace

std::string build_id() {
  std::uint64_t id = 0;
  dl_iterate_phdr(
      [](dl_phdr_info* object, std::size_t /*size*/, void* result) {
        // The program itself has no name.
        const std::string_view name = object->dlpi_name;
        if (name.empty() || name.find("libmoebench_comm") != std::string_view::npos)
          *static_cast<std::uint64_t*>(result) ^= id_of(*object);
        return 0;
      },
      &id);
  return fmt::format("{:016x}", id);
}

}  // namespace moebench
