#include <nvml.h>

#include <algorithm>
#include <array>
#include <atomic>
#include <cstdio>
#include <cstdlib>
#include <sstream>
#include <string>

// NVML for MOEBENCH_SIM_GPUS sound H100s, at the simulator's addresses. MOEBENCH_SIM_NVML changes
// them with words such as "3.width=8". A value of "+" rises with each listing of the GPUs, and
// "A>B" is B from the third listing on, which in a run of `node` is the one after the tests.

struct nvmlDevice_st {
  unsigned index = 0;
};

namespace {

constexpr unsigned first_bus = 0xA0;
constexpr unsigned links = 18;

std::atomic<unsigned>& listings() {
  static std::atomic<unsigned> count = 0;
  return count;
}

unsigned gpu_count() {
  const char* count = std::getenv("MOEBENCH_SIM_GPUS");
  return std::min(count != nullptr ? static_cast<unsigned>(std::stoul(count)) : 8U, 16U);
}

unsigned setting(nvmlDevice_t gpu, const std::string& name, unsigned usual = 0) {
  const char* all = std::getenv("MOEBENCH_SIM_NVML");
  std::istringstream words(all != nullptr ? all : "");
  const std::string start = std::to_string(gpu->index) + '.' + name + '=';
  for (std::string word; words >> word;) {
    if (!word.starts_with(start)) continue;
    const std::string value = word.substr(start.size());
    if (value == "+") return 5 * listings();
    return std::stoul(listings() >= 3 ? value.substr(value.find('>') + 1) : value, nullptr, 0);
  }
  return usual;
}

template <class Value>
nvmlReturn_t answer(nvmlDevice_t gpu, Value* value, const std::string& name, unsigned usual = 0) {
  if (setting(gpu, "lost") != 0) return NVML_ERROR_GPU_IS_LOST;
  *value = static_cast<Value>(setting(gpu, name, usual));
  return NVML_SUCCESS;
}

nvmlReturn_t answer_text(char* text, unsigned length, const std::string& value) {
  if (value.size() >= length) return NVML_ERROR_INSUFFICIENT_SIZE;
  std::snprintf(text, length, "%s", value.c_str());
  return NVML_SUCCESS;
}

}  // namespace

nvmlReturn_t nvmlInit_v2() { return NVML_SUCCESS; }

nvmlReturn_t nvmlSystemGetDriverVersion(char* version, unsigned length) {
  nvmlDevice_st first;
  return answer_text(version, length, std::to_string(setting(&first, "driver", 580)) + ".65.06");
}

nvmlReturn_t nvmlDeviceGetCount_v2(unsigned* count) {
  ++listings();
  *count = gpu_count();
  return NVML_SUCCESS;
}

nvmlReturn_t nvmlDeviceGetHandleByIndex_v2(unsigned index, nvmlDevice_t* gpu) {
  static auto gpus = [] {
    std::array<nvmlDevice_st, 16> all;
    for (unsigned i = 0; i < all.size(); ++i) all[i].index = i;
    return all;
  }();
  if (index >= gpu_count()) return NVML_ERROR_INVALID_ARGUMENT;
  *gpu = &gpus[index];
  return setting(*gpu, "lost") != 0 ? NVML_ERROR_GPU_IS_LOST : NVML_SUCCESS;
}

nvmlReturn_t nvmlDeviceGetHandleByPciBusId_v2(const char* id, nvmlDevice_t* gpu) {
  return nvmlDeviceGetHandleByIndex_v2(std::stoul(id + 5, nullptr, 16) - first_bus, gpu);
}

nvmlReturn_t nvmlDeviceGetPciInfo_v3(nvmlDevice_t gpu, nvmlPciInfo_t* pci) {
  *pci = {.bus = first_bus + gpu->index, .pciDeviceId = 0x233010DE};
  return NVML_SUCCESS;
}

nvmlReturn_t nvmlDeviceGetName(nvmlDevice_t /*gpu*/, char* name, unsigned length) {
  return answer_text(name, length, "Simulated GPU");
}

nvmlReturn_t nvmlDeviceGetVbiosVersion(nvmlDevice_t gpu, char* version, unsigned length) {
  return answer_text(version, length, "96.00." + std::to_string(setting(gpu, "firmware", 74)));
}

nvmlReturn_t nvmlDeviceGetEnforcedPowerLimit(nvmlDevice_t gpu, unsigned* limit) {
  return answer(gpu, limit, "power", 700000);
}

nvmlReturn_t nvmlDeviceGetClockInfo(nvmlDevice_t gpu, nvmlClockType_t type, unsigned* clock) {
  return type == NVML_CLOCK_SM ? answer(gpu, clock, "clock", 1755) : NVML_ERROR_NOT_SUPPORTED;
}

nvmlReturn_t nvmlDeviceGetMaxClockInfo(nvmlDevice_t gpu, nvmlClockType_t type, unsigned* clock) {
  return type == NVML_CLOCK_SM ? answer(gpu, clock, "max_clock", 1980) : NVML_ERROR_NOT_SUPPORTED;
}

nvmlReturn_t nvmlDeviceGetTemperature(nvmlDevice_t gpu, nvmlTemperatureSensors_t sensor,
                                      unsigned* temperature) {
  if (sensor != NVML_TEMPERATURE_GPU) return NVML_ERROR_INVALID_ARGUMENT;
  return answer(gpu, temperature, "temperature", 55);
}

