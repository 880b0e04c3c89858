#pragma once

#include <cstdint>
#include <map>
#include <memory>

#include "kernels/series/backend.hpp"
#include "series/metal/device.hpp"
#include "series/metal/plan.hpp"

namespace moebench::metal {

enum class Loading { metallib, runtime_msl };

inline constexpr auto loading_names = std::to_array<Name<Loading>>(
    {{Loading::metallib, "metallib"}, {Loading::runtime_msl, "runtime_msl"}});

/// The primitives on a GPU, with every kernel built and ready.
class Shaders final : public SeriesBackend {
 public:
  /// From the metallib if the program has one that this system takes, else from source.
  explicit Shaders(Device& device);
  /// A `nonce` other than 0, for source only, makes kernels that no cache has seen.
  Shaders(Device& device, Loading loading, std::uint32_t nonce = 0);

  std::unique_ptr<SeriesRunner> prepare(const SeriesProblem& problem) override;

  Device& device() const { return device_; }
  const Pipeline& pipeline(Kernel kernel) const { return *pipelines_.at(kernel); }
  Loading loading() const { return loading_; }
  std::uint32_t nonce() const { return nonce_; }
  /// What it took to make the library, and then the pipelines from it.
  double library_seconds() const { return library_seconds_; }
  double pipeline_seconds() const { return pipeline_seconds_; }

 private:
  void build(Loading loading);

  Device& device_;
  std::uint32_t nonce_ = 0;
  Loading loading_ = Loading::runtime_msl;
  std::map<Kernel, std::unique_ptr<Pipeline>> pipelines_;
  double library_seconds_ = 0;
  double pipeline_seconds_ = 0;
};

}  // namespace moebench::metal
