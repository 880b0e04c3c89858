#include "bench/coll/format.hpp"

#include <algorithm>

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
  for (const auto& backend : context.backends.present) backends.push_back(backend.get());
  if (!wants_nccl_tests(arguments) || arguments.given("--backend")) return backends;

  const auto& absent = context.backends.absent;
  const auto no_nccl = std::find_if(absent.begin(), absent.end(),
                                    [](const auto& backend) { return backend.name == "nccl"; });
  // A health check must not take the CPUs' figures for those of GPUs that are broken.
  const bool has_gpus =
      context.pinning.gpu_ordinal() >= 0 || !context.pinning.machine().gpus.empty();
  if (no_nccl != absent.end() && !context.world.agree(!has_gpus)) {
    throw InputError("there are GPUs, but nccl cannot run: {}; or give --backend mpi for the CPUs",
                     no_nccl->reason);
  }
  const char* chosen = no_nccl == absent.end() ? "nccl" : "mpi";
  std::erase_if(backends, [&](const Backend* backend) { return backend->name() != chosen; });
  return backends;
}

}  // namespace moebench
