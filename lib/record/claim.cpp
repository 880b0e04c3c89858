#include "record/claim.hpp"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cerrno>

#include "base/files.hpp"
#include "record/run_directory.hpp"

namespace moebench {

RunClaim::RunClaim(const std::filesystem::path& run) : journal_(rank_path(run, 0, ".journal")) {
  start_rank(run, {});
  // Empty, it cannot pass for a finished run if this process is killed.
  std::error_code ignored;
  std::filesystem::resize_file(journal_, 0, ignored);
}

RunClaim::~RunClaim() { unlink(journal_.c_str()); }

OutputLock::OutputLock(const std::filesystem::path& folder, std::string_view command)
    : file_(folder / fmt::format(".{}.lock", command)),
      folder_is_new_(access(folder.c_str(), F_OK) != 0) {
  require_writable_folder(folder, "--out");
  descriptor_ = open(file_.c_str(), O_WRONLY | O_CREAT | O_CLOEXEC, 0666);
  if (descriptor_ < 0)
    throw InputError("cannot write {}: {}; give another --out", file_.string(), system_reason());
  // More cluster file systems pass lockf between hosts than flock. Some have neither.
  const bool held = lockf(descriptor_, F_TLOCK, 0) != 0 && (errno == EACCES || errno == EAGAIN);
  // A file without a name was the lock of one that has ended since.
  struct stat file{};
  if (!held && fstat(descriptor_, &file) == 0 && file.st_nlink > 0) return;
  close(descriptor_);
  throw InputError("another {} is still running with --out {}; wait for it, or name another folder",
                   command, folder.string());
}

OutputLock::~OutputLock() {
  unlink(file_.c_str());
  close(descriptor_);
  if (folder_is_new_) rmdir(file_.parent_path().c_str());
}

}  // namespace moebench
