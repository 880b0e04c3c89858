// Times each kernel on one GPU, beside a device-to-device copy of as many bytes. With the ranks of
// a team on one GPU there is no link, so those lines show overheads and use of memory only.

#include <algorithm>
#include <cstdio>
#include <numeric>

#include "base/random.hpp"
#include "cases.hpp"
#include "kernels/cuda/collectives.hpp"
#include "kernels/cuda/patterns.hpp"
#include "kernels/cuda/rows.hpp"
#include "moe_node.hpp"
#include "operands.hpp"

namespace moebench::testing {
namespace {

using cuda::Team;

Owned<cudaEvent_t> make_event() {
  cudaEvent_t event = nullptr;
  ok(cudaEventCreate(&event));
  return {event, cudaEventDestroy};
}

/// The median of several replays of a graph of calls, as rank 0 sees it.
double microseconds(VirtualRanks& ranks, const VirtualRanks::Work& work) {
  const int calls = simulated() ? 1 : 10;
  const auto replay = ranks.capture([&](cudaStream_t stream, const Team& team) {
    for (int call = 0; call < calls; ++call) work(stream, team);
  });
  const auto start = make_event();
  const auto end = make_event();
  std::vector<float> times(simulated() ? 1 : 9);
  for (float& time : times) {
    ranks.run([&](cudaStream_t stream, const Team& team) {
      // The first replay warms up, and hides the launch of the second.
      replay(stream, team);
      if (team.rank == 0) ok(cudaEventRecord(start.get(), stream));
      replay(stream, team);
      if (team.rank == 0) ok(cudaEventRecord(end.get(), stream));
    });
    ok(cudaEventElapsedTime(&time, start.get(), end.get()));
  }
  std::sort(times.begin(), times.end());
  return 1e3 * times[times.size() / 2] / calls;
}

/// `bytes` counts each input and each output of all ranks once.
void report(const std::string& name, std::size_t bytes, VirtualRanks& ranks,
            const VirtualRanks::Work& work) {
  const double time = microseconds(ranks, work);
  const Memory from(bytes / 2), to(bytes / 2);
  VirtualRanks alone(1);
  const double copy_time = microseconds(alone, [&](cudaStream_t stream, const Team& /*team*/) {
    ok(cudaMemcpyAsync(to.data(), from.data(), from.size(), cudaMemcpyDeviceToDevice, stream));
  });
  std::printf("| %s%s | %zu | %.1f | %.1f | %.0f |\n", name.c_str(),
              simulated() ? " (simulated)" : "", bytes, time,
              static_cast<double>(bytes) / time / 1e3, 100 * copy_time / time);
}

void time_rows(const MoeShape& shape, std::size_t tokens) {
  const std::size_t rows = tokens * shape.topk;
  const std::size_t value_bytes = shape.value_row_bytes();
  const std::size_t row_bytes = shape.dispatch_row_bytes();
  Random random(1);
  std::vector<std::int32_t> order(rows);
  std::iota(order.begin(), order.end(), 0);
  for (std::size_t i = rows; i > 1; --i) std::swap(order[i - 1], order[random.below(i)]);
  const Memory index(order), weights(std::vector<float>(rows, 0.5F));
  const Memory patterns(std::vector<RowPattern>(rows, {1, 2}));
  const Memory verdict(std::vector{cuda::nothing_wrong});
  const Memory one(rows * value_bytes), other(one.size());
  const cuda::Places places{index.data<std::int32_t>(), tokens, shape.topk};
  const int blocks = blocks_each(1);
  VirtualRanks alone(1);
  const auto line = [&](const std::string& name, std::size_t bytes, auto kernel,
                        auto... arguments) {
    report(name + (", hidden " + std::to_string(shape.hidden)), bytes, alone,
           [&](cudaStream_t stream, const Team& /*team*/) { ok(kernel(stream, arguments...)); });
  };

  line("fill rows", one.size(), cuda::sweep_rows, cuda::filling(one.data(), blocks), shape,
       patterns.data<RowPattern>(), rows);
  line("check rows", one.size(), cuda::sweep_rows,
       cuda::checking(one.data(), verdict.data<std::uint64_t>(), blocks), shape,
       patterns.data<RowPattern>(), rows);
  require(verdict.get<std::uint64_t>()[0] == cuda::nothing_wrong, "the rows failed their check");
  cuda::Copies copies;
  copies.list.push_back({other.data(), one.data(), one.size()});
  line("copy", 2 * one.size(), cuda::copy, copies, blocks);
  for (const auto& [dtype, name] : {std::pair{Dtype::fp8, "fp8"},
                                    {Dtype::mxfp8, "mxfp8"},
                                    {Dtype::mxfp4, "mxfp4"},
                                    {Dtype::nvfp4, "nvfp4"}}) {
    MoeShape cast = shape;
    cast.dtype = dtype;
    const std::size_t cast_bytes = rows * cast.dispatch_row_bytes();
    const std::string of = std::string(", ") + name;
    line("cast" + of, one.size() + cast_bytes, cuda::cast_rows, other.data(), one.data(), rows,
         cast, blocks);
    line("decode" + of, one.size() + cast_bytes, cuda::decode_rows, one.data(), other.data(), rows,
         cast, blocks);
    line("cast and scatter" + of, tokens * value_bytes + cast_bytes, cuda::scatter_tokens,
         other.data(), one.data(), places, cast, blocks);
  }
  line("gather dispatched", 2 * rows * row_bytes, cuda::gather_rows, other.data(), one.data(),
       places.rows, rows, row_bytes, blocks);
  line("gather", 2 * one.size(), cuda::gather_rows, other.data(), one.data(), places.rows, rows,
       value_bytes, blocks);
  const Memory ids(4 * rows), counts(4 * (shape.experts + 1)), lists(4 * (rows + 1));
  for (std::int32_t& id : order) id %= static_cast<std::int32_t>(shape.experts);
  ids.put(order);
  line("sort selections", 12 * rows, cuda::sort_selections,
       SelectionSort{ids.data<std::int32_t>(), rows, shape.experts, 1, counts.data<std::int32_t>(),
                     other.data<std::int32_t>(), lists.data<std::int32_t>()},
       blocks);
  line("weighted sum", (rows + tokens) * value_bytes, cuda::sum_rows, other.data(), one.data(),
       places, weights.data<float>(), shape, blocks);
}

void time_all_reduce(VirtualRanks& ranks, std::size_t bytes, cuda::Shots shots) {
  const Memory inputs(ranks.size() * bytes), outputs(inputs.size());
  cuda::Reduction whole{.bytes = bytes, .dtype = Dtype::bf16};
  for (int rank = 0; rank < ranks.size(); ++rank) {
    whole.sources.push_back(inputs.data() + rank * bytes);
    whole.destinations.push_back(outputs.data() + rank * bytes);
  }
  report(shots == cuda::Shots::one ? "one-shot all-reduce" : "two-shot all-reduce",
         2 * inputs.size(), ranks, [&](cudaStream_t stream, const Team& team) {
           ok(cuda::all_reduce(stream, team, whole, shots, blocks_each(team.size)));
         });
}

void time_flagged_all_reduce(VirtualRanks& ranks, std::size_t bytes) {
  const FlaggedRanks flagged(ranks.size(), blocks_each(ranks.size()));
  const Memory inputs(ranks.size() * bytes), outputs(inputs.size());
  report("flagged all-reduce", 2 * inputs.size(), ranks,
         [&](cudaStream_t stream, const Team& team) {
           ok(flagged.all_reduce(stream, team, {.bytes = bytes, .dtype = Dtype::bf16},
                                 inputs.data() + team.rank * bytes,
                                 outputs.data() + team.rank * bytes));
         });
}

void time_moe(VirtualRanks& ranks, const MoeShape& shape, std::size_t tokens,
              const cuda::MoeVariant& variant, int blocks) {
  const int size = ranks.size();
  const std::size_t rows = tokens * shape.topk;
  cuda::Moe common{.sizes = {shape, size, tokens, variant.merged}, .variant = variant};
  std::vector<MoeMember> members;
  Random random(1);
  for (int rank = 0; rank < size; ++rank) {
    const MoeMember& member = members.emplace_back(common.sizes, size, rows + rows / 8 + 64);
    common.holders.at(rank) = member.holder(rank);
    std::vector<std::uint32_t> ids(rows);
    for (std::uint32_t& id : ids) id = random.below(shape.experts);
    member.ids.put(ids);
  }
  const auto queue = [&](auto kernel, cudaStream_t stream, const Team& team) {
    cuda::Moe moe = common;
    moe.team = team;
    moe.refusal = team.timeout.word;
    moe.expert_counts = members[team.rank].expert_counts.data<std::int32_t>();
    moe.own = members[team.rank].own(tokens);
    ok(kernel(stream, moe, blocks));
  };
  const std::string route = std::string(variant.merged ? ", merged" : ", by selection") +
                            (variant.bulk_dispatch ? ", bulk, " : ", ") + std::to_string(tokens) +
                            " tokens of " + std::to_string(shape.hidden) + ", " +
                            std::to_string(size) + " x " + std::to_string(blocks) + " blocks";
  report((variant.fused ? "fused dispatch" : "layout and dispatch") + route,
         size * (tokens * shape.value_row_bytes() + rows * shape.dispatch_row_bytes()), ranks,
         [&](cudaStream_t stream, const Team& team) {
           queue(cuda::moe_layout, stream, team);
           queue(cuda::moe_dispatch, stream, team);
         });
  if (variant.fused) return;
  report("combine" + route, size * (tokens + rows) * shape.value_row_bytes(), ranks,
         [&](cudaStream_t stream, const Team& team) { queue(cuda::moe_combine, stream, team); });
}

int run() {
  const MoeShape shape{simulated() ? 512U : 7168U, 256, 8, Dtype::fp8};
  const std::size_t few = simulated() ? 2 : 128;
  const std::size_t many = simulated() ? 8 : 4096;
  std::puts("| kernel | bytes | us | GB/s | % of a copy's speed |\n|---|---|---|---|---|");
  // Its FP8 rows are no whole vectors.
  const MoeShape uneven{simulated() ? 320U : 2880U, 128, 4, Dtype::fp8};
  time_rows(shape, many);
  time_rows(uneven, many);
  VirtualRanks ranks(4);
  time_flagged_all_reduce(
      ranks, std::min(few * 128, cuda::Inboxes::capacity(ranks.size(), blocks_each(ranks.size()))));
  time_all_reduce(ranks, few * 128, cuda::Shots::one);
  time_all_reduce(ranks, many * 16384, cuda::Shots::two);
  const int blocks = blocks_each(ranks.size());
  VirtualRanks alone(1);
  for (const bool bulk : {false, true}) {
    if (bulk && !cuda::moe_has_bulk_copies()) continue;
    for (const bool merged : {false, true}) {
      const cuda::MoeVariant variant{merged, false, bulk, bulk};
      time_moe(ranks, shape, few, variant, blocks);
      time_moe(ranks, shape, few, {merged, true, bulk, bulk}, blocks);
      time_moe(ranks, shape, many, variant, blocks);
      if (blocks > 4) time_moe(ranks, shape, many, variant, 4);
    }
    time_moe(alone, shape, many, {false, false, bulk, bulk}, blocks_each(1));
  }
  time_moe(ranks, uneven, many, {.realigned = true}, blocks);
  return 0;
}

}  // namespace
}  // namespace moebench::testing

int main() { return moebench::testing::run_on_gpu(moebench::testing::run); }
