#include <gmock/gmock.h>

#include <algorithm>
#include <filesystem>
#include <fstream>
#include <map>
#include <set>

#include "base/strings.hpp"

namespace moebench {
namespace {

namespace fs = std::filesystem;

/// The types that a formatted source file defines outside unnamed namespaces.
std::vector<std::string> types_in(const fs::path& file) {
  std::vector<std::string> types;
  std::vector<std::string> scopes;
  std::ifstream text(file);
  for (std::string line; std::getline(text, line);) {
    const std::vector<std::string> words = split(line, ' ');
    if (words.size() < 2) continue;
    if (words[0] == "namespace" && words.back() == "{") scopes.push_back(words[1]);
    if (line.starts_with("}  // namespace") && !scopes.empty()) scopes.pop_back();
    const bool type = words[0] == "struct" || words[0] == "class" || words[0] == "enum";
    if (!type || words.size() < 3 || std::ranges::count(scopes, "{") > 0) continue;
    const bool qualified =
        words[1] == "class" || words[1] == "MOEBENCH_API" || words[1].starts_with("alignas");
    types.push_back(join(scopes, "::") + "::" + words[qualified ? 2 : 1]);
  }
  return types;
}

// The linker would keep one destructor for both, without a word.
TEST(Sources, NoTwoTypesShareAName) {
  std::map<std::string, std::set<std::string>> files;
  for (const char* part : {"apps", "kernels", "lib"}) {
    for (const auto& entry : fs::recursive_directory_iterator(fs::path(MOEBENCH_SOURCES) / part)) {
      const fs::path kind = entry.path().extension();
      if (kind != ".hpp" && kind != ".cpp" && kind != ".cuh" && kind != ".cu") continue;
      for (const std::string& type : types_in(entry.path())) files[type].insert(entry.path());
    }
  }
  EXPECT_TRUE(files.contains("moebench::CaseKey"));
  for (const auto& [type, places] : files) EXPECT_THAT(places, testing::SizeIs(1)) << type;
}

}  // namespace
}  // namespace moebench
