#pragma once

#include <mpi.h>

#include <climits>
#include <cstddef>
#include <vector>

namespace moebench {

/// Throws RunError, naming `call`, unless `code` is MPI_SUCCESS.
void check_mpi(int code, const char* call);

/// Lets MPI work on a request without waiting, and says whether it is complete. It stays valid.
bool advance(MPI_Request request);

bool mpi_is_running();
/// Freeing a communicator or window is collective. A rank that is unwinding alone must not try.
bool may_free_collectively();

/// A run of bytes of any length as one element, since MPI-3 counts are ints.
class BytesType {
 public:
  /// No count inside the type exceeds `limit`.
  explicit BytesType(std::size_t bytes, std::size_t limit = INT_MAX);
  ~BytesType();
  BytesType(const BytesType&) = delete;
  BytesType& operator=(const BytesType&) = delete;

  MPI_Datatype handle() const { return type_; }
  std::size_t bytes() const { return bytes_; }

 private:
  std::size_t bytes_;
  MPI_Datatype type_ = MPI_DATATYPE_NULL;
};

/// Non-blocking messages of any size on one communicator.
class Messages {
 public:
  /// A longer message goes in pieces of `limit` bytes.
  explicit Messages(MPI_Comm comm, std::size_t limit = INT_MAX) : comm_(comm), limit_(limit) {}

  /// Both sides must give the same size. Nothing is sent for 0 bytes.
  void send(const void* data, std::size_t bytes, int to, int tag = 0);
  void receive(void* data, std::size_t bytes, int from, int tag = 0);
  /// For a non-blocking call that wait_all() should cover too.
  MPI_Request* add_request() { return &requests_.emplace_back(); }
  void wait_all();
  /// Lets MPI work on them without waiting.
  void progress() const {
    for (MPI_Request request : requests_) advance(request);
  }

 private:
  MPI_Comm comm_;
  std::size_t limit_;
  std::vector<MPI_Request> requests_;
};

}  // namespace moebench
