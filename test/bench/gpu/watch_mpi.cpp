#include <mpi.h>
#include <sys/syscall.h>
#include <sys/utsname.h>
#include <unistd.h>

#include <cstdio>
#include <cstdlib>

// Prints what a CUDA-aware MPI would act on. Ranks that differ in PRETENDED_HOST share no host.

int uname(utsname* name) noexcept {
  const auto result = static_cast<int>(syscall(SYS_uname, name));
  int started = 0;
  PMPI_Initialized(&started);
  const char* host = std::getenv("PRETENDED_HOST");
  if (host != nullptr && started != 0)
    std::snprintf(name->nodename, sizeof name->nodename, "host%s", host);
  return result;
}

int MPI_Init_thread(int* argc, char*** argv, int required, int* provided) {
  const char* connections = std::getenv("CUDA_DEVICE_MAX_CONNECTIONS");
  std::fprintf(stderr, "MPI starts with %s connections\n", connections ? connections : "default");
  return PMPI_Init_thread(argc, argv, required, provided);
}

int MPI_Reduce_scatter_block(const void* sendbuf, void* recvbuf, int recvcount,
                             MPI_Datatype datatype, MPI_Op op, MPI_Comm comm) {
  std::fprintf(stderr, "MPI scatters %s\n", sendbuf == MPI_IN_PLACE ? "in place" : "out of place");
  return PMPI_Reduce_scatter_block(sendbuf, recvbuf, recvcount, datatype, op, comm);
}