/// Drivers before 535 have only this name.
nvmlReturn_t nvmlDeviceGetCurrentClocksThrottleReasons(nvmlDevice_t gpu,
                                                       unsigned long long* reasons) {
  *reasons = nvmlClocksEventReasonSwPowerCap | nvmlClocksEventReasonGpuIdle;
  if (setting(gpu, "warm") != 0) *reasons |= nvmlClocksEventReasonSwThermalSlowdown;
  if (setting(gpu, "hot") != 0) *reasons |= nvmlClocksThrottleReasonHwThermalSlowdown;
  if (setting(gpu, "slowdown") != 0) *reasons |= nvmlClocksThrottleReasonHwSlowdown;
  if (setting(gpu, "brake") != 0) *reasons |= nvmlClocksThrottleReasonHwPowerBrakeSlowdown;
  return NVML_SUCCESS;
}

nvmlReturn_t nvmlDeviceGetCurrentClocksEventReasons(nvmlDevice_t gpu, unsigned long long* reasons) {
  if (setting(gpu, "old") != 0) return NVML_ERROR_FUNCTION_NOT_FOUND;
  return nvmlDeviceGetCurrentClocksThrottleReasons(gpu, reasons);
}

nvmlReturn_t nvmlDeviceGetTotalEccErrors(nvmlDevice_t gpu, nvmlMemoryErrorType_t type,
                                         nvmlEccCounterType_t counter, unsigned long long* count) {
  if (counter != NVML_VOLATILE_ECC) return answer(gpu, count, "lifetime_errors", 99);
  return answer(gpu, count, type == NVML_MEMORY_ERROR_TYPE_CORRECTED ? "corrected" : "uncorrected");
}

nvmlReturn_t nvmlDeviceGetEccMode(nvmlDevice_t gpu, nvmlEnableState_t* current,
                                  nvmlEnableState_t* pending) {
  *pending = NVML_FEATURE_ENABLED;
  return answer(gpu, current, "ecc", NVML_FEATURE_ENABLED);
}

nvmlReturn_t nvmlDeviceGetRemappedRows(nvmlDevice_t gpu, unsigned* corrected, unsigned* uncorrected,
                                       unsigned* pending, unsigned* failed) {
  *corrected = 1;
  *pending = setting(gpu, "remap_pending");
  *failed = setting(gpu, "remap_failed");
  return answer(gpu, uncorrected, "remapped");
}

nvmlReturn_t nvmlDeviceGetCurrPcieLinkWidth(nvmlDevice_t gpu, unsigned* width) {
  return answer(gpu, width, "width", 16);
}

nvmlReturn_t nvmlDeviceGetMaxPcieLinkWidth(nvmlDevice_t gpu, unsigned* width) {
  return answer(gpu, width, "max_width", 16);
}

nvmlReturn_t nvmlDeviceGetMaxPcieLinkGeneration(nvmlDevice_t gpu, unsigned* generation) {
  return answer(gpu, generation, "generation", 5);
}

nvmlReturn_t nvmlDeviceGetPcieReplayCounter(nvmlDevice_t gpu, unsigned* count) {
  return answer(gpu, count, "replays", 7);
}

nvmlReturn_t nvmlDeviceGetNvLinkState(nvmlDevice_t gpu, unsigned link, nvmlEnableState_t* active) {
  if (link >= links) return NVML_ERROR_INVALID_ARGUMENT;
  *active = link < setting(gpu, "links", links) ? NVML_FEATURE_ENABLED : NVML_FEATURE_DISABLED;
  return NVML_SUCCESS;
}

/// Only the last link has errors.
nvmlReturn_t nvmlDeviceGetNvLinkErrorCounter(nvmlDevice_t gpu, unsigned link,
                                             nvmlNvLinkErrorCounter_t counter,
                                             unsigned long long* count) {
  if (setting(gpu, "blackwell") != 0) return NVML_ERROR_NOT_SUPPORTED;
  return answer(gpu, count,
                link + 1 < links                           ? "none"
                : counter == NVML_NVLINK_ERROR_DL_RECOVERY ? "recoveries"
                : counter == NVML_NVLINK_ERROR_DL_CRC_DATA ? "bad_packets"
                                                           : "none");
}

nvmlReturn_t nvmlDeviceGetFieldValues(nvmlDevice_t gpu, int count, nvmlFieldValue_t* values) {
  for (nvmlFieldValue_t* field = values; field != values + count; ++field) {
    const bool recoveries = field->fieldId == NVML_FI_DEV_NVLINK_COUNT_LINK_RECOVERY_EVENTS;
    const char* name = recoveries ? "recoveries" : "bad_packets";
    field->valueType = NVML_VALUE_TYPE_UNSIGNED_LONG_LONG;
    field->nvmlReturn =
        recoveries || field->fieldId == NVML_FI_DEV_NVLINK_COUNT_RCV_ERRORS
            ? answer(gpu, &field->value.ullVal, field->scopeId + 1 < links ? "none" : name)
            : NVML_ERROR_NOT_SUPPORTED;
  }
  return NVML_SUCCESS;
}
