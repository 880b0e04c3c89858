#include <dlfcn.h>
#include <fmt/core.h>

#include <array>
#include <cstdint>

#include "bench/node/state.hpp"

// NVML comes with the driver, but its header does not. These declarations are tested against a
// library that is built on that header.
namespace moebench {
namespace {

using NvmlGpu = void*;
using NvmlCount = unsigned long long;  // NOLINT(google-runtime-int)

constexpr int nvml_missing = -1, nvml_lost = 15, nvml_needs_reset = 16;
constexpr unsigned most_nvlinks = 36;

struct NvmlPci {
  std::array<char, 16> short_id;
  unsigned domain, bus, device, device_id, subsystem_id;
  std::array<char, 32> id;
};

struct NvmlField {
  unsigned field, link;
  std::int64_t time, latency;
  int type, status;
  std::uint64_t value;
};

/// 0 on success. It stays loaded and started, since starting is slow.
template <class... Arguments>
int nvml(const char* name, Arguments... arguments) {
  static void* const library = dlopen("libnvidia-ml.so.1", RTLD_LAZY);
  void* function = library != nullptr ? dlsym(library, name) : nullptr;
  if (function == nullptr) return nvml_missing;
  return reinterpret_cast<int (*)(Arguments...)>(function)(arguments...);
}

bool nvml_started() {
  static const bool started = nvml("nvmlInit_v2") == 0;
  return started;
}

template <class... Gpu>
std::string nvml_text(const char* function, Gpu... gpu) {
  std::array<char, 128> text{};
  const int status = nvml(function, gpu..., text.data(), unsigned{text.size() - 1});
  return status == 0 ? text.data() : "";
}

/// Collects the readings that one GPU supports.
struct NvmlReader {
  NvmlGpu gpu = nullptr;
  Facts readings;

  bool succeeded(int status) {
    if (status == nvml_lost || status == nvml_needs_reset) readings["lost"] = 1;
    return status == 0;
  }

  template <class Value = unsigned, class... Choices>
  bool add(const char* reading, const char* function, Choices... choices) {
    Value value = 0;
    if (!succeeded(nvml(function, gpu, choices..., &value))) return false;
    readings[reading] += static_cast<double>(value);
    return true;
  }

  void add_load() {
    constexpr int multiprocessors = 1, die = 0;
    add("clock_MHz", "nvmlDeviceGetClockInfo", multiprocessors);
    add("max_clock_MHz", "nvmlDeviceGetMaxClockInfo", multiprocessors);
    add("temperature_C", "nvmlDeviceGetTemperature", die);
    if (!add<NvmlCount>("throttle_reasons", "nvmlDeviceGetCurrentClocksEventReasons"))
      add<NvmlCount>("throttle_reasons", "nvmlDeviceGetCurrentClocksThrottleReasons");
  }

  void add_memory() {
    constexpr int corrected = 0, uncorrected = 1, since_start = 0;
    add<NvmlCount>("ecc_corrected", "nvmlDeviceGetTotalEccErrors", corrected, since_start);
    add<NvmlCount>("ecc_uncorrected", "nvmlDeviceGetTotalEccErrors", uncorrected, since_start);
    std::array<unsigned, 4> words{};
    unsigned* const at = words.data();
    if (succeeded(nvml("nvmlDeviceGetEccMode", gpu, at, at + 1))) readings["ecc_on"] = words[0];
    if (!succeeded(nvml("nvmlDeviceGetRemappedRows", gpu, at, at + 1, at + 2, at + 3))) return;
    readings["remapped_rows"] = words[0] + words[1];
    readings["remap_pending"] = words[2];
    readings["remap_failed"] = words[3];
  }

  void add_pcie() {
    add("pcie_width", "nvmlDeviceGetCurrPcieLinkWidth");
    add("max_pcie_width", "nvmlDeviceGetMaxPcieLinkWidth");
    add("max_pcie_generation", "nvmlDeviceGetMaxPcieLinkGeneration");
    add("pcie_replays", "nvmlDeviceGetPcieReplayCounter");
  }

  /// Blackwell has these fields in place of the older counters.
  void add_field(const char* reading, unsigned field, unsigned link) {
    constexpr int of_32_bits = 1;
    NvmlField answer{.field = field, .link = link};
    if (!succeeded(nvml("nvmlDeviceGetFieldValues", gpu, 1, &answer)) || answer.status != 0) return;
    readings[reading] += static_cast<double>(
        answer.type == of_32_bits ? static_cast<std::uint32_t>(answer.value) : answer.value);
  }

  void add_nvlinks() {
    constexpr int replay = 0, recovery = 1, flit_crc = 2, data_crc = 3;
    constexpr unsigned bad_packets_field = 208, recoveries_field = 215;
    const char* const counter = "nvmlDeviceGetNvLinkErrorCounter";
    for (unsigned link = 0; link < most_nvlinks; ++link) {
      if (!add("nvlinks_up", "nvmlDeviceGetNvLinkState", link)) continue;
      readings["nvlinks"] += 1;
      if (add<NvmlCount>("nvlink_recoveries", counter, link, recovery)) {
        for (const int kind : {replay, flit_crc, data_crc})
          add<NvmlCount>("nvlink_errors", counter, link, kind);
      } else {
        add_field("nvlink_recoveries", recoveries_field, link);
        add_field("nvlink_errors", bad_packets_field, link);
      }
    }
  }
};

}  // namespace

std::vector<PartState> read_gpu_states() {
  unsigned count = 0;
  if (!nvml_started() || nvml("nvmlDeviceGetCount_v2", &count) != 0) return {};
  std::vector<PartState> states;
  for (unsigned index = 0; index < count; ++index) {
    PartState state{.part = fmt::format("GPU {}", index)};
    NvmlReader reader;
    if (reader.succeeded(nvml("nvmlDeviceGetHandleByIndex_v2", index, &reader.gpu))) {
      if (NvmlPci pci{}; reader.succeeded(nvml("nvmlDeviceGetPciInfo_v3", reader.gpu, &pci)))
        state.bus_id = fmt::format("{:04x}:{:02x}:{:02x}.0", pci.domain, pci.bus, pci.device);
      state.identity = {{"model", nvml_text("nvmlDeviceGetName", reader.gpu)},
                        {"driver", nvml_text("nvmlSystemGetDriverVersion")},
                        {"firmware", nvml_text("nvmlDeviceGetVbiosVersion", reader.gpu)}};
      reader.add("power_limit_mW", "nvmlDeviceGetEnforcedPowerLimit");
      reader.add_load();
      reader.add_memory();
      reader.add_pcie();
      reader.add_nvlinks();
    }
    state.readings = std::move(reader.readings);
    // One that this user may not open belongs to another job.
    if (!state.readings.empty()) states.push_back(std::move(state));
  }
  return states;
}

Facts read_gpu_load(const std::string& bus_id) {
  NvmlReader reader;
  if (nvml_started() && nvml("nvmlDeviceGetHandleByPciBusId_v2", bus_id.c_str(), &reader.gpu) == 0)
    reader.add_load();
  return reader.readings;
}

}  // namespace moebench
