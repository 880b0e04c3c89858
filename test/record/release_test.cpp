// data/release-0.1 holds two runs as moebench 0.1 stored them, with the tables that it made:
//
//   mpirun -np 2 moebench suite --samples 3 --warmup 0
//   mpirun -np 2 moebench async --sizes 1K --samples 12 --warmup 0     killed before its end
//
// Never write them again: a new release gets a fixture of its own.
#include "base/files.hpp"
#include "base/units.hpp"
#include "record/run.hpp"
#include "support/process.hpp"
#include "support/runs.hpp"

namespace moebench::test {
namespace {

namespace fs = std::filesystem;

fs::path released(const std::string& name) {
  return source_path("test/record/data/release-0.1/" + name);
}

/// A copy of the run without its tables.
fs::path rank_files_of(const std::string& name, const Scratch& scratch) {
  fs::create_directory(scratch.path(name));
  fs::copy(released(name) / "raw", scratch.path(name + "/raw"));
  return scratch.path(name);
}

/// The two last columns came after the release.
std::string with_empty_expectations(const std::string& csv) {
  std::string text;
  for (const std::string& line : split(trim(csv), '\n'))
    text += line + (text.empty() ? ",expected_us,expected_percent\n" : ",,\n");
  return text;
}

/// A summary may say more than the release's did, but all of that, and in its order.
std::string lines_also_in(const std::string& text, std::string_view released_text) {
  std::string kept;
  for (const std::string& line : split(text, '\n')) {
    if (released_text.substr(kept.size()).starts_with(line + '\n')) kept += line + '\n';
  }
  return kept;
}

TEST(Release, ItsRunsGiveTheTablesThatItMade) {
  for (const auto& [name, status, count] :
       {std::tuple("suite", ExitStatus::success, 23), {"interrupted", ExitStatus::unfinished, 4}}) {
    const Scratch scratch;
    const fs::path run = rank_files_of(name, scratch);
    EXPECT_EQ(write_report({run}, run).status, status);
    int compared = 0;
    for (const auto& entry : fs::recursive_directory_iterator(released(name))) {
      const fs::path& file = entry.path();
      if (file.extension() != ".csv" && file.extension() != ".md") continue;
      const fs::path table = file.lexically_relative(released(name));
      std::string expected = read_bytes(file, mib);
      if (table == "summary.csv") expected = with_empty_expectations(expected);
      std::string made = read_bytes(run / table, mib);
      if (table == "summary.md") made = lines_also_in(made, expected);
      EXPECT_EQ(made, expected) << file;
      ++compared;
    }
    EXPECT_EQ(compared, count);
  }
}

TEST(Release, ItsInterruptedRunIsResumed) {
  if (!fs::exists(moebench_path())) GTEST_SKIP() << "moebench is not built without MPI";
  const Scratch scratch;
  const fs::path run = rank_files_of("interrupted", scratch);
  const Outcome outcome = launch_moebench(
      2, split("async --sizes 1K --samples 12 --warmup 0 --resume --out", ' ') + Words{run});
  ASSERT_EQ(outcome.status, 0) << outcome.err;
  const Rows after = read_csv(run / "summary.csv");
  const Rows before = where(read_csv(released("interrupted/summary.csv")), {{"status", "ok"}});
  ASSERT_EQ(before.size(), 12U);
  for (const Row& row : before) EXPECT_EQ(where(after, row).size(), 1U) << row.at("median_us");
  EXPECT_EQ(where(after, {{"status", "ok"}, {"op", "stream_scope"}}).size(), 2U);
  for (const Case& one : load_run(run).cases) {
    if (one.status != Status::ok) continue;
    EXPECT_EQ(one.traits.baseline, one.key.backend == "mpi" ? 1 : 0) << one.key.describe();
    EXPECT_EQ(one.traits.peer_memory, one.key.backend == "shm") << one.key.describe();
  }
}

TEST(Release, ItsRoutesGetTheirTraitsByName) {
  const auto traits = [](const char* backend, Facts facts = {}) {
    const RecordedTraits all = traits_of({.key = {.backend = backend}, .facts = std::move(facts)});
    return std::tuple(all.baseline, all.peer_memory, all.gpu_memory);
  };
  EXPECT_EQ(traits("mpi"), std::tuple(1, false, false));
  EXPECT_EQ(traits("shm"), std::tuple(0, true, false));
  EXPECT_EQ(traits("nccl"), std::tuple(2, false, true));
  EXPECT_EQ(traits("cuda-mpi"), std::tuple(0, false, true));
  EXPECT_EQ(traits("ipc"), std::tuple(0, true, true));
  EXPECT_EQ(traits("other"), std::tuple(0, false, false));
  EXPECT_EQ(traits("nccl", {{keys::baseline, 0}, {keys::peer_memory, 1}, {keys::gpu_memory, 0}}),
            std::tuple(0, true, false));
}

}  // namespace
}  // namespace moebench::test
