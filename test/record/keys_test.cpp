#include <regex>
#include <set>

#include "base/files.hpp"
#include "base/units.hpp"
#include "record/run_directory.hpp"
#include "support/fixtures.hpp"
#include "support/process.hpp"

namespace moebench::test {
namespace {

namespace fs = std::filesystem;
using Names = std::set<std::string>;

const std::map<std::string, RecordKey::Kind> kinds{{"Axes", RecordKey::axis},
                                                   {"Facts", RecordKey::fact},
                                                   {"Series", RecordKey::series},
                                                   {"Environment", RecordKey::env},
                                                   {"Attachments", RecordKey::attachment}};

bool is_family(const RecordKey& key) { return key.name.ends_with('.') || key.name.ends_with('_'); }

TEST(Keys, EachIsDeclaredOnceWithItsMeaning) {
  Names seen;
  for (const RecordKey& key : RecordKey::all()) {
    EXPECT_TRUE(seen.emplace(key.name).second) << key.name;
    EXPECT_NE(key.meaning, "") << key.name;
  }
}

// Under the heading of each kind, a row is "| `name name family.*` | unit | meaning |".
TEST(Keys, TheManualListsTheSameNamesKindsAndUnits) {
  Names declared, listed;
  for (const RecordKey& key : RecordKey::all()) {
    for (const auto& [heading, kind] : kinds) {
      if ((key.kinds & kind) == 0) continue;
      declared.insert(
          fmt::format("{}: {}{} [{}]", heading, key.name, is_family(key) ? "*" : "", key.unit));
    }
  }
  std::string heading;
  const std::regex row(R"(\| `([^`]+)` \|([^|]*)\|.*)");
  for (const std::string& line : split(read_bytes(source_path("docs/format.md"), mib), '\n')) {
    if (line.starts_with("##")) heading = line.substr(line.find(' ') + 1);
    std::smatch cells;
    if (!kinds.contains(heading) || !std::regex_match(line, cells, row)) continue;
    for (const std::string& name : split(cells.str(1), ' '))
      listed.insert(fmt::format("{}: {} [{}]", heading, name, trim(cells.str(2))));
  }
  EXPECT_THAT(listed, testing::ContainerEq(declared));
}

bool fits(RecordKey::Type type, double value) {
  if (type == RecordKey::integer) return value == std::floor(value);
  // A series holds the mean over a batch.
  return type != RecordKey::flag || (value >= 0 && value <= 1);
}
bool fits(RecordKey::Type type, const std::string& text) {
  return type == RecordKey::text || text.empty() || fits(type, to_finite(text).value_or(-0.5));
}
bool fits(RecordKey::Type type, const Series& series) {
  return std::ranges::all_of(series.values, [&](double value) { return fits(type, value); });
}

/// The names in a run that are not declared, or not with that kind and type.
Names undeclared_in(const fs::path& run) {
  Names found;
  const auto look = [&](RecordKey::Kind kind, const auto& values) {
    for (const auto& entry : values) {
      const auto declares = [&](const RecordKey& key) {
        return (is_family(key) ? entry.first.starts_with(key.name) : entry.first == key.name) &&
               (key.kinds & kind) != 0 && fits(key.type, entry.second);
      };
      if (std::ranges::none_of(RecordKey::all(), declares)) found.insert(entry.first);
    }
  };
  const auto problems = for_each_rank(run, [&](RankRecord&& record) {
    look(RecordKey::env, record.environment);
    look(RecordKey::attachment, record.attachments);
    for (const CaseRecord& one : record.cases) {
      look(RecordKey::axis, one.key.axes);
      look(RecordKey::fact, one.facts);
      look(RecordKey::series, one.series);
    }
  });
  EXPECT_THAT(problems, testing::IsEmpty());
  return found;
}

TEST(Keys, TheFixturesHoldOnlyDeclaredOnes) {
  const Scratch scratch;
  fs::copy(source_path("test/record/data"), scratch.path(), fs::copy_options::recursive);
  EXPECT_EQ(undeclared_in(scratch.path("release-0.1/suite")), Names());
  EXPECT_EQ(undeclared_in(scratch.path("release-0.1/interrupted")), Names());
  // This one has invented names, to show that a reader keeps what it does not know.
  EXPECT_EQ(undeclared_in(scratch.path("format1")), (Names{"loads", "note"}));
}

TEST(Keys, ASuiteAndAnImportWriteOnlyDeclaredOnes) {
  if (!fs::exists(moebench_path())) GTEST_SKIP() << "moebench is not built without MPI";
  const Scratch scratch;
  const Outcome suite = launch_moebench(
      2, {"suite", "--samples", "1", "--warmup", "0", "--out", scratch.path("suite")});
  ASSERT_EQ(suite.status, 0) << suite.err;
  EXPECT_EQ(undeclared_in(scratch.path("suite")), Names());
  run_moebench({"import", source_path("test/fuzz/seeds"), "--out", scratch.path("import")});
  EXPECT_EQ(undeclared_in(scratch.path("import")), Names());
}

}  // namespace
}  // namespace moebench::test
