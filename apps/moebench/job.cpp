#include "job.hpp"

#include <cstdio>
#include <cstdlib>
#include <ctime>
#include <random>

#include "measure/harness.hpp"
#include "record/run_directory.hpp"
#include "report/report.hpp"
#include "venue.hpp"

namespace moebench {
namespace {

std::string variable(const char* name) {
  const char* value = std::getenv(name);
  return value != nullptr ? value : "";
}

std::string utc_now() {
  const std::time_t now = std::time(nullptr);
  std::tm utc{};
  std::array<char, 32> text{};
  std::strftime(text.data(), text.size(), "%Y-%m-%dT%H:%M:%SZ", gmtime_r(&now, &utc));
  return text.data();
}

std::filesystem::path choose_run(const Arguments& arguments, Communicator& world) {
  std::string run = arguments.text("--out");
  if (arguments.given("--out") && run.empty())
    throw InputError("--out is empty; name a new folder");
  if (run.empty())
    run = world.broadcast(world.rank() == 0 ? fresh_run_name(variable("SLURM_JOB_ID")) : "", 0);
  agree_on_input(world, [&] { require_unused(run); });
  return run;
}

/// Adds the settings that change what a number means to every case's key.
void label_cases(std::vector<Experiment>& experiments, const Texts& axes) {
  for (Experiment& experiment : experiments) {
    for (Contender& contender : experiment.contenders) {
      contender.for_each_case(
          [&](CaseRecord& record) { record.key.axes.insert(axes.begin(), axes.end()); });
    }
  }
}

/// Starts every rank's journal, or none.
std::unique_ptr<Journal> start_journals(Communicator& world, const std::filesystem::path& run,
                                        RankRecord record) {
  std::unique_ptr<Journal> journal;
  try {
    agree_on_input(world, [&] { journal = start_rank(run, std::move(record)); });
  } catch (const InputError&) {
    std::error_code ignored;
    if (journal) std::filesystem::remove(journal->path(), ignored);
    throw;
  }
  return journal;
}

ExitStatus report(const Benchmark& benchmark, const std::filesystem::path& run) {
  try {
    const Report result = write_report({run}, run);
    std::fputs(result.text.c_str(), stdout);
    const bool failed =
        result.status == ExitStatus::success && benchmark.exits_on_findings && result.unhealthy;
    return failed ? ExitStatus::verdict_failed : result.status;
  } catch (const Error& error) {
    print_failure(error);
    return ExitStatus::unfinished;
  }
}

}  // namespace

std::vector<Option> job_options() {
  std::vector<Option> options{
      {"--out", "DIR", "A new folder for the run [moebench-<job id or time>]"}};
  for (Option& option : settings_options()) options.push_back(std::move(option));
  for (Option& option : site_options()) options.push_back(std::move(option));
  return options;
}

ExitStatus run_job(const Benchmark& benchmark, const Arguments& arguments,
                   const std::string& command_line, const MpiSession& session) {
  const Settings settings = read_settings(arguments);
  Pulse pulse;
  const Venue venue(arguments, session, settings.cache, pulse);
  const Site& site = venue.site();
  Communicator& world = site.world;
  const std::filesystem::path run = choose_run(arguments, world);

  std::vector<Experiment> experiments = benchmark.plan(arguments, site);
  admit(experiments, site.memory);
  require_something(experiments, world);
  if (!site.backends.absent.empty()) experiments.push_back(absent_backends(experiments, site));
  Texts axes = venue.axes();
  if (benchmark.labels_thread_level) axes["thread_level"] = session.thread_level();
  label_cases(experiments, axes);

  RankRecord record = venue.record();
  record.environment.insert(
      {{"command", command_line},
       {"check", name_in(checking_names, settings.checking)},
       {"started", world.broadcast(utc_now(), 0)},
       {"run_id", world.broadcast(fmt::format("{:08x}", std::random_device()()), 0)}});
  record.cases = planned_cases(experiments);
  const auto journal = start_journals(world, run, std::move(record));
  try {
    for (std::size_t first = 0; !experiments.empty();) {
      run_experiments(experiments, settings, world, *journal, &pulse, first);
      if (benchmark.follow_up == nullptr) break;
      first += experiments.size();
      experiments = benchmark.follow_up(site, journal->record());
      admit(experiments, site.memory);
      label_cases(experiments, axes);
      journal->add_cases(planned_cases(experiments, first));
    }
    finish_rank(*journal);
  } catch (const Error& error) {
    throw RunError("{}. 'moebench report {}' gives the cases that finished", error.what(),
                   run.string());
  }
  world.barrier();
  const ExitStatus status = world.rank() == 0 ? report(benchmark, run) : ExitStatus::success;
  world.rest();
  return status;
}

}  // namespace moebench
