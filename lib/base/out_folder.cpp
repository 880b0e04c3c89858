#include "base/out_folder.hpp"

#include <unistd.h>

#include "base/error.hpp"
#include "base/files.hpp"

namespace moebench {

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
