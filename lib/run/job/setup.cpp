#include "run/job/setup.hpp"

#include <climits>
#include <cstdlib>

#include "base/statistics.hpp"
#include "base/units.hpp"
#include "device/host_device.hpp"
#include "kernels/cpu/targets.hpp"
#include "run/launch/environment.hpp"
#include "run/launch/warnings.hpp"

namespace moebench {
namespace {

std::size_t cache_share(const Pinning& pinning) {
  const std::size_t all =
      pinning.machine().cache_bytes > 0 ? pinning.machine().cache_bytes : 32 * mib;
  return all / pinning.host().size();
}

NetworkRate choose_network(const Arguments& arguments, const Pinning& pinning) {
  if (!arguments.given("--inter-node"))
    return network_rate().value_or(NetworkRate{no_value, no_value});
  const double rate = parse_rate(arguments.text("--inter-node"), "--inter-node");
  return {rate * pinning.host().size(), rate};
}

void choose_simd_target() {
  const char* target = std::getenv("MOEBENCH_SIMD");
  if (target != nullptr && *target != 0) cpu::use_simd_target(target);
}

}  // namespace

std::vector<Option> context_options() {
  std::vector<Option> options{
      {"--backend", "LIST", "mpi, shm, nccl, cuda-mpi, ipc [every one that can run]"},
      {"--seed", "N", "Seeds the data and the routing", "1"},
      {"--timeout", "SECONDS", "End the run when no rank has made progress for this long", "120"},
      {"--bind", "MODE", "Pin ranks: auto, core, numa or none", "auto"},
      {"--ranks-per-node", "N", "Cut each host into virtual nodes of N ranks"},
      {"--inter-node", "RATE",
       "The network's rate for each rank, as 400Gb/s, for limit_percent [from the NICs]"}};
  for (Option& option : gpu_options()) options.push_back(std::move(option));
  return options;
}

JobSetup::JobSetup(const Arguments& arguments, const MpiSession& session, Cache cache,
                   Heartbeat& heartbeat) {
  const std::uint64_t seed = arguments.count("--seed", 0, UINT64_MAX);
  const double timeout = parse_seconds(arguments.text("--timeout"), "--timeout");
  const Bind bind = parse_name(bind_names, arguments.text("--bind"), "--bind");
  const auto ranks_per_node = static_cast<int>(
      arguments.given("--ranks-per-node") ? arguments.count("--ranks-per-node", 1, INT_MAX) : 0);

  hosts_ = MpiRanks::world();
  world_ = MpiRanks::world(ranks_per_node);
  agree_on_input(*world_, choose_simd_target);
  heartbeat.enter(Phase::starting);
  gpus_ = find_gpus(arguments, timeout, *world_);
  heartbeat.enter(Phase::starting);
  const Pinning& pinning = pinning_.emplace(*hosts_, bind, gpus_->visible());
  heartbeat.enter(Phase::starting);
  // Before Kokkos starts, since that sets variables of its own.
  record_ = describe_rank(*world_, pinning);
  heartbeat.enter(Phase::starting);
  gpus_->open(*hosts_, pinning, record_);
  heartbeat.enter(Phase::starting);
  warn_about_launch(*world_, pinning, record_);

  const std::size_t eviction_bytes =
      cache == Cache::cold ? std::max(2 * cache_share(pinning), 64 * mib) : 0;
  host_ = make_host_device({eviction_bytes, pinning.has_spare_core()});
  // The watchdog sees all ranks and so names the right one. This deadline is for when it is gone.
  const double last_resort = 2 * timeout + 30;
  const HostTraits traits{{pinning.placement().cores_shared, last_resort}, cache_share(pinning)};
  backends_ = make_backends(arguments.list("--backend"), *host_, traits, gpus_.get());
  require_gpu_for_options(arguments, backends_);
  heartbeat.enter(Phase::starting);
  memory_.emplace(*world_, pinning.host(), gpus_->free_bytes());
  memory_->reserve(static_cast<double>(eviction_bytes));
  context_ = std::make_unique<Context>(Context{*world_, *hosts_, pinning, backends_, *memory_, seed,
                                               choose_network(arguments, pinning),
                                               session.allows_threads()});

  axes_["cache"] = name_in(cache_names, cache);
  if (ranks_per_node > 0) axes_["ranks_per_node"] = std::to_string(ranks_per_node);
  if (record_.environment.contains("simulated")) axes_["simulated"] = "1";
  record_.environment.insert({{"seed", std::to_string(seed)},
                              {"bind", name_in(bind_names, bind)},
                              {"thread_level", session.thread_level()}});
}

}  // namespace moebench
