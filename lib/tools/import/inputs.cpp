#include "tools/import/inputs.hpp"

#include <algorithm>
#include <unordered_set>

namespace moebench {
namespace fs = std::filesystem;
namespace {

class Search {
 public:
  explicit Search(Harvest& harvest) : harvest_(harvest) {}

  void add_given(const fs::path& path) {
    std::error_code failure;
    const fs::file_status status = fs::status(path, failure);
    if (failure)
      throw InputError("cannot read {}: {}; check the path", path.string(), failure.message());
    if (fs::is_directory(status)) return add_folder(path);
    add_file(path, fs::weakly_canonical(full_path(path).parent_path(), failure), true);
  }

  Inputs take() { return std::move(inputs_); }

 private:
  void add_file(const fs::path& path, const fs::path& real_folder, bool named) {
    if (seen_.insert((real_folder / path.filename()).string()).second)
      inputs_.files.push_back({path, named});
  }

  void add_folder(const fs::path& folder) {
    std::error_code failure;
    // Links can lead in a circle.
    const fs::path real = fs::canonical(folder, failure);
    if (!seen_.insert(real.string()).second) return;
    inputs_.folders.push_back(folder);
    std::vector<std::string> files, folders;
    for (fs::directory_iterator entry(folder, failure), end; entry != end;
         entry.increment(failure)) {
      std::error_code unknown;
      const std::string name = entry->path().filename();
      if (name.starts_with('.') || name == "__MACOSX") continue;
      if (entry->is_directory(unknown)) {
        folders.push_back(name);
      } else if (entry->is_regular_file(unknown)) {
        files.push_back(name);
      } else {
        harvest_.warn("not imported: {} is a broken link, a pipe or a device",
                      entry->path().string());
      }
    }
    if (failure)
      harvest_.warn("not imported: cannot read {}: {}", folder.string(), failure.message());
    std::sort(files.begin(), files.end());
    std::sort(folders.begin(), folders.end());
    for (const std::string& name : files) add_file(folder / name, real, false);
    for (const std::string& name : folders) add_folder(folder / name);
  }

  Harvest& harvest_;
  Inputs inputs_;
  std::unordered_set<std::string> seen_;
};

}  // namespace

Inputs find_inputs(std::span<const fs::path> paths, Harvest& harvest) {
  Search search(harvest);
  for (const fs::path& path : paths) search.add_given(path);
  return search.take();
}

LineReader open_input(const fs::path& file) {
  std::error_code unknown;
  // A pipe is read whole, and may never end.
  return {file, fs::is_regular_file(file, unknown) ? 64 * gib : 256 * mib, mib};
}

fs::path full_path(const fs::path& path) {
  const fs::path full = fs::absolute(path).lexically_normal();
  return full.has_filename() ? full : full.parent_path();
}

std::size_t shared_folder_length(std::span<const fs::path> full_paths) {
  if (full_paths.empty()) return 0;
  std::string_view shared = full_paths[0].native();
  for (const fs::path& path : full_paths) {
    const std::string& text = path.native();
    shared = {shared.begin(),
              std::mismatch(shared.begin(), shared.end(), text.begin(), text.end()).first};
  }
  return shared.rfind('/') + 1;
}

}  // namespace moebench
