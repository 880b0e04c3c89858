#include "bench/coll/buffers.hpp"

namespace moebench {

CollBuffers::CollBuffers(const Backend& backend, const MpiRanks& team, const CollLayout& layout,
                         std::size_t slots, bool registered)
    : comm_(backend.among(team)),
      call_(layout.call()),
      send_counts_(layout.counts(team.rank())),
      receive_counts_(layout.counts(team.rank(), true)),
      slot_bytes_(layout.slot_bytes()),
      input_(layout.input(team.rank())),
      output_(layout.output(team.rank())),
      memory_(registered ? comm_.allocate_registered(slots * slot_bytes_)
                         : comm_.allocate(slots * slot_bytes_)) {
  if (layout.op == CollOp::reduce_scatter && layout.in_place && comm_.info().scatters_to_front)
    output_.offset = 0;
  call_.send_counts = send_counts_;
  call_.receive_counts = receive_counts_;
  comm_.prepare(call_, input(0).data(), output(0).data());
}

Forecast CollBuffers::forecast(const Backend& backend, const CollLayout& layout,
                               std::size_t slots) {
  Forecast forecast = backend.comm.forecast(layout.call(), layout.ranks, layout.in_place);
  forecast.scratch = forecast.scratch + backend.comm.need(slots * layout.slot_bytes());
  return forecast;
}

}  // namespace moebench
