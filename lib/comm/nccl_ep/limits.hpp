#pragma once

#include "comm/api/route.hpp"

namespace moebench {

/// Why NCCL EP cannot take this layer on these ranks, or nothing. It must be asked first, since
/// NCCL EP meets most such cases with an assertion or a failure to compile.
std::string nccl_ep_limit(const Route& route, const MoeRoom& room);

}  // namespace moebench
