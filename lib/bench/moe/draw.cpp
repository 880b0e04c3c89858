#include "bench/moe/draw.hpp"

#include <numeric>

#include "base/blocks.hpp"
#include "record/keys.hpp"

namespace moebench {

std::vector<std::vector<std::int32_t>> draw_routings(const Workload& workload, int rank) {
  std::vector<std::vector<std::int32_t>> draws;
  draws.reserve(routing_draws);
  for (std::size_t draw = 0; draw < routing_draws; ++draw)
    draws.push_back(workload.route(rank, draw));
  return draws;
}

Draw foresee(MpiRanks& comm, const MoeShape& shape, MoeLayout layout,
             std::vector<std::int32_t> ids) {
  struct Request {
    std::int32_t local_expert;
    RowOrigin origin;
  };
  const Blocks experts(shape.experts, comm.size());
  std::vector<std::vector<Request>> requests(comm.size());
  for (std::size_t i = 0; i < ids.size(); ++i) {
    if (ids[i] < 0) continue;
    const std::size_t owner = experts.owner(ids[i]);
    requests[owner].push_back({static_cast<std::int32_t>(ids[i] - experts.first(owner)),
                               {comm.rank(), static_cast<std::int32_t>(i)}});
  }
  std::vector<std::vector<RowOrigin>> by_expert(experts.size(comm.rank()));
  Draw draw{.ids = std::move(ids)};
  const auto first_expert = static_cast<std::int32_t>(experts.first(comm.rank()));
  for (const auto& from_rank : comm.exchange(requests)) {
    std::optional<std::size_t> last_token;
    for (const auto& [local_expert, origin] : from_rank) {
      by_expert[local_expert].push_back(origin);
      if (layout == MoeLayout::expert) continue;
      if (const std::size_t token = origin.selection / shape.topk; token != last_token) {
        last_token = token;
        draw.origins.push_back(origin);
        draw.row_ids.insert(draw.row_ids.end(), shape.topk, -1);
      }
      std::span(draw.row_ids).last(shape.topk)[origin.selection % shape.topk] =
          first_expert + local_expert;
    }
  }
  for (const auto& origins : by_expert) {
    if (layout == MoeLayout::expert)
      draw.origins.insert(draw.origins.end(), origins.begin(), origins.end());
    draw.expert_counts.push_back(static_cast<std::int32_t>(origins.size()));
  }

  const SourceTraffic traffic = count_traffic(draw.ids, shape, comm.node_of());
  const std::vector<std::size_t> received = comm.all_to_all(traffic.tokens_to_rank);
  for (const std::size_t leg : {0, 1}) {
    draw.conventions[leg] =
        convention_bytes(traffic, std::accumulate(received.begin(), received.end(), std::size_t{0}),
                         shape, leg == 0 ? shape.dispatch_row_bytes() : shape.value_row_bytes(),
                         comm.rank(), comm.node_of());
    for (ConventionBytes& convention : draw.conventions[leg])
      convention.key.insert(0, keys::convention);
  }
  return draw;
}

}  // namespace moebench
