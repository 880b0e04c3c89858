#include "base/mpi/handles.hpp"

#include <algorithm>
#include <array>
#include <exception>

#include "base/cast.hpp"

namespace moebench {

void check_mpi(int code, const char* call) {
  if (code == MPI_SUCCESS) return;
  std::array<char, MPI_MAX_ERROR_STRING> text{};
  int length = 0;
  MPI_Error_string(code, text.data(), &length);
  throw RunError("{} failed: {}", call, text.data());
}

bool advance(MPI_Request request) {
  // A message takes a request, a reply and its data, and a call may advance it by only one of them.
  constexpr int calls = 3;
  int done = 0;
  for (int call = 0; call < calls && done == 0; ++call)
    check_mpi(MPI_Request_get_status(request, &done, MPI_STATUS_IGNORE), "MPI_Request_get_status");
  return done != 0;
}

bool mpi_is_running() {
  int started = 0;
  int ended = 0;
  MPI_Initialized(&started);
  MPI_Finalized(&ended);
  return started != 0 && ended == 0;
}

bool may_free_collectively() { return std::uncaught_exceptions() == 0 && mpi_is_running(); }

BytesType::BytesType(std::size_t bytes, std::size_t limit) : bytes_(bytes) {
  if (bytes <= limit) {
    check_mpi(MPI_Type_contiguous(narrow<int>(bytes), MPI_BYTE, &type_), "MPI_Type_contiguous");
  } else {
    const BytesType piece(limit);
    const std::array<int, 2> counts{narrow<int>(bytes / limit), narrow<int>(bytes % limit)};
    const std::array<MPI_Aint, 2> offsets{0, narrow<MPI_Aint>(bytes - bytes % limit)};
    const std::array<MPI_Datatype, 2> types{piece.handle(), MPI_BYTE};
    check_mpi(MPI_Type_create_struct(2, counts.data(), offsets.data(), types.data(), &type_),
              "MPI_Type_create_struct");
  }
  check_mpi(MPI_Type_commit(&type_), "MPI_Type_commit");
}

BytesType::~BytesType() {
  if (mpi_is_running()) MPI_Type_free(&type_);
}

void Messages::send(const void* data, std::size_t bytes, int to, int tag) {
  for (std::size_t at = 0; at < bytes; at += limit_) {
    check_mpi(
        MPI_Isend(static_cast<const char*>(data) + at, narrow<int>(std::min(limit_, bytes - at)),
                  MPI_BYTE, to, tag, comm_, add_request()),
        "MPI_Isend");
  }
}

void Messages::receive(void* data, std::size_t bytes, int from, int tag) {
  for (std::size_t at = 0; at < bytes; at += limit_) {
    check_mpi(MPI_Irecv(static_cast<char*>(data) + at, narrow<int>(std::min(limit_, bytes - at)),
                        MPI_BYTE, from, tag, comm_, add_request()),
              "MPI_Irecv");
  }
}

void Messages::wait_all() {
  if (requests_.empty()) return;
  check_mpi(MPI_Waitall(narrow<int>(requests_.size()), requests_.data(), MPI_STATUSES_IGNORE),
            "MPI_Waitall");
  requests_.clear();
}

}  // namespace moebench
