#include "run/watchdog/run_saver.hpp"

#include <algorithm>
#include <cstdio>
#include <future>
#include <thread>

#include "base/clock.hpp"
#include "base/error.hpp"
#include "base/strings.hpp"
#include "record/keys.hpp"

namespace moebench::watch {

void RunSaver::report(const Cause& cause, const std::string& message) {
  const std::string more =
      monitor_.run().empty()
          ? ""
          : fmt::format(
                " The finished cases are in {0}; the same command with --out {0} --resume "
                "measures the rest.",
                one_line(monitor_.run().string()));
  // On a terminal the progress line is still open.
  std::fprintf(stderr, "%smoebench: %s.%s\n", isatty(STDERR_FILENO) != 0 ? "\r\x1b[K" : "",
               message.c_str(), more.c_str());
  write_rank_file({{keys::ended, message}, {keys::ended_by, name_in(reason_names, cause.reason)}});
  if (!monitor_.shares_run()) return;
  attempt([&monitor = monitor_] {
    monitor.write_tables();
    std::fflush(stdout);
  });
  if (stuck_) {
    std::fprintf(stderr, "moebench: %s does not answer; run 'moebench report' on it later\n",
                 monitor_.run().c_str());
  }
}

bool RunSaver::attempt(std::function<void()> step) {
  if (stuck_ || monitor_.run().empty()) return false;
  std::packaged_task<void()> task(std::move(step));
  std::future<void> result = task.get_future();
  std::thread(std::move(task)).detach();
  const double stall_seconds = std::clamp(monitor_.timeout_seconds(), 10.0, 30.0);
  double cpu_seconds = 0;
  for (double end = now_seconds() + stall_seconds;
       result.wait_for(std::chrono::seconds(1)) != std::future_status::ready;) {
    meanwhile_();
    const ProcessState state = state_of(getpid());
    if (state.cpu_seconds > cpu_seconds + 0.1) {
      cpu_seconds = state.cpu_seconds;
      end = now_seconds() + stall_seconds;
    }
    stuck_ = now_seconds() > end;
    if (stuck_) return false;
  }
  return guarded([&] {
           result.get();
           return ExitStatus::success;
         }) == ExitStatus::success;
}

void RunSaver::write_rank_file(const Texts& notes) {
  attempt([&monitor = monitor_, notes] {
    remove_partial_files_of(monitor.run(), monitor.rank(), monitor.process());
    settle_rank(monitor.run(), monitor.rank(), monitor.journal(), notes);
  });
}

std::optional<RankImage> RunSaver::load() {
  const auto image = std::make_shared<std::optional<RankImage>>();
  if (!attempt(
          [&monitor = monitor_, image] { *image = load_image(monitor.run(), monitor.rank()); }))
    return {};
  return std::move(*image);
}

void RunSaver::store(int rank, RankImage image) {
  attempt([&monitor = monitor_, rank, owned = std::move(image)] {
    store_image(monitor.run(), rank, owned);
  });
}

}  // namespace moebench::watch
