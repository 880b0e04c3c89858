#include "tools/nccl_tests/stand_in.hpp"

#include <numeric>

#include "run/job/job.hpp"
#include "run/job/print.hpp"
#include "run/launch/mpi_session.hpp"
#include "run/launch/variants.hpp"
#include "tools/nccl_tests/live_log.hpp"
#include "tools/nccl_tests/temporary_folder.hpp"
#include "tools/nccl_tests/variables.hpp"

namespace moebench {
namespace fs = std::filesystem;
namespace {

std::string temporary_folder(MpiRanks& world) {
  std::string folder;
  agree_on_input(world, [&] {
    if (world.rank() == 0) folder = make_temporary_folder();
  });
  return world.broadcast(folder, 0);
}

/// On rank 0, what the "# Rank" lines need. Collective.
std::vector<LoggedRank> gather_ranks(const MpiRanks& world, const RankRecord& own) {
  Texts about{{keys::group, own.cases.at(0).key.axis(keys::group)}};
  for (const char* key :
       {keys::host, keys::pid, keys::machine, keys::gpu, keys::gpu_bus_id, keys::gpu_name})
    about[key] = own.setting(key);
  std::vector<LoggedRank> ranks(world.size());
  for (const Variant& variant : gather_variants(world.handle(), about)) {
    for (const int rank : variant.ranks)
      ranks[rank] = {rank, variant.settings, variant.settings.at(keys::group)};
  }
  return ranks;
}

/// The case over all ranks, whatever their groups. Collective.
Case reduced(const CaseRecord& own, MpiRanks& world) {
  std::vector<double> values = value_or(own.series, keys::time_us).values;
  double mean = std::reduce(values.begin(), values.end()) / static_cast<double>(values.size());
  values.push_back(own.status == Status::wrong ? 1 : 0);
  world.max(values);
  world.sum({&mean, 1});
  Case all{
      .key = own.key, .status = values.back() > 0 ? Status::wrong : Status::ok, .facts = own.facts};
  values.pop_back();
  all.series[keys::time_us] = {.values = std::move(values),
                               .sum_of_means = mean / world.size() * own.key.ranks};
  return all;
}

/// The steps in which a stand-in's run differs from one of `coll`.
class StandIn {
 public:
  explicit StandIn(NcclTestsCall call) : call_(std::move(call)) {}

  std::vector<Experiment> plan(const Arguments& arguments, const Context& context) {
    agree_on_input(context.world, [&] {
      if (context.world.rank() == 0 && !call_.json_file.empty())
        NcclTestsJson::require_writable(call_.json_file);
    });
    const NcclTestsWishes wishes = read_wishes(call_, context.world);
    call_.sweep.expected_busbw = wishes.expected_busbw;
    std::vector<Experiment> experiments = plan_collectives(arguments, context, wishes.variation);
    for (Experiment& experiment : experiments) experiment.optional = true;
    // If even the smallest fits only in place, there would be no row to print.
    experiments.front().optional = false;
    experiments_ = experiments.size();
    return experiments;
  }

  /// The journal keeps the first cycle, and any wrong data of the later ones.
  void measure(MpiRanks& world, const RankRecord& own, const MeasureOne& measure_one) {
    const std::vector<LoggedRank> ranks = gather_ranks(world, own);
    std::vector<Case> planned;
    std::vector<std::vector<const CaseRecord*>> cases_of(experiments_);
    for (const CaseRecord& one : own.cases) {
      if (one.status == Status::skipped) continue;
      planned.push_back({.key = one.key, .traits = traits_of(one)});
      cases_of.at(one.order / cases_per_experiment).push_back(&one);
    }
    if (world.rank() == 0) log_.emplace(call_, planned, ranks, own.environment);
    const auto show = [&](const CaseRecord& one) {
      Case all = reduced(one, world);
      if (log_) log_->add(std::move(all));
    };
    const auto is_finished = [](const CaseRecord* one) {
      return one->status != Status::incomplete;
    };
    for (std::uint64_t cycle = 0; call_.cycles == 0 || cycle < call_.cycles; ++cycle) {
      for (std::size_t i = 0; i < experiments_; ++i) {
        // It is skipped, or an earlier attempt has measured it.
        if (world.agree((cycle == 0 || cases_of[i].empty()) &&
                        std::ranges::all_of(cases_of[i], is_finished))) {
          for (const CaseRecord* one : cases_of[i]) show(*one);
          continue;
        }
        const std::vector<CaseRecord> measured = measure_one(i);
        for (std::size_t k = 0; k < measured.size(); ++k) {
          // An earlier attempt's wrong data stays wrong.
          const bool was_wrong = cycle == 0 && cases_of[i][k]->status == Status::wrong;
          show(was_wrong ? *cases_of[i][k] : measured[k]);
        }
      }
    }
    if (log_) log_->finish();
  }

  /// The watchdog calls this in a copy that was made before planning, and the rows are then out.
  void print(const Arguments& arguments, const fs::path& path) {
    const Run run = load_run(path);
    if (experiments_ > 0 && !log_) replay(run);
    print_nccl_tests_notes(arguments, run);
    if (too_slow())
      std::fputs("moebench: the average is too far below NCCL_TESTS_MIN_BW.\n", stderr);
  }

  bool too_slow() const { return log_ && log_->too_slow(); }

 private:
  /// For --resume on a run that is finished. The worst group stands for all.
  void replay(const Run& run) {
    const Cases all =
        pointers_to(run.cases, [](const Case& one) { return one.status != Status::skipped; });
    std::vector<Case> worst;
    for (const auto& [order, groups] : group_by(all, &Case::order)) {
      worst.push_back(*std::ranges::max(
          groups, {}, [](const Case* one) { return std::pair(one->status, one->median_us()); }));
      worst.back().key.axes.erase(keys::group);
    }
    LiveLog& log = log_.emplace(call_, worst, logged_ranks(run.path), run.environment);
    for (const Case& one : worst) log.add(one);
    log.finish();
  }

  NcclTestsCall call_;
  /// 0 until they are planned.
  std::size_t experiments_ = 0;
  /// On rank 0.
  std::optional<LiveLog> log_;
};

}  // namespace

Command stand_in_command(const NcclTestsCall& call) {
  const auto steps = std::make_shared<StandIn>(call);
  Benchmark coll = find_benchmark("coll");
  coll.plan = std::bind_front(&StandIn::plan, steps);
  for (const Option& option : nccl_tests_options()) coll.options.push_back(option);
  const auto temporary = std::make_shared<std::string>();
  Command command = benchmark_command(
      coll,
      {.folder = [temporary](MpiRanks& world) { return *temporary = temporary_folder(world); },
       .print = std::bind_front(&StandIn::print, steps),
       .measure = std::bind_front(&StandIn::measure, steps),
       .failed = std::bind_front(&StandIn::too_slow, steps)});
  command.run = [temporary, run = command.run](const Arguments& arguments,
                                               const std::string& command_line) {
    const ExitStatus status = run(arguments, command_line);
    // The message of an unfinished run points to its folder.
    if (!temporary->empty() && status != ExitStatus::unfinished)
      remove_temporary_folder(*temporary);
    return status;
  };
  return command;
}

}  // namespace moebench
