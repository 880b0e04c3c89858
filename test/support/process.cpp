#include "support/process.hpp"

#include <fcntl.h>
#include <spawn.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/error.hpp"
#include "support/fixtures.hpp"

namespace moebench::test {

Outcome run_program(const Words& command) {
  const Scratch scratch;
  posix_spawn_file_actions_t actions;
  posix_spawn_file_actions_init(&actions);
  posix_spawn_file_actions_addopen(&actions, 0, "/dev/null", O_RDONLY, 0);
  posix_spawn_file_actions_addopen(&actions, 1, scratch.write("out", "").c_str(), O_WRONLY, 0);
  posix_spawn_file_actions_addopen(&actions, 2, scratch.write("err", "").c_str(), O_WRONLY, 0);
  Words words = command;
  std::vector<char*> argv;
  for (std::string& word : words) argv.push_back(word.data());
  argv.push_back(nullptr);
  pid_t child = 0;
  const int failure = posix_spawnp(&child, argv[0], &actions, nullptr, argv.data(), environ);
  posix_spawn_file_actions_destroy(&actions);
  if (failure != 0) throw RunError("cannot start {}", command[0]);
  int status = 0;
  waitpid(child, &status, 0);
  const std::string err = scratch.read("err");
  // A sanitizer's exit status may be the one that a test expects, or be lost with a child's.
  EXPECT_THAT(err, Not(testing::ContainsRegex(": runtime error: |ERROR: [A-Za-z]+Sanitizer")));
  return {WIFEXITED(status) ? WEXITSTATUS(status) : 128 + WTERMSIG(status), scratch.read("out"),
          err};
}

std::string moebench_path() { return MOEBENCH_PROGRAM; }

Words launcher(int ranks) {
  return {MOEBENCH_MPIEXEC, MOEBENCH_MPIEXEC_RANKS, std::to_string(ranks)};
}

Outcome run_moebench(const Words& arguments) {
  return run_program(Words{moebench_path()} + arguments);
}

Outcome launch_moebench(int ranks, const Words& arguments, const Words& environment) {
  return run_program(launcher(ranks) + Words{"env"} + environment + Words{moebench_path()} +
                     arguments);
}

Words operator+(Words first, const Words& second) {
  first.insert(first.end(), second.begin(), second.end());
  return first;
}

}  // namespace moebench::test
