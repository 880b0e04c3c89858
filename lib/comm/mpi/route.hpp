#pragma once

#include "comm/api/route.hpp"

namespace moebench {

/// MPI's own calls, on the memory of the setup's device.
std::shared_ptr<Route> make_mpi_route(RouteSetup setup);

}  // namespace moebench
