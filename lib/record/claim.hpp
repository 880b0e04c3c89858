#pragma once

#include <filesystem>
#include <string_view>

// What keeps two commands that start together from writing the same files.
namespace moebench {

/// Takes an unused folder for a run that writes its rank files directly, and must outlive the
/// writing. Like a live run it takes the name of rank 0's journal, which only one can create, also
/// where a file system has no locks. Throws InputError if the folder is taken or cannot be made.
class RunClaim {
 public:
  explicit RunClaim(const std::filesystem::path& run);
  ~RunClaim();
  RunClaim(const RunClaim&) = delete;
  RunClaim& operator=(const RunClaim&) = delete;

 private:
  std::filesystem::path journal_;
};

/// Makes the folder, and keeps out others of that `command` while it lives. It is for files that a
/// later command may replace, so it is a lock, which a kill releases. Throws InputError if another
/// holds it, or if the folder cannot be written.
class OutputLock {
 public:
  OutputLock(const std::filesystem::path& folder, std::string_view command);
  /// Removes the folder too if it is new and has stayed empty.
  ~OutputLock();
  OutputLock(const OutputLock&) = delete;
  OutputLock& operator=(const OutputLock&) = delete;

 private:
  std::filesystem::path file_;
  bool folder_is_new_ = false;
  int descriptor_ = -1;
};

}  // namespace moebench
