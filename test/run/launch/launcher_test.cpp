#include "run/launch/launcher.hpp"

#include "support/fixtures.hpp"

namespace moebench::test {
namespace {

using ::testing::FieldsAre;

constexpr int process = 500;

Texts with(Texts more, Texts variables) {
  more.merge(variables);
  return more;
}

Texts batch_script() {
  return {{"SLURM_JOB_ID", "7"},
          {"SLURM_PROCID", "0"},
          {"SLURM_NTASKS", "8"},
          {"SLURM_TASK_PID", "500"}};
}

Texts step() {
  return with({{"SLURM_STEP_ID", "0"}, {"SLURM_STEP_NUM_TASKS", "4"}, {"SLURM_PROCID", "3"}},
              batch_script());
}

Launcher launcher_with(const Texts& variables) {
  return identify_launcher(variables, process, process);
}

auto identify(const Texts& variables) {
  const Launcher one = launcher_with(variables);
  return std::tuple(one.name, one.task, one.tasks, one.bootstrap, one.direct);
}

TEST(Launcher, AShellOfAJobIsNoLaunch) {
  for (const Texts& variables :
       {Texts{}, batch_script(), with({{"SLURM_STEP_ID", "4294967290"}}, step()),
        with({{"SLURM_STEP_ID", "-6"}}, step())}) {
    EXPECT_THAT(identify(variables), FieldsAre("", 0, 0, Bootstrap::none, false));
  }
}

TEST(Launcher, AStepCountsItsOwnTasksAndNotTheJobs) {
  EXPECT_THAT(identify(step()), FieldsAre("srun", 3, 4, Bootstrap::none, true));
  EXPECT_THAT(identify(with({{"PMIX_RANK", "3"}, {"PMIX_NAMESPACE", "slurm.pmix.7.0"}}, step())),
              FieldsAre("srun", 3, 4, Bootstrap::pmix, true));
  EXPECT_THAT(identify(with({{"PMI_RANK", "3"}, {"PMI_JOBID", "7.0"}}, step())),
              FieldsAre("srun", 3, 4, Bootstrap::pmi, true));
}

TEST(Launcher, OneInsideAStepWinsOverTheStep) {
  const Texts open_mpi{
      {"OMPI_COMM_WORLD_RANK", "9"}, {"OMPI_COMM_WORLD_SIZE", "16"}, {"PMIX_RANK", "9"}};
  EXPECT_THAT(identify(with(open_mpi, step())), FieldsAre("mpirun", 9, 16, Bootstrap::pmix, true));
  const Texts hydra{{"PMI_RANK", "9"}, {"PMI_SIZE", "16"}, {"MPI_LOCALRANKID", "1"}};
  EXPECT_THAT(identify(with(hydra, step())), FieldsAre("mpiexec", 9, 16, Bootstrap::pmi, true));
  EXPECT_THAT(identify(with({{"PMIX_RANK", "9"}, {"PMIX_NAMESPACE", "prterun-1"}}, step())),
              FieldsAre("mpiexec", 9, 0, Bootstrap::pmix, true));
}

TEST(Launcher, TellsLaunchesApartAndNamesOnlySrunsOwnStep) {
  const Texts task = with({{"PMIX_RANK", "3"}, {"PMIX_NAMESPACE", "slurm.pmix.7.0"}}, step());
  const std::string id = launcher_with(task).launch_id;
  EXPECT_EQ(launcher_with(with({{"PMIX_RANK", "2"}, {"SLURM_PROCID", "2"}}, task)).launch_id, id);
  EXPECT_NE(launcher_with(with({{"SLURM_STEP_ID", "1"}}, task)).launch_id, id);
  EXPECT_EQ(launcher_with(batch_script()).launch_id, "");
  EXPECT_EQ(launcher_with(task).slurm_step, "7.0");
  EXPECT_EQ(launcher_with(with({{"OMPI_COMM_WORLD_RANK", "3"}}, task)).slurm_step, "");
}

TEST(Launcher, AChildOfATaskIsNotTheTask) {
  EXPECT_FALSE(identify_launcher(step(), process + 1, process + 1).direct);
  EXPECT_FALSE(identify_launcher({{"OMPI_COMM_WORLD_RANK", "0"}}, process + 1, process).direct);
}

}  // namespace
}  // namespace moebench::test
