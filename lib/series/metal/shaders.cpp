#include "series/metal/shaders.hpp"

#include <algorithm>
#include <limits>

#include "base/clock.hpp"
#include "kernels/metal/embedded.hpp"

namespace moebench::metal {
namespace {

std::string with_nonce(std::string_view kernel, std::uint32_t nonce) {
  return nonce == 0 ? std::string(kernel) : fmt::format("{}_{}", kernel, nonce);
}

std::string source_with(std::uint32_t nonce) {
  std::string source(shader::flattened_source());
  if (nonce == 0) return source;
  for (const std::string_view name : kernel_names)
    source.replace(source.find(fmt::format(" {}(", name)) + 1, name.size(),
                   with_nonce(name, nonce));
  return fmt::format("#define MOEBENCH_NONCE {}U\n{}", nonce, source);
}

}  // namespace

/// One problem's buffers and dispatches. The input and the windows are the GPU's own memory, so a
/// call copies nothing. Its wall time includes merging the pieces, and its GPU time does not.
class Shaders::Runner final : public SeriesRunner {
 public:
  Runner(const Shaders& shaders, const SeriesProblem& problem)
      : shaders_(shaders), problem_(problem), statistics_(problem.statistics_count()) {
    const Plan plan = plan_call(problem, shaders.device_.info());
    cut_ = plan.cut;
    for (const auto& [role, bytes] : plan.buffer_bytes)
      buffers_[role] = shaders.device_.allocate(bytes);
    for (const Launch& launch : plan.launches) {
      Dispatch dispatch{shaders.pipelines_.at(launch.kernel).get(), launch.grid, launch.arguments};
      for (unsigned index = 0; const auto& [role, offset_bytes] : launch.buffers)
        dispatch.bindings.push_back({++index, buffers_.at(role).get(), offset_bytes});
      dispatches_.push_back(std::move(dispatch));
    }
    if (problem.primitive != Primitive::garch_nll) return;
    std::ranges::transform(problem.parameters, view<shader::GarchSet>(Role::sets).begin(),
                           [](const GarchParameters& set) {
                             return shader::GarchSet{set.mu, set.omega, set.alpha, set.beta};
                           });
  }

  std::span<float> input() override { return view<float>(Role::input); }
  SeriesOutput output() override {
    return {statistics_, view<float>(Role::results).first(problem_.windows_count())};
  }
  std::optional<double> run() override {
    unsigned& receipt = view<unsigned>(Role::receipt).front();
    receipt = ~shaders_.nonce_;
    const double seconds = shaders_.device_.run(dispatches_);
    if (receipt != shaders_.nonce_)
      throw RunError("the GPU did not run the kernels that were built for it");
    merge_pieces(problem_, cut_, input(), view<float>(Role::results), statistics_);
    return seconds;
  }
  void spoil_scratch() override {
    for (const Role role : {Role::carries, Role::results}) {
      if (buffers_.contains(role))
        std::ranges::fill(view<float>(role), std::numeric_limits<float>::quiet_NaN());
    }
  }

 private:
  template <class T>
  std::span<T> view(Role role) const {
    const std::span<std::byte> bytes = buffers_.at(role)->bytes();
    return {reinterpret_cast<T*>(bytes.data()), bytes.size() / sizeof(T)};
  }

  const Shaders& shaders_;
  SeriesProblem problem_;
  shader::Cut cut_{};
  std::map<Role, std::unique_ptr<Buffer>> buffers_;
  std::vector<Dispatch> dispatches_;
  std::vector<double> statistics_;
};

Shaders::Shaders(Device& device) : device_(device) {
  try {
    build(Loading::metallib);
  } catch (const RunError&) {
    // There is none, or it is for a newer macOS. The self-test reports which.
    build(Loading::runtime_msl);
  }
}

Shaders::Shaders(Device& device, Loading loading, std::uint32_t nonce)
    : device_(device), nonce_(nonce) {
  build(loading);
}

void Shaders::build(Loading loading) {
  loading_ = loading;
  std::unique_ptr<Library> library;
  if (loading == Loading::runtime_msl) {
    const std::string source = source_with(nonce_);
    library_seconds_ = seconds_for([&] { library = device_.compile(source); });
  } else if (device_.metallib().empty()) {
    throw RunError("this program was built without a metallib");
  } else {
    library_seconds_ = seconds_for([&] { library = device_.load(device_.metallib()); });
  }
  pipeline_seconds_ = seconds_for([&] {
    for (const std::string_view kernel : kernel_names)
      pipelines_[kernel] = library->pipeline(with_nonce(kernel, nonce_));
  });
  for (const std::string_view kernel : kernel_names) {
    const auto& built = pipelines_[kernel];
    if (built->simd_width() == shader::simd_width && built->most_threads() >= largest_group)
      continue;
    throw RunError(
        "this GPU runs {} in SIMD groups of {} and threadgroups of up to {}, where it needs {} and "
        "{}; leave metal out of --backend",
        kernel, built->simd_width(), built->most_threads(), shader::simd_width, largest_group);
  }
}

std::unique_ptr<SeriesRunner> Shaders::prepare(const SeriesProblem& problem) {
  return std::make_unique<Runner>(*this, problem);
}

}  // namespace moebench::metal
