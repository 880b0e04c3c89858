#include "run/launch/environment.hpp"

#include <fmt/core.h>
#include <link.h>
#include <sys/utsname.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cstdint>
#include <span>

#include "base/version.hpp"
#include "moebench/comm.hpp"
#include "record/keys.hpp"
#include "run/launch/launcher.hpp"
#include "topology/nvlink_status.hpp"

namespace moebench {
namespace {

std::uint64_t id_of(const dl_phdr_info& object) {
  // The note's type and owner stand right before the id, which has 8 bytes or more.
  constexpr ElfW(Word) type = NT_GNU_BUILD_ID;
  const std::string label =
      std::string(reinterpret_cast<const char*>(&type), sizeof type) + "GNU" + '\0';
  std::uint64_t id = 0;
  for (const auto& segment : std::span(object.dlpi_phdr, object.dlpi_phnum)) {
    if (segment.p_type != PT_NOTE || id != 0) continue;
    // NOLINTNEXTLINE(performance-no-int-to-ptr): the loader gives addresses as integers.
    const std::string_view notes(reinterpret_cast<const char*>(object.dlpi_addr + segment.p_vaddr),
                                 segment.p_filesz);
    const std::size_t at = notes.find(label);
    if (at != std::string_view::npos)
      notes.copy(reinterpret_cast<char*>(&id), sizeof id, at + label.size());
  }
  return id;
}

}  // namespace

std::string build_id() {
  std::uint64_t id = 0;
  dl_iterate_phdr(
      [](dl_phdr_info* object, std::size_t /*size*/, void* result) {
        // The program itself has no name.
        const std::string_view name = object->dlpi_name;
        if (name.empty() || name.find("libmoebench_comm") != std::string_view::npos)
          *static_cast<std::uint64_t*>(result) ^= id_of(*object);
        return 0;
      },
      &id);
  return fmt::format("{:016x}", id);
}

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

std::string mpi_library() { return library_versions().at("mpi"); }

std::string describe_build() {
  return fmt::format("{} {} with {}", program_version(), build_id(), mpi_library());
}

RankRecord describe_rank(const MpiRanks& world, const Pinning& pinning) {
  utsname system{};
  uname(&system);
  const CpuBinding& binding = pinning.binding();
  RankRecord record{.rank = world.rank(), .ranks = world.size()};
  record.environment = {
      {keys::moebench, program_version()},
      {keys::build_id, build_id()},
      {keys::compiler, compiler_version()},
      {keys::os, fmt::format("{} {} {}", system.sysname, system.release, system.machine)},
      {keys::host, system.nodename},
      {keys::pid, std::to_string(getpid())},
      {keys::node, std::to_string(world.node())},
      {keys::cpus, format_ranges(binding.cpus)},
      {keys::numa, binding.numa < 0 ? "" : std::to_string(binding.numa)},
      {keys::gpu, binding.gpu < 0 ? "" : std::to_string(binding.gpu)},
      {keys::cores_shared, pinning.placement().cores_shared ? "1" : "0"},
      {keys::launcher_binding_kept, pinning.placement().kept_launcher_binding ? "1" : "0"},
      {keys::threads, std::to_string(pinning.threads())},
      {keys::machine, describe_machine(pinning.machine())},
  };
  const Texts versions = library_versions();
  for (const char* name : {keys::mpi, keys::kokkos, keys::simd})
    record.environment[name] = versions.at(name);
  for (const auto& [name, value] : process_variables()) {
    if (is_recorded_variable(name)) record.environment[keys::variable + name] = value;
  }
  if (pinning.host().rank() == 0) {
    record.attachments[keys::hwloc_xml] = pinning.hwloc_xml();
    if (auto status = live_nvlink_status())
      record.attachments[keys::nvlink_status] = *std::move(status);
  }
  return record;
}

}  // namespace moebench
