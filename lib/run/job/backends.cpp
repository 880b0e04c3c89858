#include "run/job/backends.hpp"

#include <algorithm>
#include <functional>

#include "base/error.hpp"
#include "base/strings.hpp"
#include "run/job/choices.hpp"

namespace moebench {
namespace {

std::string route_names() {
  std::vector<std::string> names;
  for (const RouteInfo& route : routes()) names.push_back(route.name);
  return join(names, ", ");
}

void require_gpu_for_options(const Arguments& arguments, const Backends& backends) {
  for (const Option& option : gpu_options()) {
    if (backends.any_on_gpu() || !arguments.given(option.name)) continue;
    throw InputError("{} needs a back end on GPUs, but {}; or leave it out", option.name,
                     backends.absent.empty() ? "--backend names none; add nccl or ipc"
                                             : backends.absent[0].reason);
  }
}

/// From the most to the fewest; 0 leaves the choice to the route.
std::vector<std::uint64_t> wanted_blocks(const Arguments& arguments) {
  // Each value has its own communicator and buffers, and all exist at once.
  constexpr std::size_t most_values = 16;
  if (!arguments.given("--blocks")) return {0};
  std::vector<std::uint64_t> blocks = arguments.counts("--blocks", 1, 65535);
  if (blocks.size() > most_values)
    throw InputError("--blocks has {} values; give at most {}", blocks.size(), most_values);
  std::ranges::sort(blocks, std::greater());
  return blocks;
}

}  // namespace

Option backend_option() {
  std::string exceptions;
  for (const RouteInfo& route : routes()) {
    if (route.on_request) exceptions += (exceptions.empty() ? ", but not " : " or ") + route.name;
  }
  return {"--backend", "LIST",
          fmt::format("{}, or under python -m moebench an adapter [every route that can run{}]",
                      route_names(), exceptions)};
}

std::vector<Option> gpu_options() {
  return {
      {"--graph", "", "On GPUs, capture a sample's operations once and replay them"},
      {"--share-gpu", "", "Let several ranks use one GPU, to check the logic; no time is a speed"},
      {"--register", "", "Give nccl's collectives symmetric windows"},
      {"--blocks", "LIST",
       "The most thread blocks, and so SMs, that ipc and nccl communicate with"}};
}

std::vector<const RouteInfo*> wanted_routes(const Arguments& arguments) {
  const std::vector<std::string> names = arguments.list("--backend");
  std::vector<const RouteInfo*> wanted;
  for (const RouteInfo& route : routes()) {
    if (names.empty() && !route.on_request) wanted.push_back(&route);
  }
  for (const std::string& name : names) {
    const auto route = std::ranges::find(routes(), lower(trim(name)), &RouteInfo::name);
    if (route == routes().end())
      throw InputError(
          "--backend: '{}' is not known; choose from {}, or run an adapter with python -m moebench",
          excerpt(name), route_names());
    if (std::ranges::count(wanted, &*route) == 0) wanted.push_back(&*route);
  }
  return wanted;
}

Backends make_backends(const Arguments& arguments, const CommOptions& options, MpiRanks& world,
                       const Pinning& pinning, Device& host, Gpus* gpus) {
  const std::vector<std::uint64_t> all_blocks = wanted_blocks(arguments);
  auto chosen = fixed_choices(arguments, world);
  Backends backends;
  for (const RouteInfo* route : wanted_routes(arguments)) {
    CommOptions own = options;
    own.route = route->name;
    own.choices = chosen[route->name];
    // The watchdog sees all ranks and so names the right one. This deadline is for when it is gone.
    if (!route->on_gpu) own.timeout_seconds = 2 * options.timeout_seconds + 30;
    try {
      for (const std::uint64_t blocks : all_blocks) {
        // Values past the GPU's SMs all mean the same.
        if (own.blocks > 0 &&
            std::cmp_greater_equal(blocks, backends.present.back().comm.workers()))
          continue;
        own.blocks = static_cast<int>(blocks);
        // Without GPUs, the library's own refusal says why.
        backends.present.push_back(route->on_gpu && gpus != nullptr
                                       ? gpus->make(own, pinning)
                                       : Backend{Communicator(world.handle(), own), own, host});
        backends.present.back().graph = arguments.given("--graph");
        if (!route->on_gpu) break;
      }
    } catch (const Refusal& refusal) {
      if (!arguments.list("--backend").empty()) {
        throw InputError("--backend {} cannot run: {}; or choose another back end", route->name,
                         refusal.what());
      }
      backends.absent.push_back({*route, refusal.what()});
    } catch (const std::invalid_argument& unmet) {
      throw InputError("{}: {}", route->on_gpu ? "--register" : "--choices", unmet.what());
    }
  }
  require_gpu_for_options(arguments, backends);
  return backends;
}

}  // namespace moebench
