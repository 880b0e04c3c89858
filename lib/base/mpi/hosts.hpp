#pragma once

#include <string>

// MPI_COMM_TYPE_SHARED cannot find hosts: it tells where MPI itself uses shared memory, which under
// MPICH with UCX is nowhere.
namespace moebench {

/// Equal for processes that draw on the same cores, even in containers with different host names.
std::string machine_identity();

/// Equal for the processes of one machine that also have the same host name.
std::string host_identity();

}  // namespace moebench
