#include "tools/ab/ab.hpp"

#include <sys/resource.h>

#include <cstdio>

#include "base/files.hpp"
#include "base/strings.hpp"
#include "tools/ab/ab_table.hpp"

namespace moebench {
namespace {

/// The programs inherit it.
void add_niceness(int step) {
  if (step == 0 || setpriority(PRIO_PROCESS, 0, getpriority(PRIO_PROCESS, 0) + step) == 0) return;
  throw InputError("--nice {}: {}; give a positive step, which needs no privilege", step,
                   system_reason());
}

}  // namespace

ExitStatus run_ab(const Arguments& arguments) {
  const AbSetup setup = read_ab_setup(arguments);
  const std::filesystem::path out = arguments.text("--out");
  if (arguments.given("--out")) require_writable_folder(out, "--out");
  if (!setup.profile_folder.empty()) require_writable_folder(setup.profile_folder, "--profile-dir");
  add_niceness(setup.nice);

  Interrupts interrupts;
  const std::vector<std::string> kernels =
      setup.kernels.empty() ? list_kernels(setup) : setup.kernels;
  std::string markdown;
  const auto show = [&](const std::string& text) {
    markdown += text;
    std::fputs(text.c_str(), stdout);
    std::fflush(stdout);
  };
  show(ab_header(setup));
  std::vector<Duel> duels;
  ExitStatus status = ExitStatus::success;
  for (std::size_t i = 0; i < kernels.size() && interrupts.pending() == 0; ++i) {
    Duel duel = run_duel(setup, kernels[i]);
    if (duel.outcome == Duel::Outcome::interrupted) break;
    if (duel.outcome != Duel::Outcome::agreed) status = ExitStatus::verdict_failed;
    show(ab_row(setup, duel));
    duels.push_back(std::move(duel));
  }
  show(ab_footer(setup, duels));
  if (interrupts.take() != 0) {
    show(fmt::format("\nInterrupted after {} of {}.\n", duels.size(),
                     counted(kernels.size(), "kernel")));
    status = ExitStatus::unfinished;
  }
  if (!out.empty()) {
    replace_file(out / "ab.csv", ab_csv(setup, duels));
    replace_file(out / "ab.md", markdown);
  }
  return status;
}

}  // namespace moebench
