#include "bench/coll/format.hpp"

namespace moebench {
namespace {

enum class Format { summary, nccl_tests };

constexpr auto format_names =
    std::to_array<Name<Format>>({{Format::summary, "summary"}, {Format::nccl_tests, "nccl-tests"}});

}  // namespace

bool wants_nccl_tests(const Arguments& arguments) {
  return parse_name(format_names, arguments.text("--format"), "--format") == Format::nccl_tests;
}

std::vector<const Backend*> coll_backends(const Arguments& arguments, const Context& context) {
  std::vector<const Backend*> backends;
  backends.reserve(context.backends.present.size());
  for (const Backend& backend : context.backends.present) backends.push_back(&backend);
  if (wants_nccl_tests(arguments) &&
      !std::ranges::all_of(backends, [&](auto* one) { return context.backends.is_first(*one); }))
    throw InputError("nccl-tests' layout has no place for several --blocks; give one");
  if (!wants_nccl_tests(arguments) || arguments.given("--backend")) return backends;

  // A health check must not take the CPUs' figures for those of GPUs that are broken.
  const bool has_gpus =
      context.pinning.gpu_ordinal() >= 0 || !context.pinning.machine().gpus.empty();
  bool on_gpu = true;
  for (const auto& [route, reason] : context.backends.absent) {
    if (!route.baseline || !route.on_gpu) continue;
    if (!context.world.agree(!has_gpus)) {
      throw InputError("there are GPUs, but {} cannot run: {}; or give --backend mpi for the CPUs",
                       route.name, reason);
    }
    on_gpu = false;
  }
  std::erase_if(backends, [&](const Backend* backend) {
    return !backend->route().baseline || backend->route().on_gpu != on_gpu;
  });
  return backends;
}

}  // namespace moebench
