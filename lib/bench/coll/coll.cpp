#include "bench/coll/coll.hpp"

#include <algorithm>
#include <cmath>
#include <map>
#include <numeric>
#include <set>

#include "base/units.hpp"
#include "bench/benchmarks.hpp"
#include "bench/coll/buffers.hpp"
#include "bench/coll/format.hpp"
#include "record/keys.hpp"

namespace moebench {
namespace {

/// This rank's group: everyone, unless --split is given.
struct Group {
  std::optional<int> number;
  std::vector<int> members;
  /// Over all groups.
  int fewest_ranks = 0;
  int most_ranks = 0;
};

Group choose_group(const Arguments& arguments, const MpiRanks& world,
                   const CollVariation& variation) {
  const std::string how = lower(trim(arguments.text("--split")));
  const bool split = arguments.given("--split");
  if (split && how != "node" && how != "rail" && to_integer(how).value_or(0) < 1) {
    throw InputError("--split: '{}' is not known; choose node, rail or a number of ranks a group",
                     excerpt(how));
  }
  const auto group_of = [&](int rank) {
    if (variation.group_of) return variation.group_of(rank);
    if (!split) return 0;
    if (how == "node") return world.node_of()[rank];
    return how == "rail" ? world.local_rank(rank)
                         : static_cast<int>(rank / to_integer(how).value_or(1));
  };
  std::map<int, std::vector<int>> groups;
  for (int rank = 0; rank < world.size(); ++rank) groups[group_of(rank)].push_back(rank);
  Group group{.members = groups[group_of(world.rank())], .fewest_ranks = world.size()};
  if (split || variation.group_of) group.number = group_of(world.rank());
  for (const auto& [number, members] : groups) {
    group.fewest_ranks = std::min(group.fewest_ranks, static_cast<int>(members.size()));
    group.most_ranks = std::max(group.most_ranks, static_cast<int>(members.size()));
  }
  return group;
}

bool says_all(const Arguments& arguments, const char* option) {
  const std::vector<std::string> items = arguments.list(option);
  return std::any_of(items.begin(), items.end(),
                     [](const auto& item) { return lower(item) == "all"; });
}

template <class Enum, std::size_t N>
std::vector<Enum> choose(const Arguments& arguments, const char* option,
                         const std::array<Name<Enum>, N>& names) {
  return says_all(arguments, option) ? values_in(names)
                                     : parse_names(names, arguments.list(option), option);
}

/// The block formats are for MoE rows only.
constexpr auto coll_dtype_names = [] {
  constexpr auto plain = [](const Name<Dtype>& name) { return !is_block_format(name.value); };
  std::array<Name<Dtype>, std::ranges::count_if(dtype_names, plain)> names{};
  std::ranges::copy_if(dtype_names, names.begin(), plain);
  return names;
}();

std::vector<std::uint64_t> choose_roots(const Arguments& arguments, const Group& group) {
  if (!says_all(arguments, "--root")) {
    return parse_counts(join(arguments.list("--root"), ","),
                        group.number ? "--root, counted within its group" : "--root", 0,
                        group.fewest_ranks - 1);
  }
  std::vector<std::uint64_t> roots(group.fewest_ranks);
  std::iota(roots.begin(), roots.end(), 0);
  return roots;
}

std::vector<CollOp> choose_ops(const Arguments& arguments) {
  std::vector<CollOp> ops = choose(arguments, "--op", coll_op_names);
  if (wants_nccl_tests(arguments) && std::erase(ops, CollOp::barrier) > 0 &&
      !says_all(arguments, "--op")) {
    throw InputError(
        "nccl-tests has no layout for barrier; leave it out of --op, or drop --format");
  }
  return ops;
}

/// Every call that the options ask for, without its size, placement and rank count.
std::vector<CollLayout> choose_calls(const Arguments& arguments, const Group& group) {
  const auto dtypes = choose(arguments, "--dtype", coll_dtype_names);
  const auto redops = choose(arguments, "--redop", redop_names);
  const auto roots = choose_roots(arguments, group);
  const bool any = says_all(arguments, "--dtype") || says_all(arguments, "--redop");
  std::vector<CollLayout> calls;
  for (const CollOp op : choose_ops(arguments)) {
    if (op == CollOp::barrier) {
      calls.push_back({.op = op});
      continue;
    }
    for (const Dtype dtype : dtypes) {
      for (const Redop redop : reduces(op) ? redops : std::vector{Redop::sum}) {
        if (redop == Redop::avg && is_integer(dtype)) {
          if (any) continue;
          throw InputError(
              "--redop avg cannot go with --dtype {}: an average of integers is not "
              "exact; choose a floating-point type or another reduction",
              name_of(dtype));
        }
        for (std::size_t i = 0; i < (from_root(op) || to_root(op) ? roots.size() : 1); ++i) {
          calls.push_back({op, dtype, redop, static_cast<int>(roots[i])});
        }
      }
    }
  }
  return calls;
}

/// The bytes that must enter or leave a domain that has `here` of the call's ranks.
double network_bytes(const CollLayout& call, std::size_t here, bool root_here) {
  const double away = 1 - static_cast<double>(here) / call.ranks;
  const auto size = static_cast<double>(call.size_bytes);
  if (away == 0) return 0;
  if (transposes(call.op)) return static_cast<double>(here) * size * away;
  if (call.op == CollOp::gather || call.op == CollOp::scatter)
    return size * (root_here ? away : 1 - away);
  return gathers(call.op) || scatters(call.op) ? size * away : size;
}

/// Of the mean rank, since a direct route lets every rank share a root's work.
Demand mean_memory_demand(const CollLayout& call) {
  Demand demand{.in_place = call.in_place && (reduces(call.op) || transposes(call.op) ||
                                              call.op == CollOp::sendrecv)};
  for (int rank = 0; rank < call.ranks; ++rank) {
    // In place, a rank's own data need not move.
    std::size_t kept = std::min(call.input(rank).bytes, call.output(rank).bytes);
    if (transposes(call.op)) kept = call.block(rank, rank).bytes;
    if (!call.in_place || reduces(call.op) || call.op == CollOp::sendrecv) kept = 0;
    demand.read_bytes += static_cast<double>(call.input(rank).bytes - kept) / call.ranks;
    demand.written_bytes += static_cast<double>(call.output(rank).bytes - kept) / call.ranks;
  }
  return demand;
}

/// What must reach the mean rank from others.
double mean_core_bytes(const CollLayout& call) {
  const double others = static_cast<double>(call.ranks - 1) / call.ranks;
  const auto size = static_cast<double>(call.size_bytes);
  if (call.op == CollOp::allreduce) return 2 * others * size;
  if (call.op == CollOp::sendrecv) return call.ranks > 1 ? size : 0;
  if (call.op == CollOp::gather || call.op == CollOp::scatter) return others * size / call.ranks;
  if (!transposes(call.op)) return others * size;
  double bytes = 0;
  for (int rank = 0; rank < call.ranks; ++rank)
    bytes += static_cast<double>(call.input(rank).bytes - call.block(rank, rank).bytes);
  return bytes / call.ranks;
}

Demand demand_of(const Context& context, const Backend& backend, const Group& group,
                 const CollLayout& call) {
  // The floors assume that all ranks send alike to all.
  if (call.traffic) return {.link_us = NAN};
  const std::span<const int> domain_of = context.domain_of(backend);
  const auto is_here = [&](int rank) { return domain_of[rank] == domain_of[context.world.rank()]; };
  const auto here = static_cast<std::size_t>(std::ranges::count_if(group.members, is_here));
  const int root = group.members[call.root];
  Demand demand = mean_memory_demand(call);
  // Groups run at once, so each rank brings its share of its host's network.
  demand.link_us = context.network_us(network_bytes(call, here, is_here(root))) *
                   context.pinning.host().size() / static_cast<double>(here);
  if (here < group.members.size()) return demand;
  demand.peer_bytes = network_bytes(call, 1, root == context.world.rank());
  // However small a call is, whole lines move.
  demand.core_bytes = std::max(mean_core_bytes(call), cache_line_bytes * (1 - 1.0 / call.ranks));
  // In a batch, a rank that only gives can run ahead, and in a ring each hears from only one.
  demand.waits_for_all = call.ranks > 1 && !from_root(call.op) && !to_root(call.op) &&
                         (call.op != CollOp::sendrecv || call.ranks == 2);
  return demand;
}

/// The most that a rank sends or receives.
std::size_t busiest_bytes(const CollTraffic& traffic, int ranks) {
  std::size_t most = 0;
  for (int rank = 0; rank < ranks; ++rank) {
    std::size_t sent = 0, received = 0;
    for (int peer = 0; peer < ranks; ++peer) {
      sent += traffic(rank, peer);
      received += traffic(peer, rank);
    }
    most = std::max({most, sent, received});
  }
  return most;
}

Experiment plan_call(const Context& context, std::span<const Backend* const> backends,
                     const Group& group, const CollVariation& variation, CollLayout call,
                     std::size_t wanted) {
  const CollMode& mode = variation.mode;
  std::set<int> nodes;
  for (const int member : group.members) nodes.insert(context.world.node_of()[member]);
  const bool barrier = call.op == CollOp::barrier;
  const std::string op = name_in(coll_op_names, call.op);
  CaseRecord record{.key = {"coll", op, "", call.ranks, static_cast<int>(nodes.size()),
                            barrier ? "" : name_of(call.dtype), call.size_bytes},
                    .participants = call.ranks,
                    .facts = {{keys::bus_factor, bus_factor(call.op, call.ranks)}}};
  Texts& axes = record.key.axes;
  if (!barrier) axes[keys::in_place] = call.in_place ? "1" : "0";
  if (reduces(call.op)) axes[keys::redop] = name_in(redop_names, call.redop);
  if (from_root(call.op) || to_root(call.op)) axes[keys::root] = std::to_string(call.root);
  if (group.number) axes[keys::group] = std::to_string(*group.number);
  if (call.traffic) axes[keys::pattern] = variation.pattern;
  const bool repeats = call.traffic && std::exchange(call.in_place, false);

  Experiment experiment{
      .title = barrier ? "coll barrier"
                       : fmt::format("coll {} {} {}{}", op, record.key.dtype, format_bytes(wanted),
                                     call.in_place || repeats ? " in place" : ""),
      .batch = mode.batch(context.batch_for(wanted)),
      .colour = group.number,
      .lockstep = true,
      .size_options = mode.grouped > 1 ? "the sizes or -m" : "--sizes"};
  for (const Backend* backend : backends) {
    const Forecast forecast = CollBuffers::forecast(*backend, call, experiment.batch);
    record.note = repeats
                      ? "uneven blocks cannot be exchanged in place, so this is out of place too"
                      : forecast.note;
    axes[keys::mode] = mode.label(backend->route());
    if (axes[keys::mode].empty()) axes.erase(keys::mode);
    const auto make = [backend, call, mode, batch = experiment.batch,
                       seed = context.seed](Ranks& team) {
      return make_coll_trial(MpiRanks::of(team), *backend, call, mode, batch, seed);
    };
    const Work work = mode.wait == CollMode::Wait::never ? Work::collective : Work::waiting;
    context.add_candidate(experiment, *backend,
                          {.steps = {{record, demand_of(context, *backend, group, call)}},
                           .memory = forecast.scratch,
                           .make = make},
                          {work, group.members});
    // More than the largest usual batch may not fit in CUDA's queue while a gate holds it.
    if (experiment.batch > context.batch_for(1)) experiment.candidates.back().launch.gated = false;
  }
  return experiment;
}

std::vector<Experiment> plan_coll(const Arguments& arguments, const Context& context) {
  return plan_collectives(arguments, context, {});
}

}  // namespace

std::vector<Experiment> plan_collectives(const Arguments& arguments, const Context& context,
                                         const CollVariation& variation) {
  const Group group = choose_group(arguments, context.world, variation);
  const auto sizes = arguments.counts("--sizes", 1, std::uint64_t{1} << 40U);
  const std::size_t last_size = std::ranges::max(sizes);
  const std::vector<const Backend*> backends = coll_backends(arguments, context);
  const std::vector<bool> placements = wants_nccl_tests(arguments)
                                           ? std::vector{false, true}
                                           : std::vector{arguments.given("--in-place")};
  std::vector<Experiment> experiments;
  for (CollLayout call : choose_calls(arguments, group)) {
    call.ranks = static_cast<int>(group.members.size());
    CollLayout largest = call;
    largest.ranks = group.most_ranks;
    std::set<std::size_t> planned;
    for (std::size_t wanted : call.op == CollOp::barrier ? std::vector<std::uint64_t>{0} : sizes) {
      // nccl-tests takes sizes of less than an element, so the largest is raised until it makes a
      // row.
      const bool needs_row = wanted == last_size && wants_nccl_tests(arguments);
      while (needs_row && largest.fitting_size(wanted) == 0) ++wanted;
      if (variation.traffic) call.traffic = variation.traffic(call.ranks, wanted);
      const std::size_t fitting =
          call.traffic ? busiest_bytes(call.traffic, call.ranks) : call.fitting_size(wanted);
      const bool too_small = call.traffic ? !context.world.agree(fitting > 0)
                                          : wanted > 0 && largest.fitting_size(wanted) == 0;
      call.size_bytes = too_small ? wanted : fitting;
      // Two sizes can round to one, and groups must keep in step.
      const bool repeated = !planned.insert(call.size_bytes).second;
      if (group.number ? !context.world.agree(!repeated) : repeated) continue;
      if (too_small && !arguments.given("--sizes")) continue;
      for (const bool in_place : placements) {
        call.in_place = in_place && call.op != CollOp::barrier;
        experiments.push_back(plan_call(context, backends, group, variation, call, wanted));
        if (too_small)
          skip(experiments.back(), "the size leaves a rank less than one element; raise --sizes");
      }
    }
  }
  if (experiments.empty()) {
    throw InputError(
        "--redop avg needs a floating-point --dtype; choose one, or another reduction");
  }
  return experiments;
}

Benchmark coll_benchmark() {
  return {
      .name = "coll",
      .summary = "Collective operations over a range of sizes",
      .examples =
          {"mpirun -np 8 moebench coll --op allreduce --sizes 8:64M",
           "mpirun -np 8 moebench coll --op reduce_scatter --dtype bf16 --redop avg --in-place",
           "srun -N4 --ntasks-per-node=8 moebench coll --op alltoall --split rail",
           "mpirun -np 8 moebench coll --op allreduce --format nccl-tests"},
      .options =
          {{"--op", "LIST",
            "allreduce, allgather, reduce_scatter, alltoall, alltoallv, broadcast, "
            "reduce, gather, scatter, sendrecv, barrier, or all",
            "all"},
           {"--sizes", "LIST", "Bytes, as nccl-tests counts them; A:B doubles from A to B",
            "8:64M"},
           {"--dtype", "LIST", "int8, uint8, int32, int64, fp16, bf16, fp32, fp64, or all", "fp32"},
           {"--redop", "LIST", "sum, prod, min, max, avg, or all", "sum"},
           {"--root", "LIST", "The root, counted within its group, or all", "0"},
           {"--in-place", "", "Use one buffer for input and output"},
           {"--split", "node|rail|N",
            "Run groups at once: each node, the ranks at each place in a node, or every N ranks"},
           {"--format", "NAME",
            "summary, or nccl-tests to measure out of place and in place and print that layout",
            "summary"}},
      .plan = plan_coll,
      .quick = {{"--sizes", "64,4K,256K,4M"}},
      .full = {},
      .wants_nccl_tests = wants_nccl_tests};
}

}  // namespace moebench
