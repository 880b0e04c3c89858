#include "run/watchdog/ending.hpp"

#include <algorithm>
#include <cstdio>
#include <future>
#include <thread>

#include "base/clock.hpp"
#include "base/failure.hpp"
#include "base/strings.hpp"

namespace moebench::watch {

void Ending::announce(const std::string& message) const {
  const std::string more =
      ward_.run().empty()
          ? ""
          : fmt::format(
                " The finished cases are in {0}; the same command with --out {0} --resume "
                "measures the rest.",
                one_line(ward_.run().string()));
  // On a terminal the progress line is still open.
  std::fprintf(stderr, "%smoebench: %s.%s\n", isatty(STDERR_FILENO) != 0 ? "\r\x1b[K" : "",
               message.c_str(), more.c_str());
}

bool Ending::attempt(std::function<void()> step) {
  if (stuck_ || ward_.run().empty()) return false;
  std::packaged_task<void()> task(std::move(step));
  std::future<void> result = task.get_future();
  std::thread(std::move(task)).detach();
  const double patience = std::clamp(ward_.timeout_seconds(), 10.0, 30.0);
  double cpu_seconds = 0;
  for (double end = now_seconds() + patience;
       result.wait_for(std::chrono::seconds(1)) != std::future_status::ready;) {
    meanwhile_();
    const ProcessState state = state_of(getpid());
    if (state.cpu_seconds > cpu_seconds + 0.1) {
      cpu_seconds = state.cpu_seconds;
      end = now_seconds() + patience;
    }
    stuck_ = now_seconds() > end;
    if (stuck_) return false;
  }
  return guarded([&] {
           result.get();
           return ExitStatus::success;
         }) == ExitStatus::success;
}

void Ending::settle(const Texts& notes) {
  attempt([&ward = ward_, notes] { settle_rank(ward.run(), ward.rank(), ward.process(), notes); });
}

std::optional<RankImage> Ending::load() {
  const auto image = std::make_shared<std::optional<RankImage>>();
  if (!attempt([&ward = ward_, image] { *image = load_image(ward.run(), ward.rank()); })) return {};
  return std::move(*image);
}

void Ending::store(int rank, RankImage image) {
  attempt(
      [&ward = ward_, rank, owned = std::move(image)] { store_image(ward.run(), rank, owned); });
}

void Ending::write_tables() {
  attempt([&ward = ward_] {
    ward.write_tables();
    std::fflush(stdout);
  });
  if (stuck_) {
    std::fprintf(stderr, "moebench: %s does not answer; run 'moebench report' on it later\n",
                 ward_.run().c_str());
  }
}

Texts ending_notes(const Cause& cause, const std::string& message) {
  return {{"ended", message}, {"ended_by", name_in(reason_names, cause.reason)}};
}

}  // namespace moebench::watch
