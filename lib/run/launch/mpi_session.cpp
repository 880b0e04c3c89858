#include "run/launch/mpi_session.hpp"

#include <cstdio>
#include <cstdlib>

namespace moebench {
namespace {

/// Hydra starts its proxies with srun, and its ranks inherit that step's PMIx. MPICH 5 aborts when
/// it is offered both.
void drop_inherited_pmix() {
  const char* owner = std::getenv("PMIX_NAMESPACE");
  if (current_launcher().bootstrap != Bootstrap::pmi || owner == nullptr ||
      !std::string_view(owner).starts_with("slurm.")) {
    return;
  }
  for (const auto& [name, value] : process_variables()) {
    if (name.starts_with("PMIX_")) unsetenv(name.c_str());
  }
}

}  // namespace

MpiSession::MpiSession(int level, EarlyPinning pinned) : pinned_(std::move(pinned)) {
  drop_inherited_pmix();
  check_mpi(MPI_Init_thread(nullptr, nullptr, level, &level_), "MPI_Init_thread");
  MPI_Comm_rank(MPI_COMM_WORLD, &rank_);
}

MpiSession::~MpiSession() { MPI_Finalize(); }

std::string MpiSession::thread_level() const {
  if (level_ == MPI_THREAD_SINGLE) return "single";
  if (level_ == MPI_THREAD_FUNNELED) return "funneled";
  return level_ == MPI_THREAD_SERIALIZED ? "serialized" : "multiple";
}

ExitStatus MpiSession::run(const std::function<ExitStatus()>& job) const {
  auto status = static_cast<int>(ExitStatus::bad_input);
  try {
    status = static_cast<int>(job());
  } catch (const InputError& error) {
    if (rank_ == 0) print_failure(error);
  } catch (const std::exception& failure) {
    print_failure(failure, fmt::format("rank {}: ", rank_));
    MPI_Abort(MPI_COMM_WORLD, static_cast<int>(ExitStatus::unfinished));
  }
  std::fflush(nullptr);
  MPI_Bcast(&status, 1, MPI_INT, 0, MPI_COMM_WORLD);
  return static_cast<ExitStatus>(status);
}

void agree_on_input(MpiRanks& comm, const std::function<void()>& action) {
  std::string message;
  try {
    action();
  } catch (const Error& error) {
    const int rank = comm.world_ranks()[comm.rank()];
    message = (comm.rank() > 0 ? fmt::format("rank {}: ", rank) : "") + error.what();
  }
  message = comm.first_text(message);
  if (!message.empty()) throw InputError("{}", message);
}

}  // namespace moebench
