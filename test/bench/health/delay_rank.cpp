// A PMPI wrapper that makes ranks slow. It is preloaded into moebench.
//
// DELAY="RANK MICROSECONDS": that rank, or every rank for -1, sleeps before it waits for messages.
#include <mpi.h>

#include <chrono>
#include <cstdlib>
#include <sstream>
#include <thread>

extern "C" int MPI_Waitall(int count, MPI_Request array_of_requests[],
                           MPI_Status* array_of_statuses) {
  const char* setting = std::getenv("DELAY");
  int slow = 0, rank = 0;
  long microseconds = 0;
  std::istringstream(setting != nullptr ? setting : "") >> slow >> microseconds;
  PMPI_Comm_rank(MPI_COMM_WORLD, &rank);
  if (count > 0 && (slow < 0 || rank == slow))
    std::this_thread::sleep_for(std::chrono::microseconds(microseconds));
  return PMPI_Waitall(count, array_of_requests, array_of_statuses);
}
