#include "bench/health/load.hpp"

#include <algorithm>
#include <array>

#include "base/units.hpp"
#include "bench/health/latency.hpp"
#include "bench/p2p/trial.hpp"
#include "diagnose/load/pairs.hpp"

namespace moebench {
namespace {

/// One pair in so many times small messages, so that most of the load is left.
constexpr std::size_t pairs_per_pinger = 4;
constexpr std::size_t small_message_bytes = 8;
/// Enough to fill a link, and soon finished on a slow one when the small messages are done.
constexpr std::size_t most_background_bytes = 4 * mib;

/// This rank's part in a cut.
struct Crossing {
  /// -1 if it sits out.
  int peer = -1;
  bool pings = false;
  /// Of all ranks.
  std::size_t pairs = 0;
};

Crossing crossing_of(const MpiRanks& world, const Cut& cut) {
  Crossing crossing;
  for (std::size_t i = 0; i < cut.pairs.size(); ++i) {
    const auto one = world.members(cut.pairs[i].first), other = world.members(cut.pairs[i].second);
    for (std::size_t local = 0; local < std::min(one.size(), other.size()); ++local) {
      ++crossing.pairs;
      if (one[local] != world.rank() && other[local] != world.rank()) continue;
      crossing.peer = one[local] + other[local] - world.rank();
      // The position moves on from node to node, so that each rail carries both kinds of traffic.
      crossing.pings = (i + local) % pairs_per_pinger == 0;
    }
  }
  return crossing;
}

CaseRecord case_across(const LinkPlanner& planner, const Cut& cut, const char* op, int peer,
                       std::size_t bytes) {
  CaseRecord record = planner.pair_case(op, network_backend(planner.context()), peer, bytes);
  record.key.axes[keys::cut] = cut.name;
  return record;
}

/// Copies within a pair, in samples that a larger team starts together.
class PairTrial final : public Trial {
 public:
  PairTrial(const MpiRanks& team, int colour, const Context& context, const CopyPlan& plan)
      : pair_(team.split(colour)),
        copies_(make_copy_trial(*pair_, network_backend(context), plan, context.seed,
                                context.pinning, {})) {}

  Device& device() override { return copies_->device(); }
  void prepare(const Turn& turn) override { copies_->prepare(turn); }
  void run(const Turn& turn, Timer& timer) override { copies_->run(turn, timer); }
  Fault check(const Turn& turn) override { return copies_->check(turn); }

 private:
  std::unique_ptr<MpiRanks> pair_;
  std::unique_ptr<Trial> copies_;
};

CopyPlan ping_pong_with(const Context& context, const Backend& backend, int peer) {
  CopyPlan plan = exchange_with(context, backend, peer, small_message_bytes, 2);
  plan.ping_pong = true;
  // A copy engine cannot answer a message.
  plan.method = *std::ranges::find_if(
      backend.route().copy_methods, [](CopyMethod method) { return method != CopyMethod::engine; });
  return plan;
}

}  // namespace

Experiment plan_bisection(const LinkPlanner& planner, const Cut& cut, std::size_t bytes) {
  const Context& context = planner.context();
  Experiment experiment = planner.experiment("health bisection across " + cut.name, bytes);
  const int rank = context.world.rank(), peer = crossing_of(context.world, cut).peer;
  if (peer < 0) return experiment;
  experiment.colour = 0;
  const Backend& backend = network_backend(context);
  const CopyPlan plan = exchange_with(context, backend, peer, bytes, experiment.batch);
  const auto make = [&context, colour = std::min(rank, peer), plan](Ranks& team) {
    return std::make_unique<PairTrial>(MpiRanks::of(team), colour, context, plan);
  };
  context.add_candidate(experiment, backend,
                        {.steps = {{case_across(planner, cut, load_ops::bisection, peer, bytes)}},
                         .memory = Copies::need(backend.comm, plan),
                         .make = make},
                        {Work::copies, std::array{rank, peer}});
  return experiment;
}

Experiment plan_latency(const LinkPlanner& planner, const Cut& cut, std::size_t bytes) {
  const Context& context = planner.context();
  const Backend& backend = network_backend(context);
  const Crossing crossing = crossing_of(context.world, cut);
  const int peer = crossing.peer;
  bytes = std::min(bytes, most_background_bytes);
  LatencyRole role{.peer = peer, .own_load_bytes = crossing.pairs == 1 ? bytes : 0};
  Experiment experiment{.title = "health latency across " + cut.name, .size_options = "--sizes"};
  if (peer >= 0) {
    role.plan = crossing.pings
                    ? ping_pong_with(context, backend, peer)
                    : exchange_with(context, backend, peer, bytes, context.batch_for(bytes));
    Candidate candidate{.memory = Copies::need(backend.comm, role.plan)};
    for (const char* op : crossing.pings ? std::vector{load_ops::quiet, load_ops::loaded}
                                         : std::vector{load_ops::background})
      candidate.steps.push_back({case_across(planner, cut, op, peer, role.plan.bytes)});
    context.add_candidate(experiment, backend, std::move(candidate),
                          {Work::copies, std::array{context.world.rank(), peer}});
    experiment.candidates.back().for_each_case([&](CaseRecord& record) {
      if (!backend.route().on_gpu) return;
      record.key.axes[keys::graph] = "0";
      record.note = "the time includes launching";
    });
  }
  experiment.survey = [&context, &backend, role](std::span<CaseRecord> cases,
                                                 const Settings& settings, Heartbeat& heartbeat) {
    measure_latency(context, backend, role, cases, settings, heartbeat);
  };
  return experiment;
}

}  // namespace moebench
