#include <fcntl.h>
#include <sys/epoll.h>
#include <sys/file.h>
#include <sys/resource.h>

#include <algorithm>
#include <cstdio>
#include <cstring>
#include <map>
#include <set>

#include "base/clock.hpp"
#include "base/strings.hpp"
#include "run/watchdog/ending.hpp"
#include "run/watchdog/rendezvous.hpp"
#include "run/watchdog/roles.hpp"

namespace moebench::watch {
namespace {

class Leader {
 public:
  Leader(Ward& ward, int ranks, bool other_hosts)
      : ward_(ward),
        listener_(other_hosts),
        sightings_(ranks),
        ending_(ward, [this] { reassure(); }) {
    for (int rank = 0; rank < ranks; ++rank) sightings_[rank].rank = rank;
    rlimit files{};
    getrlimit(RLIMIT_NOFILE, &files);
    files.rlim_cur = files.rlim_max;
    setrlimit(RLIMIT_NOFILE, &files);
    listen_to(listener_.descriptor());
    if (ranks == 1) listener_.close();
    ward.answer(listener_.invitation());
  }

  [[noreturn]] void run() {
    for (double next_round = 0; !cause_;) {
      serve();
      if (ward_.done()) _exit(0);
      if (!cause_) cause_ = ward_.cause();
      if (listener_.descriptor() >= 0 && now_seconds() > started_ + joining_seconds)
        stop_listening();
      if (cause_ || ward_.idle_seconds() < ward_.timeout_seconds() || now_seconds() < next_round)
        continue;
      call(Kind::ask);
      const double left = seconds_left(sightings_, ward_.timeout_seconds());
      if (left <= 0 && !cause_) cause_ = Cause{};
      next_round = now_seconds() + std::min(left, ward_.timeout_seconds());
    }
    end(*cause_);
  }

 private:
  struct Follower {
    Channel channel;
    /// 0 until it has shown its invitation.
    int rank = 0;
  };
  static constexpr double joining_seconds = 60;

  void listen_to(int descriptor) {
    epoll_event event{EPOLLIN, {.fd = descriptor}};
    epoll_ctl(events_.get(), EPOLL_CTL_ADD, descriptor, &event);
  }

  void stop_listening() {
    listener_.close();
    std::erase_if(followers_, [](const auto& entry) { return entry.second.rank == 0; });
    std::vector<int> absent;
    for (const Sighting& one : sightings_) {
      if (one.rank > 0 && !joined_.contains(one.rank)) absent.push_back(one.rank);
    }
    if (absent.empty()) return;
    std::fprintf(stderr,
                 "moebench: warning: the watchdog of rank %s cannot reach rank 0's over TCP, so a "
                 "hang will be explained less well; check the firewall\n",
                 format_ranges(absent).c_str());
  }

  /// Waits a little, and deals with whatever came.
  void serve() {
    ward_.wait(events_.get());
    if (ward_.hushed()) ward_.release();
    if (!run_lock_ && !ward_.run().empty()) {
      run_lock_ = Descriptor(open((ward_.run() / "raw").c_str(), O_RDONLY | O_CLOEXEC));
      flock(run_lock_.get(), LOCK_SH | LOCK_NB);
    }
    std::array<epoll_event, 256> ready{};
    const int count = epoll_wait(events_.get(), ready.data(), ready.size(), 0);
    for (int i = 0; i < count; ++i) {
      if (ready[i].data.fd == listener_.descriptor()) admit();
      const auto entry = followers_.find(ready[i].data.fd);
      if (entry == followers_.end()) continue;
      Follower& follower = entry->second;
      while (auto message = follower.channel.receive(follower.rank > 0 ? SIZE_MAX : 64))
        follower.rank > 0 ? handle(follower, *message) : greet(follower, *message);
      if (follower.rank > 0) heard_ = now_seconds();
      if (follower.channel.open()) continue;
      // Without its watchdog a rank goes on, unseen.
      Sighting& seen = sightings_[follower.rank];
      if (follower.rank > 0 && !halting_ && seen.condition != Condition::done)
        seen = {.rank = seen.rank, .host = seen.host};
      awaited_.erase(follower.rank);
      followers_.erase(entry);
    }
    if (listener_.descriptor() >= 0 && joined_.size() + 1 == sightings_.size()) stop_listening();
  }

