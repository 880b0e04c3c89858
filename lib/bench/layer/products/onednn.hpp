#pragma once

#include "bench/layer/products/kernels.hpp"

namespace moebench {

/// oneDNN and its threads. It is a module that only `layer` loads, because an OpenMP runtime in the
/// program would bind every rank at its start wherever OMP_PROC_BIND is set.
class Onednn {
 public:
  virtual ~Onednn() = default;

  virtual std::string version() const = 0;
  virtual bool has_bf16() const = 0;
  /// `out` is FP32.
  virtual void multiply(const Product& product) = 0;
  /// Gives each thread one run of the items. `job` must not throw.
  virtual void share(std::size_t items,
                     const std::function<void(std::size_t first, std::size_t end)>& job) = 0;
};

extern "C" [[gnu::visibility("default")]] void moebench_start_onednn(
    std::unique_ptr<Onednn>& started, int threads, const std::function<void(int)>& on_thread_start);

}  // namespace moebench
