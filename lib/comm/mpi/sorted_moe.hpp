#pragma once

#include "comm/api/route.hpp"
#include "comm/mpi/sorted_layout.hpp"

namespace moebench {

/// A variable all-to-all of rows. With a request it may only start, and leave it to be waited for.
using RowExchange = std::function<void(const std::byte* from, const RowCounts& out, std::byte* to,
                                       const RowCounts& in, const BytesType& row, Stream stream,
                                       MPI_Request* request)>;

/// The baseline, on any device: permute by destination, one variable all-to-all, sort by expert,
/// and back again.
std::unique_ptr<MoeSlot> make_sorted_moe(const Route& route, const MoeRoom& room,
                                         RowExchange exchange);
MemoryNeed sorted_moe_need(const Route& route, const MoeRoom& room);

}  // namespace moebench
