#include "comm/api/route.hpp"
#include "kernels/cpu/targets.hpp"
#include "kernels/portable/host.hpp"

namespace moebench {

// A route is registered here.
#define MOEBENCH_ROUTES(ADD) ADD(mpi) ADD(shm) ADD(nccl) ADD(cuda_mpi) ADD(ipc) ADD(nccl_ep)

#define MOEBENCH_DECLARE(name) RouteType name##_route();
#define MOEBENCH_CALL(name) name##_route(),
MOEBENCH_ROUTES(MOEBENCH_DECLARE)

namespace {

std::vector<RouteType>& route_types() {
  static std::vector<RouteType> types{MOEBENCH_ROUTES(MOEBENCH_CALL)};
  return types;
}

std::vector<RouteInfo>& route_infos() {
  static std::vector<RouteInfo> infos = [] {
    std::vector<RouteInfo> all;
    for (const RouteType& type : route_types()) all.push_back(type.info);
    return all;
  }();
  return infos;
}

}  // namespace

const std::vector<RouteInfo>& routes() { return route_infos(); }

void add_route(RouteType type) {
  route_infos().push_back(type.info);
  route_types().push_back(std::move(type));
}

const RouteType& find_route(const std::string& name) {
  std::vector<std::string> names;
  for (const RouteType& type : route_types()) {
    if (type.info.name == name) return type;
    names.push_back(type.info.name);
  }
  throw std::invalid_argument(
      fmt::format("there is no route '{}'; choose from {}", excerpt(name), join(names, ", ")));
}

std::map<std::string, std::string> library_versions() {
  std::array<char, MPI_MAX_LIBRARY_VERSION_STRING> mpi{};
  int length = 0;
  MPI_Get_library_version(mpi.data(), &length);
  const std::string_view full(mpi.data());
  std::map<std::string, std::string> versions = gpu_library_versions();
  versions["mpi"] = trim(full.substr(0, full.find_first_of(",\n")));
  versions["kokkos"] = portable::describe();
  versions["simd"] = cpu::simd_target();
  return versions;
}

}  // namespace moebench
