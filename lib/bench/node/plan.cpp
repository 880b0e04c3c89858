#include "bench/node/plan.hpp"

#include <cmath>

#include "base/units.hpp"
#include "bench/node/survey.hpp"
#include "record/ranges.hpp"
#include "run/launch/thread_cores.hpp"

namespace moebench {
namespace {

/// What the host's first rank knows of a GPU from NVML, in a form that can be sent.
struct ListedGpu {
  std::array<char, 16> part{}, bus_id{};
  double pcie_gbs = no_value;
};

template <class T>
std::vector<std::vector<T>> lists_of(const MpiRanks& ranks, const std::vector<T>& mine) {
  return ranks.exchange(std::vector(ranks.size(), mine));
}

std::vector<ListedGpu> listed_gpus(const MpiRanks& host, std::span<const PartState> states) {
  std::vector<ListedGpu> listed;
  for (const PartState& state : states) {
    if (state.bus_id.empty()) continue;
    ListedGpu& gpu = listed.emplace_back();
    state.part.copy(gpu.part.data(), gpu.part.size() - 1);
    state.bus_id.copy(gpu.bus_id.data(), gpu.bus_id.size() - 1);
    // A lane of the third generation carries 1 GB/s, and each later one twice as much.
    gpu.pcie_gbs = value_or(state.readings, "max_pcie_width", no_value) *
                   std::exp2(value_or(state.readings, "max_pcie_generation", no_value) - 3);
  }
  return lists_of(host, listed)[0];
}

/// The host's GPUs in bus order, each with the least busy rank that sees it.
std::vector<std::pair<VisibleGpu, int>> share_out_gpus(const MpiRanks& host, const LocalGpus& own) {
  const auto seen = lists_of(host, mapped(own.gpus, &LocalGpu::id));
  std::map<std::pair<std::array<char, 16>, std::array<char, 48>>, std::vector<int>> seers;
  for (int rank = 0; rank < host.size(); ++rank) {
    for (const VisibleGpu& gpu : seen[rank]) seers[{gpu.bus_id, gpu.uuid}].push_back(rank);
  }
  std::vector<int> loads(host.size());
  std::vector<std::pair<VisibleGpu, int>> shares;
  for (const auto& [id, ranks] : seers) {
    const int rank = std::ranges::min(ranks, {}, [&](int one) { return loads[one]; });
    ++loads[rank];
    shares.emplace_back(VisibleGpu{id.second, id.first}, rank);
  }
  return shares;
}

/// Bytes or operations a second.
double nominal_rate_of(const System& system, PartTest test, double slot_gbs) {
  // Where the slot is unknown, it is taken to be no better than most hosts have.
  constexpr double usual_slot_gbs = 32;
  if (test == PartTest::product) return 1e12 * system.bf16_TFLOPS;
  if (test == PartTest::memory) return 1e9 * system.memory_GBps;
  return 1e9 * std::min(system.pcie_GBps, std::isnan(slot_gbs) ? usual_slot_gbs : slot_gbs);
}

class PartPlanner {
 public:
  PartPlanner(const Context& context, const NodeEffort& effort)
      : context_(context), pinning_(context.pinning), effort_(effort) {}

  void add_numa_nodes() {
    const Machine& machine = pinning_.machine();
    const auto machine_ranks = context_.hosts.on_this_machine();
    const bool first = pinning_.host().rank() == 0;
    const auto sharers = std::ranges::count(
        lists_of(*machine_ranks, first ? pinning_.host_cpus() : std::vector<int>()),
        pinning_.host_cpus());
    if (!first) return;
    std::map<int, NumaShape> shapes;
    const auto cores = split_by_core(machine, pinning_.host_cpus());
    for (const auto& core : cores)
      shapes[std::max(sole_numa_node(machine, core), 0)].cores.push_back(core);
    // Together they are several times the caches, unless that leaves too little memory free.
    const double wanted = std::max(2.0 * static_cast<double>(machine.cache_bytes), 64.0 * mib);
    const double room = free_memory() / 8 / machine_ranks->nodes();
    const auto each = static_cast<std::size_t>(std::min(wanted, room)) / cores.size();
    for (auto& [id, shape] : shapes) {
      shape.bytes = std::max(each / mib, std::size_t{1}) * mib;
      plans_.push_back({[shape, &pinning = pinning_] { return make_numa_part(shape, pinning); },
                        {PartTest::product, PartTest::memory}});
      for (const PartTest test : plans_.back().tests) {
        CaseRecord& record = add_case(test, fmt::format("NUMA {}", id), shape.work(test), false);
        record.facts[keys::threads] = static_cast<double>(shape.cores.size());
        record.facts[keys::cpu_sharers] = static_cast<double>(sharers);
      }
    }
  }

