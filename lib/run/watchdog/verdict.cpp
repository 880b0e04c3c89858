#include "run/watchdog/verdict.hpp"

#include <algorithm>
#include <limits>
#include <map>
#include <set>

#include "base/strings.hpp"

namespace moebench::watch {
namespace {

using Group = std::vector<RankState>;

constexpr auto phase_names =
    std::to_array<Name<Phase>>({{Phase::starting_mpi, "MPI_Init"},
                                {Phase::starting, "start-up"},
                                {Phase::planning, "planning"},
                                {Phase::opening, "opening the run"},
                                {Phase::teaming, "forming teams"},
                                {Phase::probing, "probing memory"},
                                {Phase::allocating, "allocating"},
                                {Phase::preparing, "preparing inputs"},
                                {Phase::lining_up, "barrier before a sample"},
                                {Phase::running, "timed operation"},
                                {Phase::closing_sample, "barrier after a sample"},
                                {Phase::checking, "checking"},
                                {Phase::comparing, "comparing times"},
                                {Phase::freeing, "freeing"},
                                {Phase::recording, "writing the journal"},
                                {Phase::resting, "waiting for other teams"},
                                {Phase::storing, "writing the rank file"},
                                {Phase::gathering, "gathering rank files"},
                                {Phase::reporting, "writing the tables"},
                                {Phase::awaiting_report, "waiting for the tables"},
                                {Phase::closing, "shutdown"},
                                {Phase::finalizing, "MPI_Finalize"}});

constexpr auto trouble_names =
    std::to_array<Name<Condition>>({{Condition::stopped, "stopped by a signal or debugger"},
                                    {Condition::unstarted, "moebench has not started there"},
                                    {Condition::silent, "no answer from its watchdog"},
                                    {Condition::dead, "dead"}});

/// Whether a rank in this phase only waits for others, which may rightly take long.
bool only_waits(Phase phase) { return phase == Phase::resting || phase == Phase::awaiting_report; }

Group those(const Group& group, const auto& test) {
  Group chosen;
  std::ranges::copy_if(group, std::back_inserter(chosen), test);
  return chosen;
}

Group in_condition(const Group& group, Condition condition) {
  return those(group, [&](const RankState& one) { return one.condition == condition; });
}

/// "ranks 2-3 on node7".
std::string name_ranks(const Group& group) {
  constexpr std::size_t most_hosts = 4;
  std::vector<int> ranks;
  std::set<std::string> hosts;
  for (const RankState& one : group) {
    ranks.push_back(one.rank);
    if (one.host[0] != 0) hosts.insert(one.host.data());
  }
  std::string text = (ranks.size() == 1 ? "rank " : "ranks ") + format_ranges(ranks);
  if (hosts.empty()) return text;
  return text + " on " +
         (hosts.size() > most_hosts ? counted(hosts.size(), "host")
                                    : join(std::vector(hosts.begin(), hosts.end()), ", "));
}

/// " in case 'X', phase 'Y'", of the first rank whose position is known.
std::string name_place(const Group& first_choice, const Group& others) {
  for (const Group& group : {first_choice, others}) {
    for (const RankState& one : group) {
      if (!one.position_known) continue;
      const std::string subject = one_line(one.position.subject.data());
      return fmt::format(" in {}phase '{}'", subject.empty() ? "" : "case '" + subject + "', ",
                         name_in(phase_names, one.position.phase));
    }
  }
  return "";
}

/// The ranks that are behind the rest of their team, or are a whole team that has not finished.
Group furthest_behind(const Group& all) {
  Group position_known = those(all, [](const RankState& one) {
    return one.position_known && one.condition != Condition::done;
  });
  std::uint64_t stage = UINT64_MAX;
  for (const RankState& one : position_known) stage = std::min(stage, one.position.stage);
  position_known =
      those(position_known, [&](const RankState& one) { return one.position.stage == stage; });
  const Group working =
      those(position_known, [](const RankState& one) { return !only_waits(one.position.phase); });
  if (working.empty()) return position_known;
  std::map<int, std::uint64_t> lowest;
  for (const RankState& one : working) {
    std::uint64_t& step = lowest.emplace(one.position.team, UINT64_MAX).first->second;
    step = std::min(step, one.position.step);
  }
  return those(working, [&](const RankState& one) {
    return one.position.step == lowest[one.position.team];
  });
}

/// Ranks that cannot go on, whatever their position. Empty if there are none.
std::string name_troubled(const Group& all) {
  std::vector<std::string> parts;
  for (const auto& [condition, words] : trouble_names) {
    const Group group = in_condition(all, condition);
    if (!group.empty())
      parts.push_back(fmt::format("{} did not arrive ({})", name_ranks(group), words));
  }
  return join(parts, "; ");
}

std::string explain_hang(const Group& all, double timeout_seconds) {
  Group late = those(all, [](const RankState& one) { return one.condition >= Condition::stopped; });
  std::string who = name_troubled(all);
  if (late.empty()) {
    late = furthest_behind(all);
    const Group asleep = in_condition(late, Condition::asleep);
    const Group unreachable = in_condition(all, Condition::unreachable);
    if (!asleep.empty() && asleep.size() < late.size()) {
      late = asleep;
      who = name_ranks(late) + " did not arrive (blocked, while the others poll)";
    } else if (late.size() + unreachable.size() < all.size()) {
      who = name_ranks(late) + " did not arrive at the next phase";
    } else {
      who = name_ranks(late) + " entered it and did not come out";
    }
    if (!unreachable.empty())
      who += fmt::format("; {} could not be asked", name_ranks(unreachable));
  }
  // A rank that was stopped while it sat a case out has no case of its own.
  const auto at_work = [](const RankState& one) { return !only_waits(one.position.phase); };
  return fmt::format("no progress for {} s{}: {}. If the run is only slow, raise --timeout",
                     timeout_seconds, name_place(those(late, at_work), furthest_behind(all)), who);
}

}  // namespace

std::vector<RankState> unknown_ranks(int count) {
  std::vector<RankState> all(count);
  for (int rank = 0; rank < count; ++rank) all[rank].rank = rank;
  return all;
}

double seconds_left(std::span<const RankState> states, double timeout_seconds) {
  double idle = std::numeric_limits<double>::infinity();
  bool unseen = false, all_wait = true;
  for (const RankState& one : states) {
    unseen = unseen || one.condition == Condition::unreachable;
    if (!one.position_known || one.condition == Condition::done) continue;
    idle = std::min(idle, one.idle_seconds);
    all_wait = all_wait && only_waits(one.position.phase) && one.condition < Condition::stopped;
  }
  // Ranks that cannot be seen may be at work, and each has a watchdog of its own.
  constexpr double unseen_factor = 100;
  return (unseen && all_wait ? unseen_factor : 1) * timeout_seconds - idle;
}

std::string explain(const Cause& cause, std::span<const RankState> states, double timeout_seconds) {
  const Group all(states.begin(), states.end());
  if (cause.reason == Reason::hang) return explain_hang(all, timeout_seconds);
  const Group own = those(all, [&](const RankState& one) { return one.rank == cause.rank; });
  if (cause.reason == Reason::death) {
    const Group dead = in_condition(all, Condition::dead);
    return fmt::format("{} died{}; the launcher's message or the kernel's log may say why",
                       name_ranks(dead.empty() ? own : dead), name_place(own, all));
  }
  // Once a signal is about, the launcher may already have killed some.
  const std::string troubled =
      name_troubled(cause.reason == Reason::signal ? in_condition(all, Condition::stopped) : all);
  const std::string more = troubled.empty() ? "" : "; " + troubled;
  if (cause.reason == Reason::signal) {
    return fmt::format("{} reached rank {} and ended the run{}{}", cause.detail, cause.rank,
                       name_place(own, all), more);
  }
  return fmt::format("rank {}: {}. That ended the run{}{}", cause.rank, cause.detail,
                     name_place(own, all), more);
}

}  // namespace moebench::watch
