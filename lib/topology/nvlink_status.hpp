#pragma once

#include <chrono>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace moebench {

/// One GPU's part of `nvidia-smi nvlink --status`.
struct GpuStatus {
  int index = 0;
  std::string name;
  std::vector<double> active_bytes_per_second;  ///< Of each active link, one way.
  std::vector<int> inactive;                    ///< Link numbers.
  bool all_inactive = false;                    ///< nvidia-smi then lists none of them.
  /// Links that save power while idle. They wake when used, and meanwhile tell no rate.
  std::size_t asleep = 0;

  std::size_t links_up() const { return active_bytes_per_second.size() + asleep; }
};

/// Whether any line tells a link's state. Other output lists "GPU 0: ..." too.
bool has_nvlink_status(std::string_view text);

/// Passes over prompts and other foreign lines. Throws InputError, naming `source_name`.
std::vector<GpuStatus> parse_nvlink_status(std::string_view text, std::string_view source_name);

/// What `nvidia-smi nvlink --status` prints here. Nothing if the program is absent, fails, prints
/// nothing or outlasts `patience`.
std::optional<std::string> live_nvlink_status(
    const std::string& program = "nvidia-smi",
    std::chrono::milliseconds patience = std::chrono::seconds(15));

}  // namespace moebench
