#include <thread>

#include "base/units.hpp"
#include "bench/benchmarks.hpp"
#include "bench/coll/data.hpp"
#include "record/keys.hpp"

namespace moebench {
namespace {

enum class Mode {
  sync_api,
  async_wait,
  async_device_sync,
  stream_scope,
  allreduce_alone,
  compute_alone,
  together
};

constexpr auto mode_names =
    std::to_array<Name<Mode>>({{Mode::sync_api, "sync_api"},
                               {Mode::async_wait, "async_wait"},
                               {Mode::async_device_sync, "async_device_sync"},
                               {Mode::allreduce_alone, "allreduce_alone"},
                               {Mode::compute_alone, "compute_alone"},
                               {Mode::together, "together"}});

struct Step {
  Mode mode;
  bool blocking = false;
};

/// An all-reduce on a queue of its own, as a framework runs it, and the ways of waiting for it.
/// A sample lasts until every queue is idle again.
class AsyncTrial final : public Trial {
 public:
  AsyncTrial(MpiRanks& comm, const Backend& backend, const CollLayout& call,
             std::vector<Step> steps, std::uint64_t seed)
      : device_(backend.device),
        steps_(std::move(steps)),
        // On the host, about as long as the all-reduce. The overlap is relative to the shorter.
        compute_units_(call.size_bytes / 32),
        buffers_(backend, comm, call, 1),
        data_(comm, device_, call, seed) {}

  Device& device() override { return device_; }
  Queue* timed_queue() override { return nullptr; }

  void prepare(const Turn& turn) override {
    if (steps_[turn.step].mode != Mode::compute_alone) data_.prepare(buffers_, turn);
  }

  void run(const Turn& turn, Timer& timer) override {
    const Step step = steps_[turn.step];
    if (step.mode == Mode::stream_scope) {
      wait_on_another_queue(timer);
    } else if (step.mode < Mode::stream_scope) {
      timer.phase(keys::stream_dependency_us, *caller_,
                  [&] { timer.phase(keys::host_call_us, [&] { call_and_wait(step, timer); }); });
    } else {
      if (step.mode != Mode::compute_alone) start();
      if (step.mode != Mode::allreduce_alone) caller_->compute(compute_units_);
    }
    device_.synchronize();
  }

  void annotate(const Turn& turn, Timer& timer) override {
    if (steps_[turn.step].mode != Mode::stream_scope) return;
    timer.note(keys::free_stream_first, waiter_mark_->us_since(*free_mark_) > 0 ? 1 : 0);
  }

  Fault check(const Turn& turn) override {
    return steps_[turn.step].mode == Mode::compute_alone ? Fault() : data_.check(buffers_, turn);
  }

 private:
  /// Queues the all-reduce behind the caller's work so far.
  void start() {
    caller_->record(*ready_);
    collective_->wait_for(*ready_);
    collective_->submit([this](Stream stream) { buffers_.run(0, stream); });
    collective_->record(*complete_);
  }

  void wait(Queue& queue, bool blocking) {
    queue.wait_for(*complete_);
    while (blocking && !complete_->done()) std::this_thread::yield();
  }

  void call_and_wait(Step step, Timer& timer) {
    if (step.mode == Mode::sync_api) {
      start();
      return wait(*caller_, step.blocking);
    }
    timer.phase(keys::host_enqueue_us, [&] { start(); });
    timer.note(keys::completed_after_enqueue, complete_->done() ? 1 : 0);
    timer.phase(keys::host_wait_or_sync_us, [&] {
      step.mode == Mode::async_wait ? wait(*caller_, step.blocking) : device_.synchronize();
    });
    timer.note(keys::completed_after_wait, complete_->done() ? 1 : 0);
  }

  /// Shows that a wait holds up only the queue it was made on: neither the host nor a third queue.
  void wait_on_another_queue(Timer& timer) {
    timer.phase(keys::sleep_us, *caller_, [&] { caller_->sleep(0.1); });
    start();
    timer.phase(keys::host_wait_us, [&] { wait(*waiter_, false); });
    timer.note(keys::completed_after_wait, complete_->done() ? 1 : 0);
    waiter_->record(*waiter_mark_);
    free_->record(*free_mark_);
  }

