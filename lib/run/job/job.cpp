#include "run/job/job.hpp"

#include <cstdio>
#include <cstdlib>
#include <ctime>
#include <future>
#include <set>

#include "base/files.hpp"
#include "bench/node/node.hpp"
#include "measure/harness.hpp"
#include "record/claim.hpp"
#include "record/recovery.hpp"
#include "record/run_directory.hpp"
#include "report/prometheus.hpp"
#include "report/report.hpp"
#include "run/job/backends.hpp"
#include "run/job/choices.hpp"
#include "run/job/print.hpp"
#include "run/job/resume.hpp"
#include "run/job/setup.hpp"
#include "run/job/start.hpp"

namespace moebench {
namespace fs = std::filesystem;
namespace {

std::vector<Option> job_options(const Benchmark& benchmark) {
  std::vector<Option> options = benchmark.options;
  options.insert(options.end(),
                 {{"--out", "DIR", "A new folder for the run [moebench-<job id or time>]"},
                  {"--resume", "", "Measure what the interrupted run in --out still lacks"}});
  for (Option& option : settings_options()) options.push_back(std::move(option));
  for (Option& option : context_options()) options.push_back(std::move(option));
  return options;
}

/// Those of job_options() that mean something to the benchmark.
std::vector<Option> offered_options(const Benchmark& benchmark) {
  const std::set<std::string> without_backends{"--out",    "--resume",  "--samples",
                                               "--warmup", "--timeout", "--system"};
  return filtered(job_options(benchmark), [&](const Option& option) {
    return benchmark.communicates || without_backends.contains(option.name) ||
           std::ranges::count(benchmark.options, option.name, &Option::name) > 0;
  });
}

/// With the defaults of the options that are not offered.
Arguments completed(const Benchmark& benchmark, const Arguments& given) {
  Arguments all(job_options(benchmark));
  for (const Option& option : offered_options(benchmark)) {
    for (const std::string& value : given.values(option.name)) all.add(option.name, value);
  }
  return all;
}

std::optional<fs::path> metrics_file(const Benchmark& benchmark, const Arguments& arguments) {
  const std::string name = prometheus_option().name;
  if (std::ranges::count(benchmark.options, name, &Option::name) == 0 || !arguments.given(name))
    return {};
  return arguments.text(name);
}

fs::path choose_run(const Arguments& arguments, const Presentation& presentation, MpiRanks& world) {
  std::string run = named_run(arguments);
  if (arguments.given("--resume")) {
    if (run.empty()) throw InputError("--resume needs the run to finish; add --out RUN");
    std::error_code unknown;
    if (!world.agree(world.rank() != 0 || fs::is_directory(run, unknown)))
      throw InputError("there is no run {} to resume; check --out, or drop --resume", run);
    return run;
  }
  if (run.empty() && presentation.folder) run = presentation.folder(world);
  const char* job_id = std::getenv("SLURM_JOB_ID");
  if (run.empty())
    run = world.broadcast(world.rank() == 0 ? fresh_run_name(job_id ? job_id : "") : "", 0);
  agree_on_input(world, [&] { require_unused(run); });
  return run;
}

ExitStatus report(const Benchmark& benchmark, const Presentation& presentation,
                  const Arguments& arguments, const fs::path& run) {
  try {
    const Report result = write_report({run}, run);
    if (presentation.print) {
      presentation.print(arguments, run);
    } else {
      print_results(benchmark, arguments, run, result.text);
    }
    std::fflush(stdout);
    if (const auto file = metrics_file(benchmark, arguments))
      replace_file(*file, prometheus_text(load_run(run), benchmark.name, std::time(nullptr)));
    if (result.status == ExitStatus::success && presentation.failed && presentation.failed())
      return ExitStatus::verdict_failed;
    const bool failed =
        result.status == ExitStatus::success && benchmark.exits_on_findings && result.unhealthy;
    return failed ? ExitStatus::verdict_failed : result.status;
  } catch (const Error& error) {
    print_failure(error);
    return ExitStatus::unfinished;
  }
}

/// The steps of a run. All are collective.
class Job {
 public:
  Job(const Benchmark& benchmark, const Presentation& presentation, const Arguments& arguments,
      const MpiSession& session, Watchdog& watchdog)
      : benchmark_(benchmark),
        presentation_(presentation),
        arguments_(arguments),
        watchdog_(watchdog),
        heartbeat_(watchdog.heartbeat()),
        settings_(read_settings(arguments)),
        setup_(arguments, session, settings_.cache, heartbeat_, benchmark.communicates),
        world_(setup_.context().world),
        axes_(setup_.axes()) {
    if (benchmark.labels_thread_level) axes_[keys::thread_level] = session.thread_level();
  }

