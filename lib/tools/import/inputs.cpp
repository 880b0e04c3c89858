#include "tools/import/inputs.hpp"

#include <algorithm>
#include <unordered_set>

namespace moebench {
namespace fs = std::filesystem;
namespace {

/// Holds the real path of all that was found, since links can repeat files and lead in a circle.
using Seen = std::unordered_set<std::string>;

void search_folder(const fs::path& folder, Seen& seen, Inputs& inputs, Imported& imported) {
  std::error_code failure;
  const fs::path real = fs::canonical(folder, failure);
  if (!seen.insert(real).second) return;
  inputs.folders.push_back(folder);
  std::set<std::string> files, folders;
  for (fs::directory_iterator entry(folder, failure), end; entry != end; entry.increment(failure)) {
    std::error_code unknown;
    const std::string name = entry->path().filename();
    if (name.starts_with('.') || name == "__MACOSX") continue;
    if (entry->is_directory(unknown)) {
      folders.insert(name);
    } else if (entry->is_regular_file(unknown)) {
      files.insert(name);
    } else {
      imported.warn("not imported: {} is a broken link, a pipe or a device",
                    entry->path().string());
    }
  }
  if (failure)
    imported.warn("not imported: cannot read {}: {}", folder.string(), failure.message());
  for (const std::string& name : files) {
    if (seen.insert(real / name).second) inputs.files.push_back({folder / name});
  }
  for (const std::string& name : folders) search_folder(folder / name, seen, inputs, imported);
}

}  // namespace

Inputs find_inputs(std::span<const fs::path> paths, Imported& imported) {
  Inputs inputs;
  Seen seen;
  for (const fs::path& path : paths) {
    std::error_code failure;
    const bool folder = fs::is_directory(fs::status(path, failure));
    if (failure)
      throw InputError("cannot read {}: {}; check the path", path.string(), failure.message());
    const fs::path real_parent = fs::weakly_canonical(full_path(path).parent_path(), failure);
    if (folder) {
      search_folder(path, seen, inputs, imported);
    } else if (seen.insert(real_parent / path.filename()).second) {
      inputs.files.push_back({path, true});
    }
  }
  return inputs;
}

LineReader open_input(const fs::path& file) { return {file, 64 * gib, mib, Padding::allowed}; }

fs::path full_path(const fs::path& path) {
  const fs::path full = fs::absolute(path).lexically_normal();
  return full.has_filename() ? full : full.parent_path();
}

std::size_t shared_folder_length(std::span<const fs::path> full_paths) {
  if (full_paths.empty()) return 0;
  std::string_view shared = full_paths[0].native();
  for (const fs::path& path : full_paths)
    shared = {shared.begin(), std::ranges::mismatch(shared, path.native()).in1};
  return shared.rfind('/') + 1;
}

}  // namespace moebench
