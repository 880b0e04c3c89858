#include <fmt/core.h>

#include "troubled_run.hpp"

namespace moebench::test {
namespace {

using ::testing::ContainsRegex;

/// Runs a script on the login host of two nodes that do not share the folder `$local`. In it,
/// `job MISHAP OPTION...` runs the sweep with a rank on each node and prints its exit status.
/// Between nodes both back ends call MPI_Allreduce, so with a fixed piece call 4n starts size n.
class Slurm : public testing::Test {
 protected:
  void run(const std::string& script) {
    const Words preload = with_mishap("");
    const std::string start = fmt::format(
        R"sh(local=$1 program=$2 preload=$3 asan=$4
job() {{
  mishap=$1; shift
  srun -N2 --mpi=pmix env "$preload" "$asan" "MISHAP=$mishap" "$program" {} \
    --choices shm.piece=4M --out "$local/run" "$@"
  echo "exit $?"
}}
count() {{ echo "$1 $(srun -w node1 grep -c ",$1," "$local/run/summary.csv")"; }}
)sh",
        sweep);
    outcome = run_program({source_path("test/run/launch/slurm.sh"), "--local", scratch.path(),
                           "bash", "-c", start + script + "\necho \"left: $(ls -A /dev/shm).\"",
                           "bash", scratch.path(), moebench_path(), preload[1], preload[2]});
  }
  std::string all() const { return outcome.out + outcome.err; }

  Scratch scratch;
  Outcome outcome;
};

#define RUN_OR_SKIP(script) \
  run(script);              \
  if (outcome.status == 77) GTEST_SKIP() << outcome.err

TEST_F(Slurm, AStoppedRankOnEitherNodeIsNamedAndTheRunResumed) {
  RUN_OR_SKIP(R"(job "1 allreduce 4 stop" --timeout 5; count ok
                 job "0 allreduce 4 stop" --timeout 5 --resume; count ok
                 job "" --resume; count ok)");
  EXPECT_THAT(outcome.out, ContainsRegex("exit 3\nok 2\n.*exit 3\nok 4\n.*exit 0\nok 8\nleft: \\."))
      << all();
  EXPECT_THAT(messages(outcome),
              ElementsAre(HasSubstr("'timed operation': rank 1 on node2 did not arrive (stopped"),
                          HasSubstr("resuming"),
                          HasSubstr("'timed operation': rank 0 on node1 did not arrive (stopped"),
                          HasSubstr("resuming")));
}

TEST_F(Slurm, AKilledRankDoesNotLeaveTheOthersWaiting) {
  RUN_OR_SKIP(R"(job "1 allreduce 4 kill"; job "" --resume; count ok)");
  EXPECT_THAT(outcome.out, ContainsRegex("exit [1-9].*exit 0\nok 8\nleft: \\.")) << all();
}

TEST_F(Slurm, AHangInStartUpEnds) {
  RUN_OR_SKIP(R"(job "1 init 0 stop" --timeout 4)");
  EXPECT_THAT(outcome.out, HasSubstr("exit 3\nleft: .")) << all();
  EXPECT_THAT(messages(outcome),
              ElementsAre(HasSubstr("'MPI_Init': rank 1 on node2 did not arrive")));
}

// Slurm counts in minutes and looks at its limits twice a minute, so this takes up to 90 s.
TEST_F(Slurm, TheTimeLimitEndsARunWithTables) {
  if (std::getenv("MOEBENCH_SLOW_TESTS") == nullptr) GTEST_SKIP() << "set MOEBENCH_SLOW_TESTS=1";
  RUN_OR_SKIP(R"(SLURM_TIMELIMIT=1 job "-1 allreduce 8 nap 1e9" --timeout 600; count ok)");
  EXPECT_THAT(outcome.out, ContainsRegex("INCOMPLETE.*exit 3\nok 4\nleft: \\.")) << all();
  EXPECT_THAT(outcome.err, HasSubstr("TIME LIMIT"));
  EXPECT_THAT(messages(outcome), ElementsAre(HasSubstr("SIGTERM reached rank")));
}

// scancel ends a job as the time limit does: SIGCONT and SIGTERM to every process, later SIGKILL.
TEST_F(Slurm, CancellingEndsARunWithTables) {
  RUN_OR_SKIP(R"(job "-1 allreduce 8 nap 1e9" 2> >(while read -r line; do
                   echo "$line" >&2; [[ $line == *mishap* ]] && ((++seen == 2)) && scancel --user root
                 done); count ok)");
  EXPECT_THAT(outcome.out, ContainsRegex("INCOMPLETE.*exit 3\nok 4\nleft: \\.")) << all();
  EXPECT_THAT(messages(outcome), ElementsAre(HasSubstr("SIGTERM reached rank")));
}

}  // namespace
}  // namespace moebench::test
