#include "ab/ab.hpp"

#include <cstdlib>

#include "ab/setup.hpp"
#include "commands.hpp"

namespace moebench {
namespace {

/// By the launcher's variables: the programs could not start MPI below a process that had.
bool is_later_rank() {
  for (const char* name : {"OMPI_COMM_WORLD_RANK", "PMIX_RANK", "PMI_RANK"}) {
    if (const char* rank = std::getenv(name)) return std::string_view(rank) != "0";
  }
  return false;
}

ExitStatus run(const Arguments& arguments, const std::string& /*command_line*/) {
  return is_later_rank() ? ExitStatus::success : run_ab(arguments);
}

}  // namespace

Command ab_command() {
  return {.name = "ab",
          .summary = "Compare two programs kernel by kernel, cold and steady",
          .examples = {"moebench ab --base 'old/moebench kernel' --candidate 'new/moebench kernel'",
                       "moebench ab --base 'mpirun -np 8 moebench kernel --backend nccl' "
                       "--candidate 'mpirun -np 8 moebench kernel --backend nccl' "
                       "--candidate-env NCCL_ALGO=Tree allreduce_16m"},
          .options = ab_options(),
          .run = run,
          // So that MPI is never started for it.
          .parallel = true};
}

}  // namespace moebench
