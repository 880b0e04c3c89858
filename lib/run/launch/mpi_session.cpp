#include "run/launch/mpi_session.hpp"

#include <cstdio>

namespace moebench {

MpiSession::MpiSession(int level, EarlyPinning pinned) : pinned_(std::move(pinned)) {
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
