#include "routes.hpp"

#include "series/metal/shaders.hpp"
#include "series/primitives/cpu_backend.hpp"
#include "series/primitives/node.hpp"

namespace moebench {

Option threads_option() { return {"--threads", "N", "Threads of cpu-mt [all that it may use]"}; }

Routes::Routes(const Arguments& arguments)
    : kinds_(parse_names(route_names, arguments.list("--backend"), "--backend")),
      threads_(arguments.given("--threads") ? arguments.count("--threads", 1, 1024)
                                            : usable_threads()),
      gpu_(metal::find_device()) {
  if (gpu() == nullptr && arguments.given("--backend") &&
      std::ranges::count(kinds_, RouteKind::metal) > 0) {
    throw InputError("--backend: metal cannot run: {}; choose from cpu1, cpu-mt", gpu_.reason);
  }
}

bool Routes::uses_gpu() const {
  return gpu() != nullptr && std::ranges::count(kinds_, RouteKind::metal) > 0;
}

void Routes::require_fit(const SeriesProblem& problem) const {
  if (uses_gpu()) metal::plan_call(problem, gpu()->info());
}

SeriesRoute Routes::open(RouteKind kind) const {
  SeriesRoute route{.name = name_in(route_names, kind), .baseline = kind == RouteKind::cpu1};
  if (kind != RouteKind::metal) {
    route.threads = route.baseline ? 1 : threads_;
    route.backend = make_cpu_backend(route.threads);
  } else if (gpu() != nullptr) {
    route.backend = std::make_shared<metal::Shaders>(*gpu());
  } else {
    route.skip_reason = gpu_.reason;
  }
  return route;
}

}  // namespace moebench
