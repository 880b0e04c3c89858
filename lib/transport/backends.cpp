#include <algorithm>

#include "kernels/cpu/targets.hpp"
#include "kernels/portable/host.hpp"
#include "transport/backend.hpp"
#include "transport/host_copies.hpp"
#include "transport/mpi_collective.hpp"
#include "transport/mpi_moe.hpp"
#include "transport/mpi_reduction.hpp"
#include "transport/shm_collective.hpp"
#include "transport/shm_moe.hpp"

namespace moebench {
namespace {

class MpiBackend final : public Backend {
 public:
  explicit MpiBackend(Device& host) : host_(host) {}
  std::string name() const override { return name_in(backend_names, BackendKind::mpi); }
  Device& device() const override { return host_; }

  std::unique_ptr<MoeExchange> make_moe(MpiRanks& comm, const MoeProblem& problem) const override {
    return make_mpi_moe(comm, problem);
  }
  MemoryNeed moe_need(const MpiRanks& /*comm*/, const MoeProblem& problem) const override {
    return mpi_moe_need(problem);
  }
  std::unique_ptr<CollectiveRunner> make_collective(MpiRanks& comm, const Collective& call,
                                                    std::size_t slots) const override {
    return make_mpi_collective(comm, call, slots);
  }
  MemoryNeed collective_need(const Collective& call, std::size_t slots,
                             std::size_t /*node_ranks*/) const override {
    return mpi_collective_need(call, slots);
  }
  std::string collective_note(const Collective& call) const override {
    return reduces(call.op) ? MpiReduction::label(call.dtype, call.redop) : "";
  }
  std::unique_ptr<PeerCopies> make_copies(MpiRanks& comm, const CopyPlan& plan) const override {
    return make_mpi_copies(comm, plan);
  }
  MemoryNeed copies_need(const CopyPlan& plan, std::size_t /*node_ranks*/) const override {
    return mpi_copies_need(plan);
  }

 private:
  Device& host_;
  portable::Runtime kokkos_;
};

class ShmBackend final : public Backend {
 public:
  ShmBackend(Device& host, HostTraits traits) : host_(host), traits_(std::move(traits)) {}
  std::string name() const override { return name_in(backend_names, BackendKind::shm); }
  Device& device() const override { return host_; }

  std::unique_ptr<MoeExchange> make_moe(MpiRanks& comm, const MoeProblem& problem) const override {
    return make_shm_moe(comm, problem, traits_);
  }
  MemoryNeed moe_need(const MpiRanks& comm, const MoeProblem& problem) const override {
    return shm_moe_need(comm, problem);
  }
  std::unique_ptr<CollectiveRunner> make_collective(MpiRanks& comm, const Collective& call,
                                                    std::size_t slots) const override {
    return make_shm_collective(comm, call, slots, traits_);
  }
  MemoryNeed collective_need(const Collective& call, std::size_t slots,
                             std::size_t node_ranks) const override {
    return shm_collective_need(call, slots, node_ranks);
  }
  std::unique_ptr<PeerCopies> make_copies(MpiRanks& comm, const CopyPlan& plan) const override {
    return make_shm_copies(comm, plan, traits_);
  }
  MemoryNeed copies_need(const CopyPlan& plan, std::size_t node_ranks) const override {
    return shm_copies_need(plan, node_ranks);
  }

 private:
  Device& host_;
  HostTraits traits_;
};

}  // namespace

std::vector<BackendKind> wanted_backends(const std::vector<std::string>& names) {
  return names.empty() ? values_in(backend_names) : parse_names(backend_names, names, "--backend");
}

Backends make_backends(const std::vector<std::string>& names, Device& host,
                       const HostTraits& traits, GpuBackends* gpus) {
  Backends backends;
  for (const BackendKind kind : wanted_backends(names)) {
    if (kind == BackendKind::mpi) {
      backends.present.push_back(std::make_unique<MpiBackend>(host));
    } else if (kind == BackendKind::shm) {
      backends.present.push_back(std::make_unique<ShmBackend>(host, traits));
    } else if (gpus != nullptr && gpus->obstacle(kind).empty()) {
      backends.present.push_back(gpus->make(kind));
    } else {
      backends.absent.push_back({name_in(backend_names, kind),
                                 gpus != nullptr ? gpus->obstacle(kind) : "no GPU was looked for"});
    }
  }
  if (!names.empty() && !backends.absent.empty()) {
    throw InputError("--backend {} cannot run: {}; or choose another back end",
                     backends.absent[0].name, backends.absent[0].reason);
  }
  return backends;
}

std::vector<std::pair<std::string, std::string>> backend_versions() {
  std::array<char, MPI_MAX_LIBRARY_VERSION_STRING> mpi{};
  int length = 0;
  MPI_Get_library_version(mpi.data(), &length);
  const std::string_view full(mpi.data());
  return {{"mpi", std::string(trim(full.substr(0, full.find_first_of(",\n"))))},
          {"kokkos", portable::Runtime::describe()},
          {"simd", cpu::simd_target()}};
}

}  // namespace moebench
