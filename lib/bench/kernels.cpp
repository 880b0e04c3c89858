#include "bench/kernels.hpp"

#include <algorithm>

#include "bench/benchmarks.hpp"

namespace moebench {
namespace {

struct Kernel {
  std::string name;
  std::string benchmark;
  OptionValues options;
  /// The first case with this operation is the kernel.
  std::string op;
};

Kernel moe(const std::string& op, const std::string& dtype) {
  return {
      fmt::format("moe_{}_{}", op, dtype), "moe", {{"--tokens", "128"}, {"--dtype", dtype}}, op};
}

Kernel coll(const std::string& op, const std::string& size) {
  return {fmt::format("{}_{}", op, size), "coll", {{"--op", op}, {"--sizes", size}}, op};
}

Kernel p2p(const char* name, const char* op, const char* size, bool alone) {
  // A rank without a peer sends to itself, so that every kernel runs anywhere.
  if (alone) return {name, "coll", coll("sendrecv", size).options, "sendrecv"};
  return {name, "p2p", {{"--sizes", size}, {"--patterns", "ring"}, {"--peers", "1"}}, op};
}

std::vector<Kernel> all_kernels(bool alone) {
  return {moe("dispatch", "bf16"),
          moe("combine", "bf16"),
          moe("dispatch", "fp8"),
          moe("combine", "fp8"),
          coll("allreduce", "1k"),
          coll("allreduce", "16m"),
          coll("allgather", "4m"),
          coll("reduce_scatter", "4m"),
          coll("alltoall", "64k"),
          coll("alltoall", "4m"),
          p2p("p2p_latency", "latency", "8", alone),
          p2p("p2p_ring_4m", "pattern", "4m", alone)};
}

}  // namespace

std::vector<std::string> kernel_names() {
  std::vector<std::string> names;
  for (Kernel& kernel : all_kernels(false)) names.push_back(std::move(kernel.name));
  return names;
}

KernelPlan plan_kernel(const std::string& name, const Context& context) {
  const std::vector<Kernel> kernels = all_kernels(context.world.size() == 1);
  const auto kernel = std::find_if(kernels.begin(), kernels.end(),
                                   [&](const Kernel& one) { return one.name == name; });
  if (kernel == kernels.end()) {
    throw InputError("'{}' is not a kernel; choose from {}", excerpt(name),
                     join(kernel_names(), ", "));
  }
  for (Experiment& experiment :
       find_benchmark(kernel->benchmark).plan_with(kernel->options, context)) {
    // Of a back end's routes, the first stands for it. A rank that sits out has none.
    if (!experiment.candidates.empty()) experiment.candidates.resize(1);
    double step = -1;
    for (const Candidate& candidate : experiment.candidates) {
      for (std::size_t i = 0; candidate.skip_reason.empty() && i < candidate.steps.size(); ++i) {
        if (candidate.steps[i].record.key.op == kernel->op) step = static_cast<double>(i);
      }
    }
    context.world.max({&step, 1});
    if (step < 0) continue;
    const MemoryNeed need = experiment.memory();
    const std::string shortage = context.memory.shortages({&need, 1})[0];
    if (!shortage.empty()) throw InputError("{} {}; use fewer ranks a node", name, shortage);
    return {std::move(experiment), static_cast<std::size_t>(step)};
  }
  throw InputError("{} is too small for {}; choose a larger kernel", name,
                   counted(context.world.size(), "rank"));
}

}  // namespace moebench
