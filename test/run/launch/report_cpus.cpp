// Preloaded into moebench, it prints the CPUs that the main thread has when MPI starts and ends.
#include <mpi.h>
#include <sched.h>

#include <cstdio>
#include <string>

namespace {

void report(const char* moment) {
  cpu_set_t cpus{};
  sched_getaffinity(0, sizeof cpus, &cpus);
  std::string list;
  for (int cpu = 0; cpu < CPU_SETSIZE; ++cpu) {
    if (CPU_ISSET(cpu, &cpus)) list += " " + std::to_string(cpu);
  }
  std::fprintf(stderr, "(%s on%s)\n", moment, list.c_str());
}

}  // namespace

extern "C" {

int MPI_Init_thread(int* argc, char*** argv, int required, int* provided) {
  report("init");
  return PMPI_Init_thread(argc, argv, required, provided);
}

int MPI_Finalize() {
  report("finalize");
  return PMPI_Finalize();
}
}
