#include "run/job/resume.hpp"

#include <algorithm>
#include <set>
#include <thread>
#include <unordered_map>
#include <unordered_set>

#include "base/cast.hpp"
#include "base/units.hpp"
#include "measure/experiment.hpp"
#include "record/recovery.hpp"
#include "record/run_directory.hpp"
#include "run/launch/mpi_session.hpp"

namespace moebench {
namespace {

using CasesByKey = std::unordered_map<std::string, const CaseRecord*>;

CasesByKey by_key(const RankRecord& record) {
  CasesByKey cases;
  for (const CaseRecord& one : record.cases) cases.emplace(one.key.describe(), &one);
  return cases;
}

bool measured(const CaseRecord& one) {
  return one.status == Status::ok || one.status == Status::wrong;
}

std::int64_t largest(std::int64_t mine, MpiRanks& world) {
  return std::ranges::max(world.all_gather(mine));
}

std::int64_t experiment_of(const CaseRecord& one) { return one.order / cases_per_experiment; }

/// The number of the last experiment in any rank's plan. Later ones were planned from results.
std::int64_t last_experiment(const RankRecord& planned, MpiRanks& world) {
  return largest(planned.cases.empty() ? 0 : experiment_of(planned.cases.back()), world);
}

/// Of two records of one rank, the later has the larger value.
std::pair<std::int64_t, std::ptrdiff_t> age(const RankRecord& record) {
  return {to_integer(record.setting(keys::resumed)).value_or(0),
          std::ranges::count_if(record.cases, measured)};
}

[[noreturn]] void refuse_live(const std::string& run) {
  throw InputError("{} is still running; wait for that job or end it before --resume", run);
}

Lock require_unlocked(const std::string& run, int rank, Heartbeat& heartbeat) {
  // The launcher of a killed run can return a moment before its last process has gone.
  for (int look = 0; look <= 30; ++look) {
    if (const Lock lock = lock_of_rank(run, rank); lock != Lock::held) return lock;
    heartbeat.beat();
    std::this_thread::sleep_for(std::chrono::milliseconds(100));
  }
  refuse_live(run);
}

/// Watches the run for long enough that a busy file system would not hide a live job.
void require_still(const std::string& run, const SignsOfLife& before, MpiRanks& world,
                   Heartbeat& heartbeat) {
  constexpr int looks_per_interval = 4;
  for (int look = 0; look < 8 * looks_per_interval; ++look) {
    std::this_thread::sleep_for(std::chrono::milliseconds(life_interval) / looks_per_interval);
    heartbeat.beat();
    if (!world.agree(signs_of_life(run, world.rank()) == before)) refuse_live(run);
  }
}

void require_same_command(const RankRecord& old, const RankRecord& planned,
                          const std::string& run) {
  if (old.ranks != planned.ranks) {
    throw InputError("{} was started on {}, not {}; resume it on as many, or name a new --out", run,
                     counted(old.ranks, "rank"), planned.ranks);
  }
  const std::string before = old.setting(keys::options);
  if (before.empty()) {
    throw InputError("{} does not record its options, so it cannot be resumed; name a new --out",
                     run);
  }
  if (before != planned.setting(keys::options)) {
    throw InputError("{} was started as '{}', not '{}'; give the same command, or a new --out", run,
                     before, planned.setting(keys::options));
  }
}

/// The same command plans other cases on other nodes, or with an input file that has changed.
void require_same_cases(const RankRecord& old, const RankRecord& planned, std::int64_t last,
                        const std::string& run) {
  const auto require_in = [&](const RankRecord& from, const RankRecord& in, const char* relation) {
    const CasesByKey keys = by_key(in);
    for (const CaseRecord& one : from.cases) {
      if (one.status == Status::skipped || experiment_of(one) > last) continue;
      // A node's checks bear its name, and so are made afresh on another.
      if (one.key.benchmark == "node" || keys.contains(one.key.describe())) continue;
      throw InputError(
          "{} {} the case '{}'; resume it with the same nodes, back ends and input files, or name "
          "a new --out",
          run, relation, one.key.describe());
    }
  };
  require_in(old, planned, "has, but this job would not measure,");
  require_in(planned, old, "lacks");
}

std::unordered_set<std::size_t> unite(const std::vector<std::size_t>& mine, MpiRanks& world) {
  const std::vector<int> counts = world.all_gather(narrow<int>(mine.size() * sizeof(std::size_t)));
  std::vector<int> offsets;
  offsets.reserve(counts.size());
  std::size_t bytes = 0;
  for (const int count : counts)
    offsets.push_back(narrow<int>(std::exchange(bytes, bytes + count)));
  std::vector<std::size_t> all(bytes / sizeof(std::size_t));
  check_mpi(MPI_Allgatherv(mine.data(), counts[world.rank()], MPI_BYTE, all.data(), counts.data(),
                           offsets.data(), MPI_BYTE, world.handle()),
            "MPI_Allgatherv");
  return {all.begin(), all.end()};
}

std::size_t hash_of(const CaseRecord& one) { return std::hash<std::string>()(one.key.describe()); }

/// The hashed keys of the cases that some rank has not finished, in experiments in which another
/// has finished something. A kill leaves few of those.
std::unordered_set<std::size_t> unfinished_somewhere(std::span<const CaseRecord> cases,
                                                     MpiRanks& world) {
  std::int64_t count = 0;
  for (const CaseRecord& one : cases) count = std::max(count, experiment_of(one) + 1);
  std::vector<double> begun(largest(count, world));
  for (const CaseRecord& one : cases) {
    if (measured(one)) begun[experiment_of(one)] = 1;
  }
  world.max(begun);
  std::vector<std::size_t> mine;
  for (const CaseRecord& one : cases) {
    if (!measured(one) && begun[experiment_of(one)] > 0) mine.push_back(hash_of(one));
  }
  return unite(mine, world);
}

}  // namespace

std::string canonical_command(const std::string& name, std::span<const Option> options,
                              const Arguments& arguments) {
  const std::set<std::string> harmless{"--out",    "--resume", "--timeout",
                                       "--format", "--system", "--prometheus"};
  std::string text = name;
  for (const Option& option : options) {
    if (!arguments.given(option.name) || harmless.contains(option.name)) continue;
    const std::string value = join(arguments.values(option.name), ",");
    if (option.value_name.empty()) {
      text += " " + option.name;
    } else if (value != option.fallback) {
      text += fmt::format(" {} {}", option.name, value);
    }
  }
  return one_line(text);
}

EarlierAttempt::EarlierAttempt(RunFolder& folder, MpiRanks& world, const RankRecord& planned,
                               Heartbeat& heartbeat)
    : world_(world) {
  const std::string run = folder.path();
  Lock lock = Lock::unknown;
  agree_on_input(world, [&] { lock = require_unlocked(run, world.rank(), heartbeat); });
  const SignsOfLife signs = signs_of_life(run, world.rank());
  const std::uint64_t journal = journal_id(rank_path(run, world.rank(), ".journal"));
  std::optional<RankRecord> own, copy;
  try {
    agree_on_input(world, [&] {
      auto stored = take_over_rank(run, world.rank());
      if (!stored) return;
      own = std::move(stored->record);
      damage_ = stored->damage;
    });
    copy = folder.fetch_copy(damage_);
  } catch (const InputError& error) {
    throw InputError("{}, or move it away to measure its cases again", error.what());
  }
  const int damaged = static_cast<int>(largest(damage_.empty() ? 0 : world.rank(), world));
  damage_ = world.broadcast(damage_, damaged);
  const bool writer_gone =
      journal == 0 ||
      (lock == Lock::free && own && own->setting(keys::host) == planned.setting(keys::host));
  if (!world.agree(writer_gone)) require_still(run, signs, world, heartbeat);
  ahead_ = own && (!copy || age(*own) > age(*copy));
  record_ = std::move(ahead_ ? own : copy).value_or(RankRecord());

  const std::vector<char> have = world.all_gather(static_cast<char>(record_.ranks > 0));
  const auto first = std::ranges::find(have, 1);
  if (first == have.end()) {
    std::error_code unknown;
    unused_ = world.agree(journal == 0);
    if (world.agree(!std::filesystem::exists(folder.path() / "summary.csv", unknown))) return;
    throw InputError("{} holds tables but no rank files to resume; name a new --out", run);
  }
  first_stored_ = static_cast<int>(first - have.begin());
  const std::string run_id = world.broadcast(record_.setting(keys::run_id), first_stored_);
  const std::int64_t last = last_experiment(planned, world);
  agree_on_input(world, [&] {
    if (record_.ranks == 0) return;
    if (record_.setting(keys::run_id) != run_id) {
      throw InputError(
          "the files of ranks {} and {} in {} are from different runs; put the right "
          "one back",
          first_stored_, world.rank(), run);
    }
    require_same_command(record_, planned, run);
    require_same_cases(record_, planned, last, run);
  });
  // A run that was killed after its last case is not restarted, which would replace its journals.
  if (finished() && !world.agree(journal == 0))
    agree_on_input(world, [&] { settle_rank(run, world.rank(), journal, {}); });
}

bool EarlierAttempt::finished() const {
  return world_.agree(damage_.empty() && record_.ranks > 0 &&
                      std::ranges::count(record_.cases, Status::incomplete, &CaseRecord::status) ==
                          0);
}

void EarlierAttempt::carry_into(RankRecord& planned) const {
  if (first_stored_ < 0) return;
  for (const char* name : {keys::run_id, keys::started})
    planned.environment[name] = world_.broadcast(record_.setting(name), first_stored_);
  planned.environment[keys::resumed] = std::to_string(largest(age(record_).first + 1, world_));
  if (!damage_.empty()) {
    planned.environment[std::string(keys::warning) + "damaged"] =
        damage_ + ". The cases that were lost have been measured again";
  }
  std::string earlier = record_.setting(keys::earlier_hosts);
  if (record_.ranks > 0 && record_.setting(keys::host) != planned.setting(keys::host))
    earlier += (earlier.empty() ? "" : ",") + record_.setting(keys::host);
  if (!earlier.empty()) planned.environment[keys::earlier_hosts] = earlier;
  if (!world_.agree(earlier.empty())) {
    planned.environment[std::string(keys::warning) + "resumed"] =
        "Some ranks moved to other hosts when the run was resumed, so its earlier cases did not "
        "run on the hosts named here; each rank file has 'earlier_hosts'";
  }

  const std::int64_t last = last_experiment(planned, world_);
  const std::size_t first_plan = planned.cases.size();
  const CasesByKey old = by_key(record_);
  std::vector<CaseRecord> merged = planned.cases;
  for (CaseRecord& one : merged) {
    const auto found = old.find(one.key.describe());
    if (found == old.end() || !measured(*found->second)) continue;
    const std::int64_t order = one.order;
    one = *found->second;
    one.order = order;
  }
  for (const CaseRecord& one : record_.cases) {
    if (experiment_of(one) > last) merged.push_back(one);
  }
  const auto unfinished = unfinished_somewhere(merged, world_);
  for (std::size_t i = 0; i < merged.size(); ++i) {
    // Wrong data is a result even if only one rank lived to record it.
    if (!measured(merged[i]) ||
        (merged[i].status == Status::ok && unfinished.contains(hash_of(merged[i])))) {
      continue;
    }
    (i < first_plan ? planned.cases[i] : planned.cases.emplace_back()) = std::move(merged[i]);
  }
}

}  // namespace moebench
