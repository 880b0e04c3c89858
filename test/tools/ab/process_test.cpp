#include "base/process.hpp"

#include <csignal>
#include <cstdlib>

#include "base/units.hpp"
#include "leftovers.hpp"
#include "support/fixtures.hpp"

namespace moebench::test {
namespace {

using ::testing::EndsWith;
using ::testing::IsEmpty;
using ::testing::StartsWith;
using Ending = ProcessResult::Ending;

Process script(const std::string& text) { return {.words = {"sh", "-c", text}}; }

TEST(Process, GivesItsOutputsAndHowItEnded) {
  const ProcessResult result = run_process(script("echo one; cat; echo two >&2; exit 3"));
  EXPECT_EQ(result.out, "one\n");
  EXPECT_EQ(result.err, "two\n");
  EXPECT_EQ(result.describe(), "exit status 3");
  EXPECT_FALSE(result.succeeded());
  EXPECT_THAT(run_process(script("kill -9 $$")).describe(), StartsWith("killed by signal 9"));
  EXPECT_THAT(run_process({.words = {"no such program"}}).describe(),
              StartsWith("could not start"));
}

TEST(Process, HasItsOwnEnvironmentAndIsFoundByItsOwnPath) {
  const Scratch scratch;
  std::filesystem::permissions(
      scratch.write("tool", "#!/bin/sh\necho \"$KEPT,${GONE-unset},$NEW\""),
      std::filesystem::perms::owner_all);
  setenv("KEPT", "kept", 1);
  setenv("GONE", "there", 1);
  const Process process{{"tool"}, {{"PATH", scratch.path()}, {"GONE", {}}, {"NEW", "a=b c"}}};
  EXPECT_EQ(run_process(process).out, "kept,unset,a=b c\n");
}

TEST(Process, AFloodIsCutButEveryLineIsSeen) {
  const std::string flood = "yes " + std::string(999, 'x') + " | head -n 15000";
  Process process = script("echo first; " + flood + "; echo middle; " + flood + "; printf last");
  Words short_lines;
  process.on_line = [&](std::string_view line) {
    if (line.size() != 999) short_lines.emplace_back(line);
  };
  const ProcessResult result = run_process(process);
  EXPECT_THAT(short_lines, ElementsAre("first", "middle", "last"));
  EXPECT_LT(result.out.size(), 13 * mib);
  EXPECT_TRUE(result.out.starts_with("first\n") && result.out.ends_with("\nlast"));
}

TEST(Process, AnEndlessFloodTimesOut) {
  EXPECT_EQ(run_process({.words = {"yes"}, .timeout_seconds = 0.1}).ending, Ending::timed_out);
}

TEST(Process, AGrandchildThatHoldsThePipeIsEnded) {
  const ProcessResult result = run_process(script("sleep 900 & echo $!"));
  EXPECT_TRUE(result.succeeded());
  EXPECT_THAT(result.out, EndsWith("\n"));
  EXPECT_THAT(still_running(result.out), IsEmpty());
}

TEST(Process, AnInterruptEndsEvenWhatIgnoresSigterm) {
  Interrupts interrupts;
  const ProcessResult result =
      run_process(script("trap '' TERM; echo $$; sleep 900 & echo $!; kill -TERM $PPID; wait"));
  EXPECT_EQ(result.ending, Ending::interrupted);
  EXPECT_EQ(interrupts.take(), SIGTERM);
  EXPECT_EQ(split(trim(result.out), '\n').size(), 2);
  EXPECT_THAT(still_running(result.out), IsEmpty());
}

TEST(ProcessDeathTest, AnInterruptThatNobodyTakesStillActs) {
  EXPECT_EXIT(run_process(script("kill -TERM $PPID; exec sleep 900")),
              ::testing::KilledBySignal(SIGTERM), "");
}

}  // namespace
}  // namespace moebench::test
