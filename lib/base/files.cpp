#include "base/files.hpp"

#include <unistd.h>

#include <array>
#include <cerrno>
#include <cstdio>
#include <memory>
#include <system_error>

#include "base/error.hpp"
#include "base/partial.hpp"
#include "base/units.hpp"

namespace moebench {
namespace {

struct CloseFile {
  void operator()(std::FILE* file) const { std::fclose(file); }
};
using File = std::unique_ptr<std::FILE, CloseFile>;

}  // namespace

std::string system_reason() { return std::generic_category().message(errno); }

std::string read_bytes(const std::filesystem::path& path, std::size_t limit_bytes) {
  const File file(std::fopen(path.c_str(), "rb"));
  if (!file) throw InputError("cannot read {}: {}; check the path", path.string(), system_reason());
  const auto enforce_limit = [&](std::size_t size) {
    if (size <= limit_bytes) return;
    throw InputError("{} is larger than the limit of {}; check that it is the right file",
                     path.string(), format_bytes(limit_bytes));
  };
  std::string bytes;
  std::error_code no_size;
  if (const auto size = std::filesystem::file_size(path, no_size); !no_size) {
    enforce_limit(size);
    bytes.reserve(size);
  }
  std::array<char, 65536> chunk{};
  while (std::feof(file.get()) == 0) {
    const std::size_t got = std::fread(chunk.data(), 1, chunk.size(), file.get());
    if (std::ferror(file.get()) != 0) {
      throw InputError("cannot read {}: {}; check the path", path.string(), system_reason());
    }
    enforce_limit(bytes.size() + got);
    bytes.append(chunk.data(), got);
  }
  return bytes;
}

void replace_file(const std::filesystem::path& path, std::string_view content) {
  std::error_code ignored;
  std::filesystem::create_directories(path.parent_path(), ignored);
  const std::string partial = partial_path(path, getpid());
  File file(std::fopen(partial.c_str(), "wb"));
  if (!file || std::fwrite(content.data(), 1, content.size(), file.get()) != content.size() ||
      std::fclose(file.release()) != 0 || std::rename(partial.c_str(), path.c_str()) != 0) {
    const std::string reason = system_reason();
    std::filesystem::remove(partial, ignored);
    throw RunError("cannot write {}: {}; free space or choose another --out", path.string(),
                   reason);
  }
}

}  // namespace moebench
