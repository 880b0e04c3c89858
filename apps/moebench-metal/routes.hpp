#pragma once

#include <memory>
#include <string>
#include <vector>

#include "base/options.hpp"
#include "series/metal/device.hpp"
#include "series/primitives/plan.hpp"

namespace moebench {

enum class RouteKind { cpu1, cpu_mt, metal };

inline constexpr auto route_names = std::to_array<Name<RouteKind>>(
    {{RouteKind::cpu1, "cpu1"}, {RouteKind::cpu_mt, "cpu-mt"}, {RouteKind::metal, "metal"}});

Option threads_option();

/// The back ends that --backend and --threads ask for.
class Routes {
 public:
  /// Throws InputError if metal was named and there is no GPU. Builds no shaders yet.
  explicit Routes(const Arguments& arguments);

  const std::vector<RouteKind>& kinds() const { return kinds_; }
  std::size_t threads() const { return threads_; }
  /// Null without one, whether or not it was asked for.
  metal::Device* gpu() const { return gpu_.device.get(); }
  bool uses_gpu() const;

  /// Throws InputError if the problem is too large for the GPU.
  void require_fit(const SeriesProblem& problem) const;
  /// It must not outlive this object.
  SeriesRoute open(RouteKind kind) const;

 private:
  std::vector<RouteKind> kinds_;
  std::size_t threads_;
  metal::Found gpu_;
};

}  // namespace moebench
