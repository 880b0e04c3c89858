#include "transport/moe_exchange.hpp"

#include <algorithm>
#include <numeric>

#include "workload/traffic.hpp"

namespace moebench {
namespace {

std::size_t total(const std::vector<std::size_t>& counts) {
  return std::accumulate(counts.begin(), counts.end(), std::size_t{0});
}

}  // namespace

std::size_t MoeProblem::io_bytes() const {
  const std::size_t outputs = shape.dtype == Dtype::fp8 ? received_rows : 0;
  return (2 * tokens + outputs) * shape.value_row_bytes() +
         received_rows * shape.dispatch_row_bytes();
}

int gateway_of(const MpiRanks& comm, int source, int node) {
  // With equal nodes this is the rank on the source's own rail.
  const std::span<const int> members = comm.members(node);
  return members[comm.local_rank(source) % members.size()];
}

MoeProblem size_problem(MpiRanks& comm, const MoeShape& shape,
                        std::span<const std::vector<std::int32_t>> draws) {
  MoeProblem problem{.shape = shape, .tokens = draws.front().size() / shape.topk};
  auto most_tokens = static_cast<double>(problem.tokens);
  comm.max({&most_tokens, 1});
  problem.most_tokens = static_cast<std::size_t>(most_tokens);
  for (const auto& ids : draws) {
    const SourceTraffic traffic = count_traffic(ids, shape, comm.node_of());
    std::vector<std::size_t> to_gateways(comm.size());
    for (int node = 0; node < comm.nodes(); ++node) {
      if (node == comm.node()) continue;
      to_gateways[gateway_of(comm, comm.rank(), node)] = traffic.tokens_to_node[node];
    }
    problem.received_rows =
        std::max(problem.received_rows, total(comm.all_to_all(traffic.selections_to_rank)));
    problem.forwarded_rows = std::max(problem.forwarded_rows, total(to_gateways));
    problem.relayed_rows = std::max(problem.relayed_rows, total(comm.all_to_all(to_gateways)));
  }
  return problem;
}

void require_room(std::size_t rows, std::size_t capacity) {
  if (rows <= capacity) return;
  throw RunError(
      "a dispatch brought {} rows where the routing has at most {}; its counts were corrupted",
      rows, capacity);
}

}  // namespace moebench
