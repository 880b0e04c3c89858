#pragma once

#include "kernels/series/backend.hpp"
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

  Loading loading() const { return loading_; }
  /// What it took to make the library and the pipelines from it, and those alone.
  double compile_seconds() const { return library_seconds_ + pipeline_seconds_; }
  double pipeline_seconds() const { return pipeline_seconds_; }

 private:
  class Runner;

  void build(Loading loading);

  Device& device_;
  std::uint32_t nonce_ = 0;
  Loading loading_ = Loading::runtime_msl;
  std::map<std::string_view, std::unique_ptr<Pipeline>> pipelines_;
  double library_seconds_ = 0;
  double pipeline_seconds_ = 0;
};

}  // namespace moebench::metal
