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

TEST(Launcher, HydraWinsOverThePmixOfTheStepThatHoldsItsProxies) {
  const Texts proxy = with({{"PMIX_RANK", "3"}, {"PMIX_NAMESPACE", "slurm.pmix.7.0"}}, step());
  const Texts rank = with({{"PMI_RANK", "9"}, {"PMI_SIZE", "16"}, {"MPI_LOCALRANKID", "1"}}, proxy);
  EXPECT_THAT(identify(rank), FieldsAre("mpiexec", 9, 16, Bootstrap::pmi, true));
  EXPECT_EQ(launcher_with(rank).slurm_step, "");
  EXPECT_NE(launcher_with(rank).launch_id, launcher_with(proxy).launch_id);
}

auto place(const Texts& variables) {
  const Launcher one = launcher_with(variables);
  return std::pair(one.local_task, one.local_tasks);
}

TEST(Launcher, EachTellsATasksPlaceOnItsHost) {
  const Texts daemons =
      with({{"SLURM_LOCALID", "0"}, {"SLURM_NODEID", "0"}, {"SLURM_STEP_TASKS_PER_NODE", "1(x4)"}},
           step());
  for (const Texts& own : {
           Texts{{"OMPI_COMM_WORLD_RANK", "9"},
                 {"OMPI_COMM_WORLD_LOCAL_RANK", "1"},
                 {"OMPI_COMM_WORLD_LOCAL_SIZE", "8"}},
           Texts{{"PMI_RANK", "9"}, {"MPI_LOCALRANKID", "1"}, {"MPI_LOCALNRANKS", "8"}},
           Texts{{"PMI_RANK", "9"}, {"PMI_LOCAL_RANK", "1"}, {"PMI_LOCAL_SIZE", "8"}},
           Texts{{"PMIX_RANK", "9"}, {"PALS_LOCAL_RANKID", "1"}, {"PALS_LOCAL_SIZE", "8"}},
       }) {
    EXPECT_EQ(place(own), std::pair(1, 8));
    EXPECT_EQ(place(with(own, daemons)), std::pair(1, 8));
  }
  EXPECT_EQ(place({{"PMI_RANK", "9"}, {"PALS_LOCAL_RANKID", "1"}}), std::pair(0, 0));
}

TEST(Launcher, SlurmsListOfTasksIsReadForThisNode) {
  const auto on = [](const char* node, const char* list) {
    return place(
        with({{"SLURM_LOCALID", "1"}, {"SLURM_NODEID", node}, {"SLURM_STEP_TASKS_PER_NODE", list}},
             step()));
  };
  EXPECT_EQ(on("11", "4(x12),3,2(x2)"), std::pair(1, 4));
  EXPECT_EQ(on("12", "4(x12),3,2(x2)"), std::pair(1, 3));
  EXPECT_EQ(on("14", "4(x12),3,2(x2)"), std::pair(1, 2));
  for (const char* unusable : {"4,4", "", "1(x3)", "4(x", "x,4,4", "4(x-1),4"})
    EXPECT_EQ(on("2", unusable), std::pair(0, 0)) << unusable;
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
