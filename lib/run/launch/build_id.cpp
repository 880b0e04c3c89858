#include "run/launch/build_id.hpp"

#include <fmt/core.h>
#include <link.h>

#include <cstring>
#include <span>
#include <string_view>

namespace moebench {
namespace {

std::string id_among(std::string_view notes, std::size_t alignment) {
  constexpr std::size_t shown_bytes = 8;
  const auto aligned = [&](std::size_t at) { return (at + alignment - 1) / alignment * alignment; };
  ElfW(Nhdr) note{};
  for (std::size_t at = 0; at + sizeof note <= notes.size();) {
    std::memcpy(&note, &notes[at], sizeof note);
    const std::size_t content = aligned(at + sizeof note + note.n_namesz);
    if (note.n_type == NT_GNU_BUILD_ID && notes.substr(at + sizeof note).starts_with("GNU")) {
      std::string id;
      for (const char byte : notes.substr(content, note.n_descsz).substr(0, shown_bytes))
        id += fmt::format("{:02x}", static_cast<unsigned char>(byte));
      return id;
    }
    at = aligned(content + note.n_descsz);
  }
  return "";
}

std::string id_of(const dl_phdr_info& program) {
  const std::span segments(program.dlpi_phdr, program.dlpi_phnum);
  const auto bytes = [&](const ElfW(Phdr) & segment) {
    // NOLINTNEXTLINE(performance-no-int-to-ptr): the loader gives addresses as integers.
    return std::string_view(reinterpret_cast<const char*>(program.dlpi_addr + segment.p_vaddr),
                            segment.p_filesz);
  };
  for (const auto& segment : segments) {
    if (segment.p_type != PT_NOTE) continue;
    std::string id = id_among(bytes(segment), segment.p_align == 8 ? 8 : 4);
    if (!id.empty()) return id;
  }
  std::size_t hash = 0;
  for (const auto& segment : segments) {
    if (segment.p_type == PT_LOAD && (segment.p_flags & PF_X) != 0)
      hash ^= std::hash<std::string_view>()(bytes(segment));
  }
  return fmt::format("{:016x}", hash);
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