  ExitStatus run(const std::string& command_line) {
    const fs::path path = choose_run(arguments_, presentation_, world_);
    if (const auto file = metrics_file(benchmark_, arguments_)) {
      agree_on_input(world_, [&] {
        if (world_.rank() == 0) require_metrics_file(*file);
      });
    }
    heartbeat_.begin(Phase::planning);
    std::vector<Experiment> experiments = plan();
    RankRecord record = describe(experiments, command_line);

    heartbeat_.begin(Phase::opening);
    RunFolder folder(path, world_, heartbeat_);
    const auto journal =
        arguments_.given("--resume") ? resume(folder, std::move(record)) : start(folder, record);
    bool stored = true;
    if (journal) {
      watchdog_.keep(path, folder.shared());
      try {
        measure(std::move(experiments), *journal);
      } catch (const std::exception& failure) {
        // Before the back ends unwind, which could fail other ranks or hang.
        watchdog_.fail(failure);
      }
      stored = store(folder, *journal);
    }

    heartbeat_.begin(world_.rank() == 0 ? Phase::reporting : Phase::awaiting_report);
    const ExitStatus status = world_.rank() == 0
                                  ? report(benchmark_, presentation_, arguments_, path)
                                  : ExitStatus::success;
    if (world_.rank() == 0) watchdog_.keep({});
    heartbeat_.enter(Phase::awaiting_report);
    world_.rest();
    watchdog_.keep({});
    heartbeat_.begin(Phase::closing);
    return status == ExitStatus::success && !stored ? ExitStatus::unfinished : status;
  }

 private:
  /// Adds the settings that change what a number means to every case's key.
  void label(std::vector<Experiment>& experiments) const {
    for (Experiment& experiment : experiments) {
      for (Candidate& candidate : experiment.candidates) {
        candidate.for_each_case(
            [&](CaseRecord& record) { record.key.axes.insert(axes_.begin(), axes_.end()); });
      }
    }
  }

  std::vector<Experiment> plan() const {
    const Context& context = setup_.context();
    std::vector<Experiment> experiments = benchmark_.plan(arguments_, context);
    heartbeat_.enter(Phase::planning);
    admit(experiments, context.memory);
    require_something(experiments, world_);
    if (!context.backends.absent.empty())
      experiments.push_back(absent_backends(experiments, context));
    label(experiments);
    return experiments;
  }

  /// What the benchmark plans from the cases of the first `count` experiments.
  std::vector<Experiment> follow_up(RankRecord record, std::size_t count) const {
    std::erase_if(record.cases, [&](const CaseRecord& one) {
      return std::cmp_greater_equal(one.order / cases_per_experiment, count);
    });
    std::vector<Experiment> experiments = benchmark_.follow_up(setup_.context(), record);
    admit(experiments, setup_.context().memory);
    label(experiments);
    return experiments;
  }

  RankRecord describe(std::span<const Experiment> experiments,
                      const std::string& command_line) const {
    RankRecord record = setup_.record();
    record.environment.insert(
        {{keys::command, command_line},
         {keys::options, canonical_command(benchmark_.name, job_options(benchmark_), arguments_)},
         {keys::check, name_in(checking_names, settings_.checking)},
         {keys::started, world_.broadcast(utc_time_stamp(), 0)},
         {keys::run_id, world_.broadcast(new_run_id(), 0)}});
    record.cases = planned_cases(experiments);
    return record;
  }

  /// Starts every rank's journal, or none.
  std::unique_ptr<Journal> start(const RunFolder& folder, const RankRecord& record) const {
    std::unique_ptr<Journal> journal;
    try {
      // Rank 0 goes first, or two jobs could each get some of the journals.
      for (const bool my_turn : {world_.rank() == 0, world_.rank() != 0}) {
        agree_on_input(world_, [&] {
          if (my_turn) journal = start_rank(folder.path(), record);
        });
      }
    } catch (const InputError&) {
      std::error_code ignored;
      if (journal) fs::remove(journal->path(), ignored);
      throw;
    }
    return journal;
  }

