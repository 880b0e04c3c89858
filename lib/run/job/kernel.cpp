#include <cstdio>

#include "base/marks.hpp"
#include "bench/kernels.hpp"
#include "measure/device/host_device.hpp"
#include "measure/sampler.hpp"
#include "record/keys.hpp"
#include "run/job/job.hpp"
#include "run/job/setup.hpp"
#include "run/job/start.hpp"
#include "run/launch/launcher.hpp"
#include "tools/ab/protocol.hpp"

namespace moebench {
namespace {

/// A trial that is sampled one call at a time. It gives every call new inputs, and takes a checksum
/// of the first one's output before the check, which may overwrite that.
class CalledTrial final : public Trial {
 public:
  CalledTrial(std::unique_ptr<Trial> trial, std::size_t step)
      : trial_(std::move(trial)), step_(step) {}

  std::uint64_t checksum() const { return checksum_; }

  Device& device() override { return trial_->device(); }
  Queue* timed_queue() override { return trial_->timed_queue(); }
  void prepare(const Turn& turn) override {
    if (turn.step == 0) ++calls_;
    trial_->prepare(renumbered(turn));
  }
  void run(const Turn& turn, Timer& timer) override { trial_->run(renumbered(turn), timer); }
  Fault check(const Turn& turn) override {
    if (calls_ == 1 && turn.step == step_) {
      for (const std::span<const std::byte> output : trial_->outputs(renumbered(turn))) {
        std::vector<std::byte> bytes(output.size());
        if (!bytes.empty()) device().download(bytes, output.data());
        checksum_ = checksum_of(bytes, checksum_);
      }
    }
    return trial_->check(renumbered(turn));
  }

 private:
  Turn renumbered(Turn turn) const {
    turn.variant = calls_;
    turn.phases = false;
    return turn;
  }

  std::unique_ptr<Trial> trial_;
  std::size_t step_;
  std::uint64_t calls_ = 0;
  std::uint64_t checksum_ = 0;
};

/// A kernel on all ranks. Every member is collective.
class Caller {
 public:
  Caller(const std::string& name, const Context& context, Heartbeat& heartbeat)
      : world_(context.world), heartbeat_(heartbeat), plan_(plan_kernel(name, context)) {
    const Experiment& experiment = plan_.experiment;
    heartbeat.begin(Phase::teaming, name, experiment.colour.value_or(0));
    if (experiment.colour) own_team_ = world_.team(*experiment.colour);
    heartbeat.enter(Phase::allocating);
    if (!experiment.candidates.empty())
      trial_.emplace(experiment.candidates[0].make(team()), plan_.step);
  }

  /// The slowest rank's milliseconds for one operation. After a fault it calls nothing more.
  double call() {
    if (!fault_.empty()) return 0;
    std::string fault;
    std::array<double, 2> worst{};
    heartbeat_.begin(Phase::preparing, plan_.experiment.title, plan_.experiment.colour.value_or(0));
    if (trial_) {
      const std::vector<StepSamples> steps = sample(*trial_);
      worst[0] = steps[plan_.step].series.at(keys::time_us).back() / 1e3;
      for (const StepSamples& step : steps) fault = fault.empty() ? step.fault : fault;
    }
    heartbeat_.begin(Phase::resting);
    if (plan_.experiment.colour) world_.rest();
    worst[1] = fault.empty() ? 0 : world_.size() - world_.rank();
    world_.max(worst);
    if (worst[1] > 0) {
      fault_ = fmt::format("call {}, {}", calls_,
                           world_.broadcast(fault, world_.size() - static_cast<int>(worst[1])));
    }
    ++calls_;
    return worst[0];
  }

  std::uint64_t checksum() const {
    const std::vector<std::uint64_t> all = world_.all_gather(trial_ ? trial_->checksum() : 0);
    return checksum_of(std::as_bytes(std::span(all)));
  }
  /// The first, on any rank.
  const std::string& fault() const { return fault_; }

 private:
  Ranks& team() const { return own_team_ ? *own_team_ : world_; }

