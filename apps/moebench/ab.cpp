#include "tools/ab/ab.hpp"

#include "commands.hpp"
#include "record/claim.hpp"

namespace moebench {
Command ab_command() {
  return {.name = "ab",
          .summary = "Compare two programs kernel by kernel, cold and steady",
          .examples = {"moebench ab --base 'old/moebench kernel' --candidate 'new/moebench kernel'",
                       "moebench ab --base 'mpirun -np 8 moebench kernel --backend nccl' "
                       "--candidate 'mpirun -np 8 moebench kernel --backend nccl' "
                       "--candidate-env NCCL_ALGO=Tree allreduce_16m"},
          .options = ab_options(),
          .run = [](const Arguments& arguments, const std::string& /*command_line*/) {
            std::optional<OutputLock> lock;
            if (arguments.given("--out")) lock.emplace(arguments.text("--out"), "ab");
            return run_ab(arguments);
          }};
}

}  // namespace moebench