  void admit() {
    for (Channel caller; (caller = listener_.accept()).open();) {
      const int descriptor = caller.descriptor();
      listen_to(descriptor);
      followers_[descriptor] = {std::move(caller)};
    }
    // Out of descriptors, the listener would stay ready for ever.
    if (!Descriptor(dup(events_.get()))) stop_listening();
  }

  void greet(Follower& follower, const Message& hello) {
    const int rank = hello.number;
    if (!listener_.admits(hello) || rank < 1 || std::cmp_greater_equal(rank, sightings_.size()) ||
        !joined_.insert(rank).second) {
      return follower.channel.close();
    }
    follower.rank = rank;
    follower.channel.send(Kind::ping);
    if (!halting_) return;
    follower.channel.send(Kind::halt);
    awaited_.insert(rank);
  }

  void handle(Follower& follower, Message& message) {
    const int rank = follower.rank;
    if (message.kind == Kind::sighting && message.text.size() == sizeof(Sighting)) {
      std::memcpy(&sightings_[rank], message.text.data(), sizeof(Sighting));
      sightings_[rank].position.subject.back() = 0;
      unsighted_.erase(rank);
      if (!halting_) awaited_.erase(rank);
    } else if (message.kind == Kind::alarm && !cause_) {
      cause_ = {static_cast<Reason>(message.number), rank, message.text};
    } else if (message.kind == Kind::file) {
      ending_.store(rank, {message.number != 0, std::move(message.text)});
    } else if (message.kind == Kind::settled) {
      awaited_.erase(rank);
    } else if (message.kind == Kind::ping) {
      follower.channel.send(Kind::ping);
    }
  }

  void tell_all(Kind kind) {
    for (auto& [descriptor, follower] : followers_) {
      if (follower.rank > 0) follower.channel.send(kind);
    }
  }

  /// Keeps followers from giving up on a leader that is busy.
  void reassure() {
    if (now_seconds() < reassured_ + 1) return;
    reassured_ = now_seconds();
    tell_all(Kind::ping);
  }

  /// Asks every follower, and waits until all have answered or the rest stay silent.
  void call(Kind question) {
    sightings_[0] = ward_.sighting();
    halting_ = question == Kind::halt;
    awaited_.clear();
    for (const auto& [descriptor, follower] : followers_) {
      // One that was silent a moment ago is not waited for twice.
      if (follower.rank > 0 && !(halting_ && unsighted_.contains(follower.rank)))
        awaited_.insert(follower.rank);
    }
    unsighted_.insert(awaited_.begin(), awaited_.end());
    tell_all(question);
    if (halting_) ward_.park();
    for (heard_ = now_seconds(); now_seconds() < heard_ + ward_.patience(); serve()) {
      const bool joining =
          listener_.descriptor() >= 0 && now_seconds() < started_ + ward_.patience();
      if (awaited_.empty() && !joining) break;
      if (halting_) reassure();
    }
    for (const auto& [descriptor, follower] : followers_) {
      if (!unsighted_.contains(follower.rank)) continue;
      sightings_[follower.rank].condition = Condition::silent;
      sightings_[follower.rank].placed = false;
    }
  }

  [[noreturn]] void end(const Cause& cause) {
    // Halting wakes and moves ranks, so a hang is explained from the round that found it.
    const std::vector<Sighting> hung = sightings_;
    call(Kind::halt);
    const std::string message =
        explain(cause, cause.reason == Reason::hang ? hung : sightings_, ward_.timeout_seconds());
    ending_.announce(message);
    ending_.settle(ending_notes(cause, message));
    ending_.write_tables();
    run_lock_ = Descriptor();
    tell_all(Kind::leave);
    if (!unsighted_.empty() || joined_.size() + 1 < sightings_.size()) end_slurm_step();
    ward_.release();
  }

  Ward& ward_;
  Listener listener_;
  Descriptor events_{epoll_create1(EPOLL_CLOEXEC)};
  /// Tells --resume that this run is still being ended.
  Descriptor run_lock_;
  /// By descriptor.
  std::map<int, Follower> followers_;
  std::vector<Sighting> sightings_;
  std::set<int> joined_;
  std::set<int> awaited_;
  std::set<int> unsighted_;
  std::optional<Cause> cause_;
  Ending ending_;
  bool halting_ = false;
  double started_ = now_seconds();
  double heard_ = 0;
  double reassured_ = now_seconds();
};

}  // namespace

void lead(Ward& ward, int ranks, bool other_hosts) { Leader(ward, ranks, other_hosts).run(); }

}  // namespace moebench::watch
