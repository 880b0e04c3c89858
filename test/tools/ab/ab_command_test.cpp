#include <sys/resource.h>
#include <sys/utsname.h>

#include "base/error.hpp"
#include "leftovers.hpp"
#include "support/csv.hpp"
#include "support/fixtures.hpp"

namespace moebench::test {
namespace {

using ::testing::IsEmpty;
using ::testing::StartsWith;

class Ab : public ::testing::Test {
 protected:
  /// Each side is a script that finds its side in $1, the kernel in $2 and the folder in $HERE.
  Outcome ab(const std::string& script, const Words& more) const {
    const std::string path = scratch.write("my prog", "HERE=${0%/*}\n" + script);
    return run_moebench(Words{"ab", "--base", "sh '" + path + "' base", "--candidate",
                              "sh \"" + path + "\" candidate", "--out", scratch.path("out")} +
                        more);
  }
  Rows table() const { return read_csv(scratch.path("out/ab.csv")); }
  Words log() const { return split(trim(scratch.read("log")), '\n'); }

  Scratch scratch;
  const Words quick{"--rounds", "1", "--steady-ms", "0"};
};

TEST_F(Ab, AlternatesTheSidesColdThenSteadyAndKeepsTheBest) {
  const Outcome outcome = ab(R"sh(
      [ "$2" = --list ] && { echo "$1_one"; echo two; exit; }
      echo "$1 $2 ${BENCH_WARM_MS-cold}" >>"$HERE/log"
      turn=$(grep -c "$2" "$HERE/log")
      [ "$2" = two ] && ms=$(echo 1 8 1 8 1 1 1 1 | cut -d' ' -f"$turn")
      echo "| $2 ${ms:-$(echo 4 3 5 2 2 1 1 4 | cut -d' ' -f"$turn")} 42")sh",
                             {});
  EXPECT_EQ(outcome.status, 0) << outcome.err;
  Words turns = log();
  ASSERT_EQ(turns.size(), 16);
  turns.resize(8);
  EXPECT_THAT(
      turns, ElementsAre("base base_one cold", "candidate base_one cold", "base base_one cold",
                         "candidate base_one cold", "base base_one 2000", "candidate base_one 2000",
                         "base base_one 2000", "candidate base_one 2000"));
  utsname system{};
  uname(&system);
  EXPECT_EQ(
      outcome.out,
      fmt::format("| kernel | base ms | candidate ms | candidate/base | steady base ms | "
                  "steady candidate ms | steady candidate/base | sum ok |\n"
                  "|---|--:|--:|--:|--:|--:|--:|---|\n"
                  "| base_one | 4.000000 | 2.000000 | 0.500 | 1.000000 | 1.000000 | 1.000 | yes |\n"
                  "| two | 1.000000 | 8.000000 | 8.000 | 1.000000 | 1.000000 | 1.000 | yes |\n"
                  "\nGeometric mean of candidate/base: 2.000 (2 kernels, {0})\n"
                  "\nGeometric mean of steady candidate/base: 1.000 (2 kernels, {0})\n",
                  system.machine));
  EXPECT_EQ(scratch.read("out/ab.md"), outcome.out);
  EXPECT_EQ(number(only(table(), {{"kernel", "two"}}), "candidate/base"), 8);
}

TEST_F(Ab, CarriesAProgramsMarkIntoItsTables) {
  const Outcome outcome =
      ab(R"sh([ "$1" = base ] || echo "SHARED GPU: no speed" >&2; echo "| $2 1 7")sh",
         quick + Words{"one"});
  EXPECT_THAT(outcome.out, HasSubstr("- SHARED GPU: "));
  EXPECT_EQ(table().at(0).at("shared_gpu"), "1");
  EXPECT_FALSE(table().at(0).contains("simulated"));
}

TEST_F(Ab, FailuresAndMismatchesGetTheirRowsAndStayOutOfTheMeans) {
  const Outcome outcome = ab(R"sh(
      case $1.$2 in
        candidate.fails) echo "| fails 1 7"; echo "out of | luck" >&2; exit 4 ;;
        base.mute) echo "| other 1 7" ;;
        candidate.differs) echo "| differs 100 18446744073709551616007" ;;
        base.differs) echo "| differs 1 18446744073709551616008" ;;
        candidate.good) echo "| good 3 7" ;;
        *) echo "| $2 1 7" ;;
      esac)sh",
                             quick + Words{"fails", "mute", "differs", "good"});
  EXPECT_EQ(outcome.status, 1);
  EXPECT_THAT(outcome.out,
              AllOf(HasSubstr("| fails | ERROR |"), HasSubstr("out of \\| luck |\n"),
                    HasSubstr("candidate: exit status 4"), HasSubstr("base: printed no line"),
                    HasSubstr("| 100.000 | nan | nan | nan | **NO** |\n"),
                    HasSubstr("candidate/base: 3.000 (1 kernel, ")));
  EXPECT_EQ(where(table(), {{"sum ok", "ERROR"}, {"base ms", "nan"}}).size(), 2);
  EXPECT_EQ(only(table(), {{"sum ok", "NO"}}).at("kernel"), "differs");
}