  /// Null if the run is finished.
  std::unique_ptr<Journal> resume(RunFolder& folder, RankRecord record) const {
    // Until the new journals show that the run is live.
    std::optional<OutputLock> lock;
    agree_on_input(world_, [&] {
      if (world_.rank() == 0) lock.emplace(folder.path(), "resume");
    });
    const EarlierAttempt earlier(folder, world_, record, heartbeat_);
    if (earlier.unused()) return start(folder, record);
    if (world_.rank() == 0) remove_partial_files(folder.path());
    if (earlier.finished() &&
        (benchmark_.follow_up == nullptr || follow_up(earlier.record(), SIZE_MAX).empty())) {
      folder.gather(earlier.ahead_of_rank_0());
      say(fmt::format("{} is finished; there is nothing to measure", folder.path().string()));
      return nullptr;
    }
    earlier.carry_into(record);
    std::unique_ptr<Journal> journal;
    agree_on_input(world_, [&] { journal = restart_rank(folder.path(), std::move(record)); });
    // Rank 0's old copies could pair one attempt's samples with another's.
    folder.gather();
    say("resuming " + folder.path().string());
    return journal;
  }

  void measure(std::vector<Experiment> experiments, Journal& journal) const {
    MeasureAll measure_all;
    if (presentation_.measure)
      measure_all =
          std::bind_front(presentation_.measure, std::ref(world_), std::cref(journal.record()));
    for (std::size_t first = 0; !experiments.empty();) {
      run_experiments(experiments, settings_, world_, journal, &heartbeat_, first, setup_.cores(),
                      measure_all);
      if (benchmark_.follow_up == nullptr) break;
      heartbeat_.begin(Phase::planning);
      first += experiments.size();
      experiments = follow_up(journal.record(), first);
      journal.add_cases(planned_cases(experiments, first));
    }
    // A route chooses at its first use of each path.
    journal.add_settings(choices_of(setup_.context().backends, world_));
  }

  /// Whether every rank's file was written and reached rank 0. If not, the report goes on with
  /// what there is; a journal serves as well as an HDF5 file.
  bool store(RunFolder& folder, const Journal& journal) const {
    bool stored = true;
    const auto attempt = [&](const std::function<void()>& step) {
      try {
        step();
      } catch (const InputError& error) {
        if (std::exchange(stored, false)) say(error.what());
      }
    };
    heartbeat_.begin(Phase::storing);
    std::packaged_task<void()> write([&] { finish_rank(journal); });
    write();
    // Apart from agreeing on the outcome, since MPI spins and that would pass for work on the file.
    heartbeat_.enter(Phase::gathering);
    attempt([&] { agree_on_input(world_, [&] { write.get_future().get(); }); });
    attempt([&] { folder.gather(); });
    return stored;
  }

  void say(const std::string& text) const {
    if (world_.rank() == 0) std::fprintf(stderr, "moebench: %s\n", one_line(text).c_str());
  }

  const Benchmark& benchmark_;
  const Presentation& presentation_;
  const Arguments& arguments_;
  Watchdog& watchdog_;
  Heartbeat& heartbeat_;
  Settings settings_;
  JobSetup setup_;
  MpiRanks& world_;
  Texts axes_;
};

ExitStatus run_job(const Benchmark& benchmark, const Presentation& presentation,
                   const Arguments& arguments, const std::string& command_line) {
  return run_parallel(
      benchmark.name, job_options(benchmark), arguments, benchmark.threads, benchmark.gpu_variables,
      [&](const fs::path& run) { report(benchmark, presentation, arguments, run); },
      [&](const MpiSession& session, Watchdog& watchdog) {
        return Job(benchmark, presentation, arguments, session, watchdog).run(command_line);
      });
}

}  // namespace

Command benchmark_command(const Benchmark& benchmark, const Presentation& presentation) {
  const auto run = [=](const Arguments& arguments, const std::string& command_line) {
    return run_job(benchmark, presentation, completed(benchmark, arguments), command_line);
  };
  return {
      benchmark.name, benchmark.summary, benchmark.examples, offered_options(benchmark), run, true};
}

}  // namespace moebench
