#include <filesystem>

#include "support/launched.hpp"

namespace moebench::test {
namespace {

/// Exit status 2, one message with all the `parts`, and nothing measured.
void expect_refused(const Outcome& outcome, const Words& parts) {
  EXPECT_EQ(outcome.status, 2) << outcome.err;
  const std::size_t first = outcome.err.find("moebench: ");
  ASSERT_NE(first, std::string::npos) << outcome.err;
  EXPECT_EQ(first, outcome.err.rfind("moebench: ")) << outcome.err;
  for (const std::string& part : parts)
    EXPECT_THAT(outcome.err.substr(first, outcome.err.find('\n', first) - first), HasSubstr(part));
  EXPECT_THAT(outcome.err, Not(HasSubstr("[1/")));
}

TEST(Usage, HelpAndVersionNeedNoLauncher) {
  EXPECT_THAT(run_moebench({"--version"}).out,
              testing::MatchesRegex("moebench [0-9]+\\.[0-9]+\\.[0-9]+\n"));
  for (const std::string command :
       {"moe", "coll", "async", "p2p", "suite", "report", "topo", "plan"}) {
    const Outcome help = run_moebench({command, "--help"});
    EXPECT_EQ(help.status, 0);
    EXPECT_THAT(help.out.substr(help.out.find("Examples:")), HasSubstr("moebench " + command));
    EXPECT_THAT(run_moebench({"--help"}).out, HasSubstr("moebench " + command));
  }
  const Outcome launched = launch_moebench(2, {"--version"});
  EXPECT_EQ(launched.out, run_moebench({"--version"}).out);
  expect_refused(run_moebench({}), {"name a command"});
  expect_refused(run_moebench({"mow"}), {"'mow'", "moe"});
  expect_refused(run_moebench({"report", "/"}), {"is not a run"});
  expect_refused(run_moebench({"report", "a", "b"}), {"--out"});
}

TEST(Usage, BadInputGetsOneMessageBeforeAnythingIsMeasured) {
  const Scratch scratch;
  const std::vector<std::pair<std::string, Words>> cases{
      {"moe --tokenz 4", {"--tokenz", "moe --help"}},
      {"moe --experts 4 --topk 5", {"--topk", "5", "4"}},
      {"moe --tokens 0", {"--tokens", "'0'"}},
      {"moe --layout node", {"--layout", "expert, rank"}},
      {"moe --hidden -8", {"--hidden"}},
      {"moe --model " + scratch.write("broken.json", "{\n\"a\": 1,\n}"), {"broken.json", "line 3"}},
      {"moe --model " + scratch.write("dense.json", R"({"hidden_size": 8})"), {"dense"}},
      {"moe --tokens 1M --hidden 1M --routing uniform --backend mpi",
       {"needs", "of memory", "free", "lower --tokens"}},
      {"moe --backend ipc", {"ipc", "cannot run"}},
      {"moe --bind socket", {"--bind", "auto, core, numa, none"}},
      {"coll --dtype int32 --redop avg", {"avg", "int32"}},
      {"coll --dtype fp8", {"fp8"}},
      {"coll --dtype mxfp4", {"mxfp4"}},
      {"coll --op allgather --sizes 4", {"nothing to measure", "raise --sizes"}},
      {"coll --root 2", {"--root", "0 to 1"}},
      {"coll --sizes 1M:8", {"--sizes", "reversed"}},
      {"coll --sizes 1024G", {"needs", "lower --sizes"}},
      {"coll --split rack", {"--split", "rail"}},
      {"async --sizes 6", {"multiple of 4"}},
      {"p2p --patterns star", {"--patterns", "bisection"}},
      {"suite --preset slow", {"--preset", "quick, full"}},
  };
  for (const auto& [command, parts] : cases) {
    SCOPED_TRACE(command);
    const Launched run(2, command);
    expect_refused(run.outcome, parts);
    EXPECT_FALSE(std::filesystem::exists(run.path()));
  }
}

TEST(Usage, AnUnusableOutIsRefusedAndARunIsKept) {
  const Launched run(2, "coll --op barrier --samples 1 --backend mpi");
  const std::string summary = run.text("summary.csv");
  expect_refused(launch_moebench(2, {"coll", "--out", run.path()}), {"already holds a run"});
  expect_refused(launch_moebench(2, {"coll", "--out", run.path("summary.csv/below")}),
                 {"cannot create --out"});
  EXPECT_EQ(run.text("summary.csv"), summary);
}

}  // namespace
}  // namespace moebench::test