TEST_F(Ab, AChecksumThatChangesWhenWarmIsAMismatch) {
  const Outcome outcome = ab("echo \"| k 1 ${BENCH_WARM_MS-1}\"", {"k"});
  EXPECT_EQ(outcome.status, 1);
  EXPECT_THAT(outcome.out, AllOf(HasSubstr("**NO**"), HasSubstr("1 or 2000")));
}

TEST_F(Ab, PassesVariablesAndNicenessAndCapturesColumns) {
  const int niceness = getpriority(PRIO_PROCESS, 0);
  if (niceness > 16) GTEST_SKIP() << "the tests run too nice to add 3";
  const Outcome outcome =
      ab(R"sh(echo "got <$X$Y> at $(nice)" >&2; echo "got <out>"; echo "| $2 1 7")sh",
         quick + Words{"--base-env", "X=a,b", "--base-env", "Y==c", "--candidate-env", "X=$Y",
                       "--nice", "3", "--capture", "seen=<(.{1,9})>", "--capture", "nice=-?\\d+$",
                       "k"});
  EXPECT_THAT(outcome.out, HasSubstr("| base seen | candidate seen | base nice | candidate nice | "
                                     "sum ok |"));
  const Row row = only(table(), {{"sum ok", "yes"}});
  EXPECT_EQ(row.at("base seen"), "a,b=c");
  EXPECT_EQ(row.at("candidate seen"), "$Y");
  EXPECT_EQ(number(row, "candidate nice"), niceness + 3);
}

TEST_F(Ab, RecordsAProfileFirstAndReplaysItWhenSteady) {
  scratch.write("profiles/a%2Fb.profile", "stale");
  const Outcome outcome = ab(R"sh(
      ms=5 state=none
      if [ -f "$PROFILE" ]; then state=$(cat "$PROFILE") ms=2
      elif [ -n "$PROFILE" ]; then state=record ms=1; echo replay >"$PROFILE"; fi
      echo "$1 $state" >>"$HERE/log"; echo "| $2 $ms 7")sh",
                             {"--rounds", "1", "--profile-dir", scratch.path("profiles"),
                              "--profile-env", "PROFILE", "a/b"});
  EXPECT_EQ(outcome.status, 0) << outcome.err;
  EXPECT_THAT(log(), ElementsAre("candidate record", "base none", "candidate none", "base none",
                                 "candidate replay"));
  EXPECT_EQ(number(table().at(0), "candidate ms"), 5);
  EXPECT_EQ(number(table().at(0), "steady candidate ms"), 2);
}

