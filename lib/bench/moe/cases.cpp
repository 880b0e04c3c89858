#include "bench/moe/cases.hpp"

#include <cstdio>
#include <numeric>

#include "record/keys.hpp"
#include "run/launch/mpi_session.hpp"

namespace moebench {

std::string MoeVariant::title(std::string_view benchmark) const {
  return fmt::format("{} {} {} {}{}{}", benchmark, model, name_of(shape.dtype),
                     counted(tokens, "token"),
                     layout_named ? " by " + name_in(moe_layout_names, layout) : "",
                     route_named ? ", " + name_in(moe_route_names, moe_route) : "");
}

std::vector<MoeVariant> read_moe_variants(const Arguments& arguments, const Context& context,
                                          const std::vector<std::string>& layouts) {
  std::vector<MoeVariant> variants;
  Warnings warnings;
  agree_on_input(context.world, [&] {
    const std::vector<MoeLayout> chosen = layouts.empty()
                                              ? std::vector{MoeLayout::expert}
                                              : parse_names(moe_layout_names, layouts, "--layout");
    const std::vector<MoeRoute> routes = read_moe_routes(arguments);
    for (const Workload& workload :
         make_workloads(arguments, context.world.node_of(), context.seed, &warnings)) {
      for (const MoeLayout layout : chosen) {
        for (const MoeRoute route : routes)
          variants.push_back(
              {workload, layout, route, !layouts.empty(), arguments.given("--route")});
      }
    }
  });
  for (std::size_t number = 0; const std::string& warning : warnings) {
    if (context.world.rank() == 0) fmt::print(stderr, "moebench: warning: {}\n", warning);
    context.note(fmt::format("{}workload{}", keys::warning, ++number), warning);
  }
  return variants;
}

CaseRecord moe_case(const Context& context, const MoeVariant& variant, const char* benchmark,
                    const char* op, std::size_t row_bytes) {
  const MoeShape& shape = variant.shape;
  CaseRecord record = context.world_case(benchmark, op);
  record.key.dtype = name_of(shape.dtype);
  record.key.size_bytes = variant.tokens * variant.copies(context.world.size()) * row_bytes;
  record.key.axes = {{keys::tokens, std::to_string(variant.tokens)},
                     {keys::hidden, std::to_string(shape.hidden)},
                     {keys::experts, std::to_string(variant.model_experts)},
                     {keys::topk, std::to_string(shape.topk)},
                     {keys::routing, variant.routing},
                     {keys::redundant_experts, std::to_string(variant.redundant_experts)}};
  if (variant.layout_named)
    record.key.axes[keys::layout] = name_in(moe_layout_names, variant.layout);
  if (variant.route_named)
    record.key.axes[keys::route] = name_in(moe_route_names, variant.moe_route);
  record.facts = {
      {keys::experts_per_rank, static_cast<double>(ceil_div(shape.experts, context.world.size()))}};
  return record;
}

std::size_t most_rows(const MpiRanks& world, const MoeVariant& variant,
                      std::span<const std::vector<std::int32_t>> draws) {
  std::size_t most = 0;
  for (const auto& ids : draws) {
    const SourceTraffic traffic = count_traffic(ids, variant.shape, world.node_of());
    const auto rows = world.all_to_all(variant.rows_to_rank(traffic));
    most = std::max(most, std::reduce(rows.begin(), rows.end()));
  }
  return most;
}

}  // namespace moebench
