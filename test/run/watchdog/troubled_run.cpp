#include "troubled_run.hpp"

#include <fmt/core.h>
#include <sys/prctl.h>
#include <sys/wait.h>

#include <algorithm>

namespace moebench::test {
namespace fs = std::filesystem;

Words with_mishap(const std::string& mishap) {
  return {"env", "LD_PRELOAD=" MISHAP_LIBRARY,
          "ASAN_OPTIONS=detect_leaks=0:verify_asan_link_order=0", "MISHAP=" + mishap};
}

Outcome run_to_the_end(const Words& command) {
  prctl(PR_SET_CHILD_SUBREAPER, 1);
  Outcome outcome = run_program(Words{"timeout", "--foreground", "--signal=KILL", "200"} + command);
  while (wait(nullptr) > 0) {
  }
  // Open MPI 4.1's mpirun now and then crashes or hangs in PMIx_server_finalize, after the job has
  // ended and it has printed the job's status.
  const std::string label = "Exit code:";
  if (const auto at = outcome.err.find(label); outcome.status > 128 && at != std::string::npos)
    outcome.status = std::stoi(outcome.err.substr(at + label.size()));
  return outcome;
}

Words messages(const Outcome& outcome) {
  Words lines = split(outcome.err, '\n');
  std::erase_if(lines, [](const std::string& line) {
    return !line.starts_with("moebench: ") || line.starts_with("moebench: warning");
  });
  return lines;
}

Words with_tmpfs(const std::string& folder, const std::string& size) {
  fs::create_directories(folder);
  Words words{"unshare",
              "--mount",
              "sh",
              "-c",
              fmt::format("mount -t tmpfs -o size={} tmpfs \"$0\" && exec \"$@\"", size),
              folder};
  return run_program(words + Words{"true"}).status == 0 ? words : Words{};
}

Words TroubledRun::words(const std::string& mishap, const std::string& more) const {
  return launcher(ranks_) + with_mishap(mishap) +
         Words{"MISHAP_LOG=" + scratch.path("log"), moebench_path()} +
         split(trim(command_ + " " + more), ' ') + Words{"--out", path()};
}

Outcome TroubledRun::hang(const std::string& mishap) const {
  Outcome outcome;
  for (const char* timeout : {"1", "5", "30"}) {
    clear();
    outcome = launch(mishap, std::string("--timeout ") + timeout);
    if (outcome.err.find("(mishap)") < outcome.err.find("no progress")) break;
  }
  return outcome;
}

void TroubledRun::clear() const {
  for (const auto& entry : fs::directory_iterator(scratch.path())) fs::remove_all(entry);
}

std::string TroubledRun::path(const std::string& name) const {
  return scratch.path(name.empty() ? "run" : "run/" + name);
}

Rows TroubledRun::cases(const std::string& status) const {
  return where(read_csv(path("summary.csv")), {{"status", status}});
}

Words TroubledRun::files() const {
  Words names;
  for (const auto& entry : fs::directory_iterator(path("raw")))
    names.push_back(entry.path().filename());
  std::ranges::sort(names);
  return names;
}

testing::AssertionResult kept(const Rows& before, const Rows& after) {
  for (const Row& row : before) {
    if (where(after, row).size() != 1)
      return testing::AssertionFailure() << "lost or changed: " << testing::PrintToString(row);
  }
  return testing::AssertionSuccess();
}

}  // namespace moebench::test
