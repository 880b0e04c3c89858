#include "sim/cuda/driver.hpp"

#include <algorithm>
#include <array>
#include <cstdio>
#include <utility>

namespace moebench::sim {
namespace {

struct ErrorText {
  cudaError_t code;
  const char* name;
  const char* meaning;
};

#define MOEBENCH_ERROR(code, meaning) \
  ErrorText { code, #code, meaning }
constexpr std::array error_texts{
    MOEBENCH_ERROR(cudaSuccess, "no error"),
    MOEBENCH_ERROR(cudaErrorInvalidValue, "invalid argument"),
    MOEBENCH_ERROR(cudaErrorMemoryAllocation, "out of memory"),
    MOEBENCH_ERROR(cudaErrorInvalidConfiguration, "invalid launch configuration"),
    MOEBENCH_ERROR(cudaErrorInsufficientDriver, "the driver is older than the runtime"),
    MOEBENCH_ERROR(cudaErrorNoDevice, "no device is visible"),
    MOEBENCH_ERROR(cudaErrorInvalidDevice, "invalid device ordinal"),
    MOEBENCH_ERROR(cudaErrorDeviceUninitialized, "invalid device context"),
    MOEBENCH_ERROR(cudaErrorPeerAccessUnsupported, "no peer access between these devices"),
    MOEBENCH_ERROR(cudaErrorInvalidResourceHandle, "invalid resource handle"),
    MOEBENCH_ERROR(cudaErrorIllegalState, "not allowed in the present state"),
    MOEBENCH_ERROR(cudaErrorNotReady, "not ready"),
    MOEBENCH_ERROR(cudaErrorIllegalAddress, "illegal memory access"),
    MOEBENCH_ERROR(cudaErrorLaunchFailure, "a kernel failed"),
    MOEBENCH_ERROR(cudaErrorStreamCaptureUnsupported, "not allowed during capture"),
    MOEBENCH_ERROR(cudaErrorStreamCaptureInvalidated, "an earlier error spoilt the capture"),
    MOEBENCH_ERROR(cudaErrorStreamCaptureMerge, "two captures would merge"),
    MOEBENCH_ERROR(cudaErrorStreamCaptureUnmatched, "the capture began in another stream"),
    MOEBENCH_ERROR(cudaErrorStreamCaptureUnjoined, "a captured stream was not joined"),
    MOEBENCH_ERROR(cudaErrorStreamCaptureIsolation, "a dependency crosses the capture's edge"),
    MOEBENCH_ERROR(cudaErrorCapturedEvent, "the event was last recorded in a capture"),
    MOEBENCH_ERROR(cudaErrorUnknown, "unknown error")};
#undef MOEBENCH_ERROR

const ErrorText& describe(cudaError_t code) {
  return *std::find_if(error_texts.begin(), error_texts.end() - 1,
                       [&](const ErrorText& text) { return text.code == code; });
}

cudaError_t& last_error() {
  thread_local cudaError_t error = cudaSuccess;
  return error;
}

void require_working_device(const char* call) {
  Driver& self = driver();
  // A runtime works with any driver of its own major version.
  if (self.machine.driver / 1000 < CUDART_VERSION / 1000)
    throw Refusal{cudaErrorInsufficientDriver};
  if (self.machine.visible.empty()) throw Refusal{cudaErrorNoDevice};
  if (self.injects_failure(call)) {
    if (self.machine.failing_call.ends_with("Malloc") ||
        self.machine.failing_call.ends_with("Alloc")) {
      throw Refusal{cudaErrorMemoryAllocation};
    }
    self.fault = cudaErrorLaunchFailure;
  }
  if (self.fault != cudaSuccess) throw Refusal{self.fault};
}

}  // namespace

void require(bool condition, cudaError_t code, const char* reason) {
  if (!condition) throw Refusal{code, reason};
}

void print_refusal(const char* call, const std::string& reason) {
  std::fprintf(stderr, "simulator refuses %s: %s\n", call, reason.c_str());
}

bool Driver::injects_failure(const char* call) {
  return machine.failing_call == call && ++failing_calls_seen >= machine.fail_from;
}

Driver& driver() { return immortal<Driver>(); }

bool drops(const char* instruction) { return driver().machine.dropped_call == instruction; }

int& current_device() {
  thread_local int device = 0;
  return device;
}

cudaError_t cuda_call(const char* name, const std::function<void()>& body) {
  const std::lock_guard lock(driver().mutex);
  try {
    require_working_device(name);
    if (driver().machine.dropped_call != name) body();
    return driver().fault;
  } catch (const Refusal& refusal) {
    if (!refusal.reason.empty()) print_refusal(name, refusal.reason);
    if (refusal.code != cudaErrorNotReady) last_error() = refusal.code;
    return refusal.code;
  }
}

}  // namespace moebench::sim

using namespace moebench::sim;

cudaError_t cudaGetLastError() { return std::exchange(last_error(), cudaSuccess); }
const char* cudaGetErrorName(cudaError_t code) { return describe(code).name; }
const char* cudaGetErrorString(cudaError_t code) { return describe(code).meaning; }