  std::vector<StepSamples> sample(Trial& trial) {
    const Candidate& candidate = plan_.experiment.candidates[0];
    // The sampler holds work behind a gate only from its second round on.
    const std::size_t warmup = candidate.launch.gated && calls_ > 0 ? 1 : 0;
    const std::array trials{&trial};
    return sample_trials(trials, {.settings = {.samples = 1, .warmup = warmup},
                                  .steps = candidate.steps.size(),
                                  .batch = plan_.experiment.batch,
                                  .rank = world_.rank(),
                                  .team = team(),
                                  .together = team(),
                                  .host = *host_,
                                  .launches = {calls_ > 0 ? candidate.launch : Launch()},
                                  .heartbeat = &heartbeat_})[0];
  }

  MpiRanks& world_;
  Heartbeat& heartbeat_;
  KernelPlan plan_;
  std::unique_ptr<Queue> host_ = make_inline_queue();
  std::unique_ptr<Ranks> own_team_;
  std::optional<CalledTrial> trial_;
  std::size_t calls_ = 0;
  std::string fault_;
};

ExitStatus serve(const Arguments& arguments, const Context& context, Heartbeat& heartbeat) {
  if (arguments.values("NAME").size() != 1)
    throw InputError("name one kernel: {}", join(kernel_names(), ", "));
  if (context.backends.present.size() != 1)
    throw InputError("--backend: a kernel runs on one back end, with one --blocks; name one");
  double warm_ms = 0;
  agree_on_input(context.world, [&] { warm_ms = warm_ms_from_environment(); });
  const std::string& name = arguments.text("NAME");
  heartbeat.begin(Phase::planning, name);
  Caller caller(name, context, heartbeat);
  const auto first_call = [&] {
    caller.call();
    return caller.checksum();
  };
  const auto agree = [&](bool yes) { return !caller.fault().empty() || context.world.agree(yes); };
  const std::string line =
      serve_kernel(name, {first_call, [&] { return caller.call(); }, agree}, warm_ms);
  heartbeat.begin(Phase::freeing, name);
  if (context.world.rank() != 0) return ExitStatus::success;
  if (!caller.fault().empty()) {
    return print_failure(Error(ExitStatus::verdict_failed,
                               fmt::format("{} gave wrong data: {}", name, caller.fault())));
  }
  std::fputs(line.c_str(), stdout);
  return ExitStatus::success;
}

ExitStatus run(const std::vector<Option>& options, const Arguments& arguments) {
  if (arguments.given("--list")) {
    if (current_launcher().task == 0) std::puts(join(kernel_names(), "\n").c_str());
    return ExitStatus::success;
  }
  return run_parallel(
      "kernel", options, arguments, false, {}, {},
      [&](const MpiSession& session, Watchdog& watchdog) {
        const JobSetup setup(arguments, session, Cache::fresh, watchdog.heartbeat());
        for (const Mark* mark : marks_in(setup.axes())) {
          if (session.rank() == 0) fmt::print(stderr, "moebench: {}\n", mark->sentence());
        }
        const ExitStatus status = serve(arguments, setup.context(), watchdog.heartbeat());
        watchdog.heartbeat().begin(Phase::closing);
        return status;
      });
}

}  // namespace

Command kernel_command() {
  std::vector<Option> options{{"NAME", "[KERNEL]", "The kernel to time"},
                              {"--list", "", "Print the kernels' names"}};
  for (Option& option : context_options()) {
    if (option.name == "--backend")
      option = {option.name, "NAME", "mpi, shm, nccl, cuda-mpi or ipc", "mpi"};
    options.push_back(std::move(option));
  }
  return {.name = "kernel",
          .summary = "Time one checked kernel, and print the line that 'ab' reads",
          .examples = {"mpirun -np 8 moebench kernel moe_dispatch_fp8 --backend shm",
                       "moebench kernel --list"},
          .options = options,
          .run = [options](const Arguments& arguments,
                           const std::string& /*command_line*/) { return run(options, arguments); },
          .parallel = true};
}

}  // namespace moebench
