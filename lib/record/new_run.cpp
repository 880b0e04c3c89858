#include "record/new_run.hpp"

#include <array>
#include <ctime>
#include <random>

#include "base/error.hpp"
#include "record/run_directory.hpp"

namespace moebench {

std::string named_run(const Arguments& arguments) {
  if (!arguments.given("--out")) return "";
  if (arguments.text("--out").empty()) throw InputError("--out is empty; name a new folder");
  return arguments.text("--out");
}

std::filesystem::path choose_new_run(const Arguments& arguments) {
  std::filesystem::path run = named_run(arguments);
  if (run.empty()) run = fresh_run_name("");
  require_unused(run);
  return run;
}

std::string new_run_id() { return fmt::format("{:08x}", std::random_device()()); }

std::string utc_time_stamp() {
  const std::time_t now = std::time(nullptr);
  std::tm utc{};
  std::array<char, 32> text{};
  std::strftime(text.data(), text.size(), "%Y-%m-%dT%H:%M:%SZ", gmtime_r(&now, &utc));
  return text.data();
}

}  // namespace moebench
