#include "topology/nvlink_status.hpp"

#include <algorithm>
#include <set>

#include "base/error.hpp"
#include "base/process.hpp"
#include "base/strings.hpp"
#include "base/units.hpp"
#include "text/text_file.hpp"
#include "topology/machine.hpp"

namespace moebench {
namespace {

constexpr std::string_view remedy = "save one node's 'nvidia-smi nvlink --status' again";
constexpr std::size_t npos = std::string_view::npos;

struct Entry {
  int number = 0;
  std::string_view rest;
};

/// Finds "<label> 3: rest" anywhere in the line, since srun and pdsh put a prefix before it.
std::optional<Entry> find_entry(std::string_view line, std::string_view label) {
  const std::size_t start = lower(line).find(label);
  const std::size_t colon = line.find(':', start);
  if (colon == npos) return std::nullopt;
  const std::size_t digits = start + label.size();
  const auto number = to_integer(line.substr(digits, colon - digits));
  if (!number || *number < 0 || *number >= std::int64_t{most_devices}) return std::nullopt;
  return Entry{static_cast<int>(*number), trim(line.substr(colon + 1))};
}

/// Text that went through a web page or a word processor has no-break spaces.
std::string with_plain_spaces(std::string_view line) {
  std::string plain;
  for (std::size_t at = 0; at < line.size(); ++at) {
    const bool no_break = line.substr(at).starts_with("\u00a0");
    plain += no_break || line[at] == '\t' ? ' ' : line[at];
    if (no_break) ++at;
  }
  return plain;
}

/// False if the state is not a rate, "<inactive>" or a kind of sleep.
bool add_link(GpuStatus& gpu, const Entry& link) {
  const std::string_view state = link.rest;
  const double rate =
      state.ends_with("GB/s") ? to_finite(state.substr(0, state.size() - 4)).value_or(-1) : -1;
  if (lower(state).find("sleep") != npos) {
    ++gpu.asleep;
  } else if (lower(state) == "<inactive>" || rate == 0) {
    gpu.inactive.push_back(link.number);
  } else if (rate > 0 && rate < 1e6) {
    gpu.active_bytes_per_second.push_back(rate * 1e9);
  } else {
    return false;
  }
  return true;
}

bool says_all_inactive(std::string_view line) {
  return lower(line).find("all links are inactive") != npos;
}

}  // namespace

bool has_nvlink_status(std::string_view text) {
  for (bool after_gpu = false; !text.empty();) {
    const std::string line = with_plain_spaces(take_line(text));
    GpuStatus any;
    const auto link = find_entry(line, "link ");
    if (after_gpu && ((link && add_link(any, *link)) || says_all_inactive(line))) return true;
    after_gpu = after_gpu || find_entry(line, "gpu ");
  }
  return false;
}

std::vector<GpuStatus> parse_nvlink_status(std::string_view text, std::string_view source_name) {
  std::vector<GpuStatus> gpus;
  std::set<int> links_seen;
  for (std::size_t number = 1; !text.empty(); ++number) {
    const std::string line = with_plain_spaces(take_line(text));
    const auto error = [&](std::string_view cause) {
      return InputError("{}:{}: '{}' {}; {}", source_name, number, excerpt(trim(line)), cause,
                        remedy);
    };
    if (trim(line).starts_with('#')) continue;
    if (const auto gpu = find_entry(line, "gpu ")) {
      const auto same = [&](const GpuStatus& known) { return known.index == gpu->number; };
      if (std::ranges::any_of(gpus, same)) throw error("repeats a GPU");
      gpus.push_back({gpu->number, excerpt(trim(gpu->rest.substr(0, gpu->rest.find("(UUID"))))});
      links_seen.clear();
    } else if (const auto link = find_entry(line, "link ")) {
      if (gpus.empty()) throw error("comes before any GPU");
      if (!links_seen.insert(link->number).second) throw error("repeats a link");
      if (!add_link(gpus.back(), *link)) throw error("has neither a rate in GB/s nor <inactive>");
    } else if (!gpus.empty() && says_all_inactive(line)) {
      gpus.back().all_inactive = true;
    } else if (trim(line).starts_with("Link ")) {
      throw error("is no link's status");
    }
  }
  if (gpus.empty()) {
    throw InputError("{} is not NVLink status: it has no line such as 'GPU 0: ...'; {}",
                     source_name, remedy);
  }
  return gpus;
}

std::optional<std::string> live_nvlink_status(const std::string& program,
                                              std::chrono::milliseconds patience) {
  ProcessResult result =
      run_process({.words = {program, "nvlink", "--status"},
                   .timeout_seconds = std::chrono::duration<double>(patience).count()});
  if (!result.succeeded() || trim(result.out).empty()) return std::nullopt;
  return std::move(result.out);
}

}  // namespace moebench
