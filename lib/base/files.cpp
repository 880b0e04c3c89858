#include "base/files.hpp"

#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <system_error>

#include "base/error.hpp"
#include "base/strings.hpp"
#include "base/units.hpp"

namespace moebench {

std::string system_reason() { return std::generic_category().message(errno); }

ByteReader::ByteReader(const std::filesystem::path& path, std::size_t limit_bytes)
    : name_(one_line(path.native())),
      limit_bytes_(limit_bytes),
      file_(std::fopen(path.c_str(), "rb")) {
  // NOLINTNEXTLINE(clang-analyzer-unix.Stream): it does not see unique_ptr close the file.
  if (!file_) throw InputError("cannot read {}: {}; check the path", name_, system_reason());
  std::error_code no_size;
  if (const auto size = std::filesystem::file_size(path, no_size); !no_size) {
    enforce_limit(size);
    return;
  }
  // A pipe or a device may never end. Taking all of it first shows that at the speed of copying,
  // and in bounded memory, whatever its parser would cost.
  constexpr std::size_t longest_stream = 256 * mib;
  std::unique_ptr<std::FILE, CloseFile> copy(
      fmemopen(nullptr, std::min(limit_bytes, longest_stream) + 1, "w+b"));
  if (!copy) throw std::bad_alloc();
  for (std::string piece; !(piece = next()).empty();) {
    if (read_bytes_ > longest_stream) {
      throw InputError(
          "{} goes on past the limit of {} for a pipe or a device; if it has an end, "
          "save it as a file first",
          name_, format_bytes(longest_stream));
    }
    std::fwrite(piece.data(), 1, piece.size(), copy.get());
  }
  std::fseek(copy.get(), 0, SEEK_SET);
  file_ = std::move(copy);
  read_bytes_ = 0;
}

void ByteReader::enforce_limit(std::size_t bytes) const {
  if (bytes <= limit_bytes_) return;
  throw InputError("{} is larger than the limit of {}; check that it is the right file", name_,
                   format_bytes(limit_bytes_));
}

std::string ByteReader::next() {
  if (std::feof(file_.get()) != 0) return {};
  std::string piece(64 * kib, '\0');
  piece.resize(std::fread(piece.data(), 1, piece.size(), file_.get()));
  if (std::ferror(file_.get()) != 0)
    throw InputError("cannot read {}: {}; check the path", name_, system_reason());
  enforce_limit(read_bytes_ += piece.size());
  return piece;
}

std::string read_bytes(const std::filesystem::path& path, std::size_t limit_bytes) {
  ByteReader reader(path, limit_bytes);
  std::string bytes;
  std::error_code no_size;
  if (const auto size = std::filesystem::file_size(path, no_size); !no_size) bytes.reserve(size);
  for (std::string piece; !(piece = reader.next()).empty();) bytes += piece;
  return bytes;
}

std::filesystem::path partial_path(const std::filesystem::path& path, int process) {
  return fmt::format("{}.{}.partial", path.string(), process);
}

bool sync_to_disk(int descriptor) {
  // Some file systems offer no way to wait.
  return fsync(descriptor) == 0 || errno == EINVAL || errno == ENOTSUP;
}

void replace_file(const std::filesystem::path& path, std::string_view content, Sync sync) {
  std::error_code ignored;
  std::filesystem::create_directories(path.parent_path(), ignored);
  const std::string partial = partial_path(path, getpid());
  // NOLINTNEXTLINE(clang-analyzer-unix.Stream): as above.
  std::unique_ptr<std::FILE, CloseFile> file(std::fopen(partial.c_str(), "wb"));
  if (!file || std::fwrite(content.data(), 1, content.size(), file.get()) != content.size() ||
      (sync == Sync::yes && (std::fflush(file.get()) != 0 || !sync_to_disk(fileno(file.get())))) ||
      std::fclose(file.release()) != 0 || std::rename(partial.c_str(), path.c_str()) != 0) {
    const std::string reason = system_reason();
    std::filesystem::remove(partial, ignored);
    throw RunError("cannot write {}: {}; free space or choose another --out", path.string(),
                   reason);
  }
}

void require_writable_folder(const std::filesystem::path& folder, std::string_view option) {
  if (folder.empty()) throw InputError("{} is empty; name a folder", option);
  std::error_code failure;
  std::filesystem::create_directories(folder, failure);
  if (failure || access(folder.c_str(), W_OK) != 0) {
    throw InputError("cannot write to {}: {}; give another {}", folder.string(),
                     failure ? failure.message() : system_reason(), option);
  }
}

}  // namespace moebench