TEST_F(Ab, NoShellSeesTheCommand) {
  const std::string command = "echo | k 1 7 > " + scratch.path("file") + " ; $(false) `false`";
  const Outcome outcome = run_moebench({"ab", "--base", command, "--candidate", command, "k"});
  EXPECT_THAT(outcome.out, HasSubstr("; $(false) \\`false\\` k |"));
  EXPECT_FALSE(std::filesystem::exists(scratch.path("file")));
}

TEST_F(Ab, ATimeoutEndsTheGroupAndTheOthersStillRun) {
  const Outcome outcome = ab(R"sh(
      [ "$2" = hangs ] && { sleep 900 & echo $! >"$HERE/log"; echo stuck here; wait; }
      echo "| $2 1 7")sh",
                             quick + Words{"--timeout", "3", "hangs", "fine"});
  EXPECT_EQ(outcome.status, 1);
  EXPECT_THAT(only(table(), {{"kernel", "hangs"}}).at("note"),
              AllOf(StartsWith("base: timed out"), HasSubstr("stuck here")));
  EXPECT_EQ(only(table(), {{"kernel", "fine"}}).at("sum ok"), "yes");
  EXPECT_THAT(still_running(scratch.read("log")), IsEmpty());
}

TEST_F(Ab, AnInterruptEndsTheRanksOfAFrozenLauncherAndKeepsTheFinishedRows) {
  scratch.write("rank", R"sh(echo $$ >>"$1/log"; exec sleep 900)sh");
  const Outcome outcome = ab(fmt::format(R"sh(
      [ "$2" = first ] && {{ echo "| first 1 7"; exit; }}
      : >"$HERE/log"
      {} sh "$HERE/rank" "$HERE" &
      until [ "$(wc -l <"$HERE/log")" -eq 2 ]; do sleep 0.05; done
      kill -STOP $!; kill -TERM $PPID; wait)sh",
                                         join(launcher(2), " ")),
                             quick + Words{"first", "second", "third"});
  EXPECT_EQ(outcome.status, 3);
  EXPECT_THAT(outcome.out, HasSubstr("Interrupted after 1 of 3 kernels"));
  EXPECT_EQ(table().size(), 1);
  EXPECT_EQ(log().size(), 2);
  EXPECT_THAT(still_running(scratch.read("log")), IsEmpty());
}

TEST_F(Ab, RefusesBadInputBeforeRunningAnything) {
  const std::vector<std::pair<Words, std::string>> bad{
      {{"--rounds", "0"}, "--rounds: '0'"},
      {{"--base-env", "X"}, "NAME=VALUE"},
      {{"--base-env", "BENCH_WARM_MS=1"}, "--steady-ms"},
      {{"--capture", "a=("}, "not a regular expression"},
      {{"--capture", "a=x", "--capture", "a=y"}, "another name"},
      {{"--profile-env", "P"}, "go together"},
      {{"--nice", "very"}, "--nice"},
      {{"--out", scratch.write("file", "")}, "cannot write"}};
  for (const auto& [words, message] : bad) {
    const Outcome outcome = ab("echo ran >\"$HERE/log\"", words + Words{"k"});
    EXPECT_EQ(outcome.status, 2) << words[0];
    EXPECT_THAT(outcome.err, HasSubstr(message));
  }
  EXPECT_FALSE(std::filesystem::exists(scratch.path("log")));
  EXPECT_THAT(run_moebench({"ab", "--base", "true"}).err, HasSubstr("--candidate needs"));
  EXPECT_THAT(run_moebench({"ab", "--base", "X=1 true", "--candidate", "true"}).err,
              HasSubstr("--base-env"));
  const Outcome unlisted = ab("echo what is that >&2; exit 1", {});
  EXPECT_EQ(unlisted.status, 2);
  EXPECT_THAT(unlisted.err, AllOf(HasSubstr("--list"), HasSubstr("what is that")));
}

}  // namespace
}  // namespace moebench::test
