#pragma once

#include <cstddef>
#include <cstdio>
#include <filesystem>
#include <memory>
#include <string>
#include <string_view>

namespace moebench {

struct CloseFile {
  void operator()(std::FILE* file) const { std::fclose(file); }
};

/// Reads a file or a pipe. Throws InputError if it is unreadable or over `limit_bytes`.
class ByteReader {
 public:
  ByteReader(const std::filesystem::path& path, std::size_t limit_bytes);

  /// The next 64 KiB or so; empty at the end.
  std::string next();
  const std::string& name() const { return name_; }

 private:
  void enforce_limit(std::size_t bytes) const;

  std::string name_;
  std::size_t limit_bytes_;
  std::size_t read_bytes_ = 0;
  std::unique_ptr<std::FILE, CloseFile> file_;
};

std::string read_bytes(const std::filesystem::path& path, std::size_t limit_bytes);

/// The name under which a process writes a file until it is whole. Each has its own, so that two
/// that write the same file at once cannot mix their bytes.
std::filesystem::path partial_path(const std::filesystem::path& path, int process);

/// Whether to wait until a file's bytes are on the disk before it gets its name.
enum class Sync { no, yes };

/// Makes missing folders. Readers see the old file or the new one, never a part.
void replace_file(const std::filesystem::path& path, std::string_view content,
                  Sync sync = Sync::no);

/// Waits until an open file or folder is on the disk. False, with `errno` set, if it is not.
bool sync_to_disk(int descriptor);

/// The system's words for the current `errno`.
std::string system_reason();

/// Makes the folder that `option` names. Throws InputError unless files can be written in it.
void require_writable_folder(const std::filesystem::path& folder, std::string_view option);

}  // namespace moebench
