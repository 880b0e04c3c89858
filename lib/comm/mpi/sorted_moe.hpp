#pragma once

#include "comm/api/route.hpp"
#include "comm/mpi/sorted_layout.hpp"

namespace moebench {

/// Makes the transfers. Given a request there is only one, which it may only start and leave to be
/// waited for.
using RowExchange = std::function<void(std::initializer_list<RowTransfer> transfers, Stream stream,
                                       MPI_Request* request)>;

/// The baseline, on any device: permute by destination, one variable all-to-all, sort by expert,
/// and back again. Labelled rows need no sort, so they are received and sent back in place.
std::unique_ptr<MoeSlot> make_sorted_moe(const Route& route, const MoeRoom& room,
                                         RowExchange exchange);
MemoryNeed sorted_moe_need(const Route& route, const MoeRoom& room);

}  // namespace moebench
