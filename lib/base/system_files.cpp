#include "base/system_files.hpp"

#include <fstream>

#include "base/strings.hpp"

namespace moebench {
namespace fs = std::filesystem;

std::vector<fs::path> entries_of(const fs::path& folder) {
  std::vector<fs::path> entries;
  std::error_code error;
  for (fs::directory_iterator entry(folder, error); !error && entry != fs::directory_iterator();
       entry.increment(error)) {
    entries.push_back(entry->path());
  }
  return entries;
}

std::string first_line(const fs::path& file) {
  std::string line;
  std::getline(std::ifstream(file), line);
  return line;
}

std::vector<std::string> process_stat(pid_t process) {
  const std::string line = first_line("/proc/" + std::to_string(process) + "/stat");
  if (line.empty()) return {};
  // The program's name, in brackets, may hold anything.
  return split(trim(std::string_view(line).substr(line.rfind(')') + 1)), ' ');
}

}  // namespace moebench
