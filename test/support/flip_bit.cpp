// A PMPI wrapper that corrupts received data, as a bad link would. It is preloaded into moebench.
//
// FLIP="CALL RANK PERIOD PHASE BYTE": on RANK, of every PERIOD calls to CALL that carry benchmark
// data, the one numbered PHASE gets one bit flipped: first bit 0 from BYTE on, then bit 1, and so
// on. Where BYTE is negative, the rank is killed at that call instead. The CALL `lists` is the
// Alltoallv that goes before a dispatch's rows, and `lost` one of rows that delivers nothing.
#include <mpi.h>

#include <csignal>
#include <cstdlib>
#include <sstream>
#include <string>
#include <vector>

namespace {

/// A bit of a buffer, or none.
struct Bit {
  unsigned char* byte = nullptr;
  long index = 0;

  void flip() const {
    if (byte != nullptr) byte[index / 8] ^= 1U << (index % 8);
  }
};

/// The bit that this call should flip in `buffer`.
Bit choose(const std::string& call, void* buffer) {
  static long calls = 0;
  const char* setting = std::getenv("FLIP");
  std::string wanted;
  int rank = 0, my_rank = 0;
  long period = 1, phase = 0, byte = 0;
  std::istringstream(setting != nullptr ? setting : "") >> wanted >> rank >> period >> phase >>
      byte;
  PMPI_Comm_rank(MPI_COMM_WORLD, &my_rank);
  if (call != wanted || my_rank != rank || calls++ % period != phase) return {};
  if (byte < 0) std::raise(SIGKILL);
  return {static_cast<unsigned char*>(buffer) + byte, (calls - 1) / period};
}

/// A receive whose bit is flipped once it has completed.
struct Pending {
  MPI_Request request = MPI_REQUEST_NULL;
  Bit bit;
};

Pending& pending() {
  static Pending one;
  return one;
}

}  // namespace

extern "C" {

int MPI_Alltoallv(const void* sendbuf, const int sendcounts[], const int sdispls[],
                  MPI_Datatype sendtype, void* recvbuf, const int recvcounts[], const int rdispls[],
                  MPI_Datatype recvtype, MPI_Comm comm) {
  // The lists of selections or labels go as words, and the data as whole rows.
  int bytes = 0, ranks = 0;
  PMPI_Type_size(recvtype, &bytes);
  PMPI_Comm_size(comm, &ranks);
  std::vector<char> elsewhere;
  if (bytes > 4 && choose("lost", recvbuf).byte != nullptr) {
    elsewhere.resize(std::size_t{1} * bytes * (rdispls[ranks - 1] + recvcounts[ranks - 1]));
    recvbuf = elsewhere.data();
  }
  const int code = PMPI_Alltoallv(sendbuf, sendcounts, sdispls, sendtype, recvbuf, recvcounts,
                                  rdispls, recvtype, comm);
  choose(bytes > 4 ? "Alltoallv" : "lists", recvbuf).flip();
  return code;
}

int MPI_Allgather(const void* sendbuf, int sendcount, MPI_Datatype sendtype, void* recvbuf,
                  int recvcount, MPI_Datatype recvtype, MPI_Comm comm) {
  const int code = PMPI_Allgather(sendbuf, sendcount, sendtype, recvbuf, recvcount, recvtype, comm);
  // Only rows and their records are gathered in place, and the records are short.
  if (sendbuf == MPI_IN_PLACE && recvcount > 20000) choose("Allgather", recvbuf).flip();
  return code;
}

int MPI_Reduce_scatter_block(const void* sendbuf, void* recvbuf, int recvcount,
                             MPI_Datatype datatype, MPI_Op op, MPI_Comm comm) {
  const int code = PMPI_Reduce_scatter_block(sendbuf, recvbuf, recvcount, datatype, op, comm);
  choose("Reduce_scatter", recvbuf).flip();
  return code;
}

int MPI_Allreduce(const void* sendbuf, void* recvbuf, int count, MPI_Datatype datatype, MPI_Op op,
                  MPI_Comm comm) {
  const int code = PMPI_Allreduce(sendbuf, recvbuf, count, datatype, op, comm);
  if (datatype == MPI_FLOAT) choose("Allreduce", recvbuf).flip();
  return code;
}

int MPI_Irecv(void* buf, int count, MPI_Datatype datatype, int source, int tag, MPI_Comm comm,
              MPI_Request* request) {
  const int code = PMPI_Irecv(buf, count, datatype, source, tag, comm, request);
  const Bit bit = datatype == MPI_BYTE && count > 20000 ? choose("Irecv", buf) : Bit();
  if (bit.byte != nullptr) pending() = {*request, bit};
  return code;
}

int MPI_Waitall(int count, MPI_Request array_of_requests[], MPI_Status* array_of_statuses) {
  bool awaited = false;
  for (int i = 0; i < count; ++i) awaited = awaited || array_of_requests[i] == pending().request;
  const int code = PMPI_Waitall(count, array_of_requests, array_of_statuses);
  if (awaited) {
    pending().bit.flip();
    pending() = {};
  }
  return code;
}
}
