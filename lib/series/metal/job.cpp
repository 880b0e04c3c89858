#include "series/metal/job.hpp"

#include <algorithm>
#include <limits>

#include "series/metal/merge.hpp"

namespace moebench::metal {

Job::Job(const Shaders& shaders, const SeriesProblem& problem)
    : shaders_(shaders), problem_(problem) {
  const Plan plan = plan_call(problem, shaders.device().info());
  cut_ = plan.cut;
  statistics_.resize(problem.statistics_count());
  for (std::size_t role = 0; role < role_count; ++role) {
    if (plan.buffer_bytes[role] > 0)
      buffers_[role] = shaders.device().allocate(plan.buffer_bytes[role]);
  }
  for (const Launch& launch : plan.launches) {
    Dispatch dispatch{&shaders.pipeline(launch.kernel), launch.grid, launch.arguments};
    for (const auto& [index, role, offset_bytes] : launch.buffers)
      dispatch.bindings.push_back({index, buffer(role), offset_bytes});
    dispatches_.push_back(std::move(dispatch));
  }
  if (problem.primitive != Primitive::garch_nll) return;
  std::transform(problem.parameters.begin(), problem.parameters.end(),
                 view<shader::GarchSet>(Role::sets).begin(), [](const GarchParameters& set) {
                   return shader::GarchSet{set.mu, set.omega, set.alpha, set.beta};
                 });
}

SeriesOutput Job::output() {
  return {statistics_, view<float>(Role::results).first(problem_.windows_count())};
}

std::optional<double> Job::run() {
  unsigned& receipt = view<unsigned>(Role::receipt).front();
  receipt = ~shaders_.nonce();
  const double seconds = shaders_.device().run(dispatches_);
  if (receipt != shaders_.nonce())
    throw RunError("the GPU did not run the kernels that were built for it");
  merge_pieces(problem_, cut_, input(), view<float>(Role::results), statistics_);
  return seconds;
}

void Job::spoil_scratch() {
  for (const Role role : {Role::carries, Role::results}) {
    if (buffer(role) == nullptr) continue;
    const std::span<float> values = view<float>(role);
    std::fill(values.begin(), values.end(), std::numeric_limits<float>::quiet_NaN());
  }
}

}  // namespace moebench::metal
