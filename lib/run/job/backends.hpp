#pragma once

#include "base/options.hpp"
#include "run/gpus/gpus.hpp"

namespace moebench {

/// `--backend`, and the options for back ends on GPUs.
Option backend_option();
std::vector<Option> gpu_options();

/// The routes that `--backend` names; all of them if it names none.
std::vector<const RouteInfo*> wanted_routes(const Arguments& arguments);

/// Every wanted back end that can run. One that was named and cannot is an InputError. `options`
/// are those of all routes, and `gpus` may be null. Collective.
Backends make_backends(const Arguments& arguments, const CommOptions& options, MpiRanks& world,
                       const Pinning& pinning, Device& host, Gpus* gpus);

}  // namespace moebench
