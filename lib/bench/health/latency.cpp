#include "bench/health/latency.hpp"

#include <algorithm>
#include <chrono>
#include <thread>

#include "base/clock.hpp"
#include "base/random.hpp"
#include "bench/p2p/trial.hpp"

namespace moebench {
namespace {

/// A 99th percentile needs hundreds, but behind a full queue each can take a good part of a second.
constexpr std::size_t most_pings = 2000;
constexpr std::size_t least_pings = 7;
constexpr std::chrono::milliseconds time_to_fill_queues{10};
/// The load pauses for a check, so it repeats a copy this often and checks what has arrived then.
constexpr std::size_t copies_per_check = 64;

/// Messages on the host, both ways, which are under way while a ping-pong is timed.
class OwnLoad {
 public:
  OwnLoad(MpiRanks& pair, std::size_t bytes)
      : pair_(pair), messages_(pair.handle()), outgoing_(bytes / 8), incoming_(bytes / 8) {}

  /// Both ranks leave it together, also where there is nothing to send.
  void start(std::uint64_t variant) {
    const int peer = 1 - pair_.rank();
    first_word_ = seed_from(variant, peer);
    const std::uint64_t own = seed_from(variant, pair_.rank());
    for (std::size_t i = 0; i < outgoing_.size(); ++i) outgoing_[i] = own * (i + 1);
    pair_.barrier();
    messages_.receive(incoming_.data(), 8 * incoming_.size(), peer);
    messages_.send(outgoing_.data(), 8 * outgoing_.size(), peer);
  }

  Fault finish() {
    messages_.wait_all();
    for (std::size_t i = 0; i < incoming_.size(); ++i) {
      if (incoming_[i] == first_word_ * (i + 1)) continue;
      return fmt::format("word {} of the load from rank {}: expected {}, found {}", i,
                         pair_.world_ranks()[1 - pair_.rank()], first_word_ * (i + 1),
                         incoming_[i]);
    }
    return {};
  }

 private:
  MpiRanks& pair_;
  Messages messages_;
  std::vector<std::uint64_t> outgoing_;
  std::vector<std::uint64_t> incoming_;
  std::uint64_t first_word_ = 0;
};

/// A pair's checked copies, one batch at a time.
class PairSampler {
 public:
  PairSampler(const Context& context, const Backend& backend, const CopyPlan& plan, MpiRanks& pair)
      : pair_(pair),
        slots_(plan.slots),
        trial_(make_copy_trial(pair, backend, plan, context.seed, context.pinning, {})),
        queue_(trial_->device().main_queue()),
        timer_(queue_) {}

  /// The first calls connect.
  void warm_up(CaseRecord& record, std::size_t count) {
    for (std::size_t i = 0; i < count; ++i) {
      prepare();
      pair_.barrier();
      run();
      pair_.barrier();
      check(record);
    }
    record.facts[keys::warmup] = static_cast<double>(count);
  }

  void ping(CaseRecord& record, const Settings& settings, std::size_t own_load_bytes,
            Heartbeat& heartbeat) {
    OwnLoad load(pair_, own_load_bytes);
    std::vector<double>& times = record.series[keys::time_us].values;
    const double end = now_seconds() + settings.case_seconds;
    const auto enough = [&] {
      if (settings.samples > 0) return times.size() >= settings.samples;
      return times.size() >= most_pings || (times.size() >= least_pings && now_seconds() > end);
    };
    for (bool last = false; !last; heartbeat.beat()) {
      prepare();
      load.start(variant_);
      times.push_back(run());
      note(record, load.finish());
      last = pair_.agree(enough());
      check(record);
    }
  }

  /// It gives no sign of life, or a ping-pong that hangs would keep it going for ever.
  void copy_until(MPI_Request done, CaseRecord& record) {
    for (bool last = false; !last;) {
      prepare();
      pair_.barrier();
      double sum = 0;
      std::size_t count = 0;
      for (; !last && count < copies_per_check; ++count) {
        sum += run();
        last = pair_.agree(advance(done));
      }
      record.series[keys::time_us].values.push_back(sum / static_cast<double>(count));
      check(record);
    }
  }

 private:
  Turn turn() const { return {.batch = slots_, .variant = variant_}; }

  void prepare() {
    ++variant_;
    trial_->prepare(turn());
    queue_.synchronize();
  }

  /// Microseconds for each copy.
  double run() {
    timer_.phase(keys::time_us, [&] { trial_->run(turn(), timer_); });
    queue_.synchronize();
    return timer_.take().at(keys::time_us) / static_cast<double>(slots_);
  }

  void check(CaseRecord& record) {
    record.facts[keys::batch] = static_cast<double>(slots_);
    note(record, trial_->check(turn()));
  }

  void note(CaseRecord& record, const Fault& fault) const {
    if (record.status == Status::wrong) return;
    record.status = fault ? Status::wrong : Status::ok;
    if (fault) record.note = fmt::format("rank {}, {}", pair_.world_ranks()[pair_.rank()], *fault);
  }

  MpiRanks& pair_;
  std::size_t slots_;
  std::unique_ptr<Trial> trial_;
  Queue& queue_;
  Timer timer_;
  std::uint64_t variant_ = 0;
};

}  // namespace

void measure_latency(const Context& context, const Backend& backend, const LatencyRole& role,
                     std::span<CaseRecord> cases, const Settings& settings, Heartbeat& heartbeat) {
  const auto all = context.world.split(role.peer < 0 ? -1 : 0);
  if (!all) return;
  const auto pair = all->split(std::min(context.world.rank(), role.peer));
  PairSampler sampler(context, backend, role.plan, *pair);
  sampler.warm_up(cases[0], settings.warmup);
  all->rest();
  if (role.plan.ping_pong) sampler.ping(cases[0], settings, 0, heartbeat);
  all->rest();
  // Ranks wake from their rest at different times.
  all->barrier();
  if (role.plan.ping_pong) {
    std::this_thread::sleep_for(time_to_fill_queues);
    sampler.warm_up(cases[1], settings.warmup);
    sampler.ping(cases[1], settings, role.own_load_bytes, heartbeat);
  }
  Messages pinged(all->handle());
  MPI_Request* done = pinged.add_request();
  check_mpi(MPI_Ibarrier(all->handle(), done), "MPI_Ibarrier");
  if (!role.plan.ping_pong) sampler.copy_until(*done, cases[0]);
  pinged.wait_all();
}

}  // namespace moebench