  void add_gpus(std::span<const PartState> states) {
    const MpiRanks& host = pinning_.host();
    const std::vector<ListedGpu> listed = listed_gpus(host, states);
    const auto shares = share_out_gpus(host, context_.local_gpus);
    std::map<std::array<char, 16>, int> instances;
    for (std::size_t i = 0; i < shares.size(); ++i) {
      const auto& [id, rank] = shares[i];
      const int instance = instances[id.bus_id]++;
      if (rank != host.rank()) continue;
      const auto known = std::ranges::find(listed, id.bus_id, &ListedGpu::bus_id);
      std::string name = known != listed.end() ? known->part.data()
                         : listed.empty()      ? fmt::format("GPU {}", i)
                                               : fmt::format("GPU {}", id.bus_id.data());
      if (instance > 0) name += fmt::format(" instance {}", instance);
      const auto gpu = std::ranges::find(context_.local_gpus.gpus, id.uuid,
                                         [](const LocalGpu& one) { return one.id.uuid; });
      add_gpu(*gpu, name, i, known != listed.end() ? known->pcie_gbs : no_value);
    }
    if (host.rank() != 0 || !effort_.every_gpu) return;
    for (const ListedGpu& gpu : listed) {
      if (!instances.contains(gpu.bus_id)) add_unusable(gpu.part.data());
    }
    if (listed.empty() && shares.empty() && !pinning_.machine().gpus.empty()) add_unusable("GPUs");
  }

  Experiment finish() {
    experiment_.samples = effort_.samples;
    experiment_.soak_seconds = effort_.burn_in_seconds;
    experiment_.survey = [plans = std::move(plans_), seconds = effort_.burn_in_seconds,
                          &hosts = context_.hosts](std::span<CaseRecord> cases,
                                                   const Settings& settings, Heartbeat& heartbeat) {
      survey_parts(plans, cases, settings, seconds, hosts, heartbeat);
    };
    return std::move(experiment_);
  }

 private:
  CaseRecord& add_case(PartTest test, const std::string& part, double work, bool on_gpu) {
    CaseRecord record = part_case(context_, name_in(part_test_names, test), part);
    record.key.backend = on_gpu ? "gpu" : "host";
    if (test == PartTest::product) {
      record.key.dtype = on_gpu ? "bf16" : "fp32";
    } else {
      record.key.size_bytes = static_cast<std::uint64_t>(work);
    }
    record.facts[keys::work] = work;
    experiment_.candidates.push_back({.steps = {{std::move(record)}}});
    return experiment_.candidates.back().steps[0].record;
  }

  /// The job's CPUs beside a GPU.
  std::vector<int> cpus_near(const std::string& bus_id) const {
    const auto& gpus = pinning_.machine().gpus;
    const auto gpu = std::ranges::find(gpus, bus_id, &PciDevice::bus_id);
    std::vector<int> near;
    if (gpu != gpus.end())
      std::ranges::set_intersection(gpu->cpus, pinning_.host_cpus(), std::back_inserter(near));
    return near.empty() ? pinning_.host_cpus() : near;
  }

  void add_gpu(const LocalGpu& gpu, const std::string& name, std::size_t position,
               double slot_gbs) {
    const std::string bus_id = gpu.id.bus_id.data();
    const auto make = [&gpu, near = cpus_near(bus_id), &pinning = pinning_,
                       burn_in = effort_.burn_in_seconds > 0] {
      return make_gpu_part(gpu, near, pinning, burn_in);
    };
    plans_.push_back({make,
                      {PartTest::product, PartTest::memory, PartTest::to_gpu, PartTest::from_gpu},
                      bus_id,
                      position});
    const std::optional<System> stated = stated_system(context_);
    const System* system = stated ? &*stated : system_of_gpu(gpu.name);
    for (const PartTest test : plans_.back().tests) {
      CaseRecord& record = add_case(test, name, GpuShape(gpu.multiprocessors).work(test), true);
      record.key.axes[keys::identity + std::string("model")] = gpu.name;
      if (system != nullptr)
        record.facts[keys::nominal_rate] = nominal_rate_of(*system, test, slot_gbs);
    }
  }

  void add_unusable(const std::string& name) {
    const LocalGpus& local = context_.local_gpus;
    const auto make = [&local]() -> std::unique_ptr<Part> {
      if (local.broken) throw RunError("{}", local.absence);
      throw Untestable(local.absence.empty() ? "CUDA shows the GPU to no rank of this job"
                                             : local.absence);
    };
    plans_.push_back({make, {PartTest::product}});
    add_case(PartTest::product, name, 0, true);
  }

  const Context& context_;
  const Pinning& pinning_;
  NodeEffort effort_;
  Experiment experiment_{.title = "node"};
  std::vector<PartPlan> plans_;
};

}  // namespace

std::optional<System> stated_system(const Context& context) {
  if (context.environment == nullptr || !context.environment->contains(keys::system)) return {};
  return from_stored_form(context.environment->at(keys::system));
}

CaseRecord part_case(const Context& context, const std::string& op, const std::string& part) {
  const std::string host =
      context.environment != nullptr ? value_or(*context.environment, keys::host) : "";
  return {.key = {.benchmark = "node",
                  .op = op,
                  .backend = "host",
                  .ranks = 1,
                  .nodes = 1,
                  .axes = {{keys::node, host}, {keys::part, part}}},
          .participants = 1};
}

Experiment plan_part_tests(const Context& context, std::span<const PartState> states,
                           const NodeEffort& effort) {
  PartPlanner planner(context, effort);
  planner.add_numa_nodes();
  planner.add_gpus(states);
  return planner.finish();
}

}  // namespace moebench
