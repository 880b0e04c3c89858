#include "run/launch/environment.hpp"

#include <sys/utsname.h>
#include <unistd.h>

#include <algorithm>
#include <array>

#include "base/version.hpp"
#include "run/launch/build_id.hpp"
#include "run/launch/launcher.hpp"
#include "topology/nvlink_status.hpp"
#include "transport/backend.hpp"

namespace moebench {

bool is_recorded_variable(std::string_view name) {
  constexpr auto families = std::to_array<std::string_view>({"NCCL_",
                                                             "UCX_",
                                                             "UCC_",
                                                             "FI_",
                                                             "I_MPI_",
                                                             "MPICH_",
                                                             "MPIR_CVAR_",
                                                             "MV2_",
                                                             "OMP_",
                                                             "KOKKOS_",
                                                             "HWLOC_",
                                                             "OMPI_MCA_btl",
                                                             "OMPI_MCA_coll",
                                                             "OMPI_MCA_mpi_",
                                                             "OMPI_MCA_mtl",
                                                             "OMPI_MCA_op",
                                                             "OMPI_MCA_osc",
                                                             "OMPI_MCA_pml",
                                                             "OMPI_MCA_smsc",
                                                             "CUDA_VISIBLE_DEVICES",
                                                             "CUDA_DEVICE_",
                                                             "MOEBENCH_SIMD",
                                                             "SLURM_JOB_ID",
                                                             "SLURM_STEP_ID",
                                                             "SLURM_JOB_NODELIST",
                                                             "SLURM_JOB_PARTITION",
                                                             "SLURM_NTASKS",
                                                             "SLURM_CPUS_PER_TASK",
                                                             "SLURM_CPU_BIND"});
  constexpr auto secrets =
      std::to_array<std::string_view>({"token", "secret", "pass", "key", "auth", "cred"});
  const std::string lowered = lower(name);
  return std::any_of(families.begin(), families.end(),
                     [&](auto family) { return name.starts_with(family); }) &&
         std::none_of(secrets.begin(), secrets.end(),
                      [&](auto word) { return lowered.find(word) != std::string::npos; });
}

std::string mpi_library() {
  for (const auto& [name, version] : backend_versions()) {
    if (name == "mpi") return version;
  }
  return "";
}

std::string describe_build() {
  return fmt::format("{} {} with {}", program_version(), build_id(), mpi_library());
}

RankRecord describe_rank(const MpiRanks& world, const Pinning& pinning) {
  utsname system{};
  uname(&system);
  const CpuBinding& binding = pinning.binding();
  RankRecord record{.rank = world.rank(), .ranks = world.size()};
  record.environment = {
      {"moebench", program_version()},
      {"build_id", build_id()},
      {"compiler", compiler_version()},
      {"os", fmt::format("{} {} {}", system.sysname, system.release, system.machine)},
      {"host", system.nodename},
      {"pid", std::to_string(getpid())},
      {"node", std::to_string(world.node())},
      {"cpus", format_ranges(binding.cpus)},
      {"numa", binding.numa < 0 ? "" : std::to_string(binding.numa)},
      {"gpu", binding.gpu < 0 ? "" : std::to_string(binding.gpu)},
      {"cores_shared", pinning.placement().cores_shared ? "1" : "0"},
      {"launcher_binding_kept", pinning.placement().kept_launcher_binding ? "1" : "0"},
      {"threads", "1"},
      {"machine", describe_machine(pinning.machine())},
  };
  for (auto& [name, version] : backend_versions()) record.environment[name] = std::move(version);
  for (const auto& [name, value] : process_variables()) {
    if (is_recorded_variable(name)) record.environment["env." + name] = value;
  }
  if (pinning.host().rank() == 0) {
    record.attachments["hwloc_xml"] = pinning.hwloc_xml();
    if (auto status = live_nvlink_status())
      record.attachments["nvlink_status"] = *std::move(status);
  }
  return record;
}

}  // namespace moebench
