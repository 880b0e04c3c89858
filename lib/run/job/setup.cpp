#include "run/job/setup.hpp"

#include <climits>
#include <cstdlib>

#include "base/marks.hpp"
#include "base/statistics.hpp"
#include "base/units.hpp"
#include "kernels/cpu/targets.hpp"
#include "measure/device/host_device.hpp"
#include "predict/system.hpp"
#include "record/keys.hpp"
#include "run/job/backends.hpp"
#include "run/job/choices.hpp"
#include "run/job/job_network.hpp"
#include "run/launch/environment.hpp"
#include "run/launch/warnings.hpp"

namespace moebench {
namespace {

std::size_t cache_share(const Pinning& pinning) {
  const std::size_t all =
      pinning.machine().cache_bytes > 0 ? pinning.machine().cache_bytes : 32 * mib;
  return all / pinning.placement().bindings.size();
}

void choose_simd_target() {
  const char* target = std::getenv("MOEBENCH_SIMD");
  if (target != nullptr && *target != 0) cpu::use_simd_target(target);
}

}  // namespace

std::vector<Option> context_options() {
  std::vector<Option> options{
      backend_option(),
      {"--seed", "N", "Seeds the data and the routing", "1"},
      {"--timeout", "SECONDS", "End the run when no rank has made progress for this long", "120"},
      {"--bind", "MODE", "Pin ranks: auto, core, numa or none", "auto"},
      {"--threads", "N", "Threads of each rank on the host, each pinned to a core of its own", "1"},
      choices_option(),
      {"--ranks-per-node", "N", "Cut each host into virtual nodes of N ranks"},
      {"--inter-node", "RATE",
       "The network's rate for each rank, as 400Gb/s, for limit_percent [from the NICs]"},
      system_option()};
  for (Option& option : gpu_options()) options.push_back(std::move(option));
  return options;
}

PinOptions read_pin_options(const Arguments& arguments) {
  constexpr std::uint64_t most_threads = 1024;
  return {parse_name(bind_names, arguments.text("--bind"), "--bind"),
          arguments.count("--threads", 1, most_threads)};
}

JobSetup::JobSetup(const Arguments& arguments, const MpiSession& session, Cache cache,
                   Heartbeat& heartbeat, bool communicates) {
  const std::uint64_t seed = arguments.count("--seed", 0, UINT64_MAX);
  const double timeout = parse_seconds(arguments.text("--timeout"), "--timeout");
  const PinOptions pin = read_pin_options(arguments);
  const auto ranks_per_node = static_cast<int>(
      arguments.given("--ranks-per-node") ? arguments.count("--ranks-per-node", 1, INT_MAX) : 0);
  CommOptions options{.ranks_per_node = ranks_per_node,
                      .timeout_seconds = timeout,
                      .register_buffers = arguments.given("--register"),
                      .share_gpu = arguments.given("--share-gpu")};

  hosts_ = MpiRanks::world();
  world_ = MpiRanks::world(ranks_per_node);
  agree_on_input(*world_, choose_simd_target);
  std::string system;
  agree_on_input(*world_, [&] {
    if (arguments.given("--system")) system = stored_form(load_system(arguments.text("--system")));
  });
  heartbeat.enter(Phase::starting);
  if (communicates && std::ranges::any_of(wanted_routes(arguments), &RouteInfo::on_gpu))
    gpus_ = find_gpus(*world_, *hosts_);
  if (gpus_ && pin.threads > 1)
    throw InputError("--threads is for the back ends on the host; add --backend mpi,shm");
  heartbeat.enter(Phase::starting);
  const Pinning& pinning = pinning_.emplace(
      *hosts_, pin, gpus_ ? gpus_->visible() : std::vector<VisibleGpu>(), session.early_pinning());
  heartbeat.enter(Phase::starting);
  record_ = describe_rank(*world_, pinning);
  heartbeat.enter(Phase::starting);

  const std::size_t eviction_bytes =
      cache == Cache::cold ? std::max(2 * cache_share(pinning), 64 * mib) : 0;
  host_ = make_host_device({eviction_bytes, pinning.has_spare_core()});
  options.cores_shared = pinning.placement().cores_shared;
  options.cache_bytes = cache_share(pinning);
  options.threads = static_cast<int>(pin.threads);
  options.on_thread_start = pinning.thread_pinner();
  if (communicates)
    backends_ = make_backends(arguments, options, *world_, pinning, *host_, gpus_.get());
  heartbeat.enter(Phase::starting);
  cores_ = {pin.threads, options.on_thread_start};
  if (hosts_->agree(!pinning.placement().cores_shared) && why_no_shared_memory(*hosts_).empty()) {
    const auto host = hosts_->split(hosts_->node());
    cores_.shared = probed_.emplace(*host, Cores::shared_bytes).parts();
    cores_.own = host->rank();
  }
  if (gpus_) gpus_->describe(pinning, record_);
  // A GPU that hangs becomes a finding before the watchdog ends the run.
  LocalGpus local;
  if (!communicates || backends_.any_on_gpu())
    local = find_local_gpus(communicates ? pinning.gpu_ordinal() : -1, timeout / 2);
  if (!world_->agree(std::ranges::none_of(local.gpus, &LocalGpu::simulated)))
    record_.environment[keys::simulated] = "1";
  heartbeat.enter(Phase::starting);
  warn_about_launch(*world_, pinning, record_);
  heartbeat.enter(Phase::starting);
  memory_.emplace(*world_, pinning.host(), gpus_ ? gpus_->free_bytes() : INFINITY);
  memory_->reserve(static_cast<double>(eviction_bytes));
  const NetworkRate network =
      job_network(arguments, *world_, pinning.host(), backends_.any_on_gpu(), record_.environment);
  context_ = std::make_unique<Context>(Context{*world_, *hosts_, pinning, backends_, *memory_, seed,
                                               network, session.allows_threads(),
                                               &record_.environment, std::move(local)});

  axes_[keys::cache] = name_in(cache_names, cache);
  if (ranks_per_node > 0) axes_[keys::ranks_per_node] = std::to_string(ranks_per_node);
  for (const Mark* mark : marks_in(record_.environment)) axes_[mark->key] = "1";
  if (!system.empty()) record_.environment[keys::system] = system;
  record_.environment.insert({{keys::seed, std::to_string(seed)},
                              {keys::bind, name_in(bind_names, pin.bind)},
                              {keys::thread_level, session.thread_level()}});
}

}  // namespace moebench