  Device& device_;
  std::vector<Step> steps_;
  std::size_t compute_units_;
  CollBuffers buffers_;
  CollectiveData data_;
  std::unique_ptr<Queue> caller_ = device_.make_queue();
  std::unique_ptr<Queue> collective_ = device_.make_queue();
  std::unique_ptr<Queue> waiter_ = device_.make_queue();
  std::unique_ptr<Queue> free_ = device_.make_queue();
  std::unique_ptr<Event> ready_ = caller_->make_event();
  std::unique_ptr<Event> complete_ = collective_->make_event();
  std::unique_ptr<Event> waiter_mark_ = waiter_->make_event();
  std::unique_ptr<Event> free_mark_ = free_->make_event();
};

PlannedCase make_case(const Context& context, const char* op, const CollLayout& call, Step step) {
  CaseRecord record = context.world_case("async", op);
  record.key.dtype = name_of(call.dtype);
  record.key.size_bytes = call.size_bytes;
  if (step.mode != Mode::stream_scope) record.key.axes[keys::mode] = name_in(mode_names, step.mode);
  if (step.mode < Mode::stream_scope) {
    record.key.axes[keys::blocking] = step.blocking ? "1" : "0";
    record.facts[keys::bus_factor] = bus_factor(call.op, call.ranks);
  }
  // The tables pool all ranks' samples.
  std::vector<const char*> pooled;
  if (step.mode == Mode::stream_scope)
    pooled = {keys::host_wait_us, keys::sleep_us, keys::free_stream_first,
              keys::completed_after_wait};
  if (step.mode < Mode::stream_scope) pooled = {keys::host_call_us, keys::stream_dependency_us};
  if (step.mode == Mode::async_wait || step.mode == Mode::async_device_sync) {
    pooled.insert(pooled.end(), {keys::host_enqueue_us, keys::host_wait_or_sync_us,
                                 keys::completed_after_enqueue, keys::completed_after_wait});
  }
  for (const char* name : pooled) record.series[name].fold = Fold::each;
  return {record};
}

Experiment plan_steps(const Context& context, const char* op, std::size_t size,
                      const std::vector<Step>& steps) {
  const CollLayout call{.in_place = true, .ranks = context.world.size(), .size_bytes = size};
  Experiment experiment{.title = fmt::format("async {} {}", op, format_bytes(size)),
                        .size_options = "--sizes"};
  context.add_candidates(
      experiment,
      [&](const Backend& backend) {
        Candidate candidate{.memory = CollBuffers::forecast(backend, call, 1).scratch,
                            .make = [&context, &backend, call, steps](Ranks& /*team*/) {
                              return std::make_unique<AsyncTrial>(context.world, backend, call,
                                                                  steps, context.seed);
                            }};
        for (const Step step : steps) candidate.steps.push_back(make_case(context, op, call, step));
        if (steps.back().mode == Mode::together &&
            !context.world.agree(backend.device.runs_queues_in_parallel())) {
          candidate.skip_reason =
              "overlap needs a spare core for each rank; give each two, as with --map-by slot:PE=2 "
              "or srun -c2";
        }
        return candidate;
      },
      {Work::waiting});
  if (!context.threads_allowed) skip(experiment, "this MPI library lacks MPI_THREAD_SERIALIZED");
  return experiment;
}

std::vector<Experiment> plan_async(const Arguments& arguments, const Context& context) {
  std::vector<Step> waits;
  for (const bool blocking : {false, true}) {
    for (const Mode mode : {Mode::sync_api, Mode::async_wait, Mode::async_device_sync})
      waits.push_back({mode, blocking});
  }
  const auto sizes = arguments.counts("--sizes", sizeof(float), std::uint64_t{1} << 40U);
  std::vector<Experiment> experiments;
  for (const std::size_t size : sizes) {
    if (size % sizeof(float) != 0) {
      throw InputError("--sizes: {} bytes is no whole number of fp32 elements; use a multiple of 4",
                       size);
    }
    experiments.push_back(plan_steps(context, "allreduce", size, waits));
    experiments.push_back(
        plan_steps(context, "overlap", size,
                   {{Mode::allreduce_alone}, {Mode::compute_alone}, {Mode::together}}));
  }
  experiments.push_back(plan_steps(context, "stream_scope", 64 * mib, {{Mode::stream_scope}}));
  experiments.back().optional = true;
  return experiments;
}

}  // namespace

Benchmark async_benchmark() {
  return {
      .name = "async",
      .summary = "What starting and waiting for an all-reduce cost, and how much of it overlaps",
      .examples = {"mpirun -np 2 moebench async",
                   "mpirun -np 4 --map-by slot:PE=2 moebench async --sizes 1M,64M"},
      .options = {{"--sizes", "LIST", "Bytes in the all-reduce", "1K,1M,64M,256M"}},
      .plan = plan_async,
      .quick = {{"--sizes", "1K,1M"}},
      .full = {},
      .threads = true};
}

}  // namespace moebench
