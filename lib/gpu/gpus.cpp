#include "gpu/gpus.hpp"

#include <algorithm>
#include <cmath>

namespace moebench {
namespace {

class NoGpus final : public Gpus {
 public:
  explicit NoGpus(std::string reason) : reason_(std::move(reason)) {}

  std::vector<VisibleGpu> visible() const override { return {}; }
  void open(MpiRanks& /*hosts*/, const Pinning& /*pinning*/, RankRecord& /*record*/) override {}
  double free_bytes() const override { return INFINITY; }
  std::string obstacle(BackendKind /*kind*/) const override { return reason_; }
  std::unique_ptr<Backend> make(BackendKind /*kind*/) override { throw InputError("{}", reason_); }

 private:
  std::string reason_;
};

}  // namespace

std::vector<Option> gpu_options() {
  return {
      {"--graph", "", "On GPUs, capture a sample's operations once and replay them"},
      {"--register", "", "Give nccl's collectives symmetric windows"},
      {"--blocks", "N", "The most thread blocks, and so SMs, that ipc and nccl communicate with"}};
}

std::unique_ptr<Gpus> find_gpus(const Arguments& arguments, double timeout_seconds,
                                MpiRanks& world) {
  const GpuSettings settings{
      .graph = arguments.given("--graph"),
      .register_buffers = arguments.given("--register"),
      .blocks =
          static_cast<int>(arguments.given("--blocks") ? arguments.count("--blocks", 1, 65535) : 0),
      .timeout_seconds = timeout_seconds};
  std::vector<BackendKind> wanted = wanted_backends(arguments.list("--backend"));
  std::erase_if(wanted, [](BackendKind kind) { return !uses_gpu(kind); });
  if (wanted.empty()) return no_gpus("--backend names none on GPUs");
  return find_cuda_gpus(wanted, settings, world);
}

void require_gpu_for_options(const Arguments& arguments, const Backends& backends) {
  if (std::any_of(backends.present.begin(), backends.present.end(),
                  [](const auto& backend) { return backend->gpu_limits() != nullptr; })) {
    return;
  }
  for (const Option& option : gpu_options()) {
    if (!arguments.given(option.name)) continue;
    throw InputError("{} needs a back end on GPUs, but {}; or leave it out", option.name,
                     backends.absent.empty() ? "--backend names none; add nccl or ipc"
                                             : backends.absent[0].reason);
  }
}

std::unique_ptr<Gpus> no_gpus(std::string reason) {
  return std::make_unique<NoGpus>(std::move(reason));
}

}  // namespace moebench
