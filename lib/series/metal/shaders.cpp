#include "series/metal/shaders.hpp"

#include "base/clock.hpp"
#include "kernels/metal/embedded.hpp"
#include "series/metal/job.hpp"

namespace moebench::metal {
namespace {

std::string name_of(Kernel kernel, std::uint32_t nonce) {
  const std::string name = name_in(kernel_names, kernel);
  return nonce == 0 ? name : fmt::format("{}_{}", name, nonce);
}

std::string source_with(std::uint32_t nonce) {
  std::string source(shader::flattened_source());
  if (nonce == 0) return source;
  for (const auto& [kernel, name] : kernel_names) {
    const std::size_t place = source.find(fmt::format(" {}(", name));
    source.replace(place + 1, name.size(), name_of(kernel, nonce));
  }
  return fmt::format("#define MOEBENCH_NONCE {}U\n{}", nonce, source);
}

}  // namespace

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
    for (const Kernel kernel : values_in(kernel_names))
      pipelines_[kernel] = library->pipeline(name_of(kernel, nonce_));
  });
  for (const auto& [kernel, built] : pipelines_) {
    if (built->simd_width() == shader::simd_width && built->most_threads() >= largest_group)
      continue;
    throw RunError(
        "this GPU runs {} in SIMD groups of {} and threadgroups of up to {}, where it needs {} and "
        "{}; leave metal out of --backend",
        name_in(kernel_names, kernel), built->simd_width(), built->most_threads(),
        shader::simd_width, largest_group);
  }
}

std::unique_ptr<SeriesRunner> Shaders::prepare(const SeriesProblem& problem) {
  return std::make_unique<Job>(*this, problem);
}

}  // namespace moebench::metal
