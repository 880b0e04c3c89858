#include "run/job/backends.hpp"

#include "base/error.hpp"
#include "base/strings.hpp"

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

}  // namespace

Option backend_option() {
  return {"--backend", "LIST", route_names() + " [every one that can run]"};
}

std::vector<Option> gpu_options() {
  return {
      {"--graph", "", "On GPUs, capture a sample's operations once and replay them"},
      {"--share-gpu", "", "Let several ranks use one GPU, to check the logic; no time is a speed"},
      {"--register", "", "Give nccl's collectives symmetric windows"},
      {"--blocks", "N", "The most thread blocks, and so SMs, that ipc and nccl communicate with"}};
}

std::vector<const RouteInfo*> wanted_routes(const Arguments& arguments) {
  std::vector<std::string> names = arguments.list("--backend");
  if (names.empty()) names = split(route_names(), ',');
  std::vector<const RouteInfo*> wanted;
  for (const std::string& name : names) {
    const auto route = std::ranges::find(routes(), lower(trim(name)), &RouteInfo::name);
    if (route == routes().end())
      throw InputError("--backend: '{}' is not known; choose from {}", excerpt(name),
                       route_names());
    if (std::ranges::count(wanted, &*route) == 0) wanted.push_back(&*route);
  }
  return wanted;
}

Backends make_backends(const Arguments& arguments, const CommOptions& options, MpiRanks& world,
                       const Pinning& pinning, Device& host, Gpus* gpus) {
  Backends backends;
  for (const RouteInfo* route : wanted_routes(arguments)) {
    CommOptions own = options;
    own.route = route->name;
    // The watchdog sees all ranks and so names the right one. This deadline is for when it is gone.
    if (!route->on_gpu) own.timeout_seconds = 2 * options.timeout_seconds + 30;
    try {
      // Without GPUs, the library's own refusal says why.
      backends.present.push_back(route->on_gpu && gpus != nullptr
                                     ? gpus->make(own, pinning)
                                     : Backend{Communicator(world.handle(), own), own, host});
      backends.present.back().graph = arguments.given("--graph");
    } catch (const Refusal& refusal) {
      if (!arguments.list("--backend").empty()) {
        throw InputError("--backend {} cannot run: {}; or choose another back end", route->name,
                         refusal.what());
      }
      backends.absent.push_back({*route, refusal.what()});
    } catch (const std::invalid_argument& unmet) {
      throw InputError("--register: {}", unmet.what());
    }
  }
  require_gpu_for_options(arguments, backends);
  return backends;
}

}  // namespace moebench
