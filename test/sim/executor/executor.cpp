#include "sim/executor/executor.hpp"

#include <algorithm>
#include <array>
#include <chrono>
#include <cstdlib>
#include <memory>
#include <numeric>
#include <stdexcept>
#include <string>
#include <thread>
#include <vector>

#include "base/random.hpp"
#include "sim/executor/fiber.hpp"

namespace moebench::sim {
namespace {

enum class State { ready, spinning, at_exchange, at_barrier, finished };

struct Thread {
  /// Only from its start to its end, so a kernel that never waits needs one in all.
  std::unique_ptr<Fiber> fiber;
  State state = State::ready;
};

struct Warp {
  std::span<Thread> threads;
  unsigned arrived = 0;
  unsigned exchanges = 0;
  /// Used in turn, since one thread can start an exchange while another still reads the last.
  std::array<std::array<std::uint64_t, warp_width>, 2> values{};
};

struct Group {
  std::vector<Thread> threads;
  std::vector<Warp> warps;
  std::vector<std::byte> memory;
  std::any state;
  unsigned arrived = 0;
  unsigned finished = 0;
};

/// A kernel has no argument through which to find its thread.
struct Running {
  Position position{};
  Group* group = nullptr;
  std::vector<std::unique_ptr<Fiber>> spare_fibers;
};
thread_local Running running;

void suspend(State state) {
  Thread& thread = running.group->threads[running.position.thread];
  thread.state = state;
  thread.fiber->suspend();
}

void wake(std::span<Thread> threads, State from) {
  for (Thread& thread : threads) {
    if (thread.state == from) thread.state = State::ready;
  }
}

class Scheduler {
 public:
  Scheduler(const Grid& grid, const std::function<void()>& kernel)
      : grid_(grid),
        kernel_(kernel),
        random_(grid.seed),
        groups_(grid.groups),
        warp_order_(ordered((grid.threads + warp_width - 1) / warp_width)),
        lane_order_(ordered(warp_width)) {}

  void run() {
    std::vector<unsigned> left = ordered(grid_.groups);
    for (unsigned idle = 0; !left.empty(); idle = progressed_ ? 0 : idle + 1) {
      // Whatever is awaited is the work of another thread or process, which may need this core.
      if (idle > 8) {
        std::this_thread::sleep_for(std::chrono::microseconds(100));
      } else if (idle > 0) {
        std::this_thread::yield();
      }
      progressed_ = false;
      std::erase_if(left, [&](unsigned group) { return advance_group(group); });
    }
  }

 private:
  std::vector<unsigned> ordered(unsigned count) {
    std::vector<unsigned> order(count);
    std::iota(order.begin(), order.end(), 0);
    if (grid_.order == Order::reverse) std::reverse(order.begin(), order.end());
    for (unsigned i = count; grid_.order == Order::shuffled && i > 1; --i) {
      std::swap(order[i - 1], order[random_.below(i)]);
    }
    return order;
  }

  void start(Group& group) const {
    group.threads.resize(grid_.threads);
    for (unsigned first = 0; first < grid_.threads; first += warp_width) {
      group.warps.push_back(
          {std::span(group.threads).subspan(first, std::min(warp_width, grid_.threads - first))});
    }
  }

  /// Returns whether the group has finished.
  bool advance_group(unsigned index) {
    Group& group = groups_[index];
    if (group.threads.empty()) start(group);
    running.group = &group;
    running.position = {index, 0, grid_.groups, grid_.threads};
    wake(group.threads, State::spinning);
    for (;;) {
      for (const unsigned warp : warp_order_) advance_warp(group, warp);
      if (group.arrived < grid_.threads) break;
      group.arrived = 0;
      wake(group.threads, State::at_barrier);
    }
    if (group.finished == grid_.threads) {
      group = {};
      return true;
    }
    if (std::none_of(group.threads.begin(), group.threads.end(),
                     [](const Thread& thread) { return thread.state == State::spinning; })) {
      throw std::logic_error("threads of group " + std::to_string(index) +
                             " wait at a barrier or warp operation that the others do not reach");
    }
    return false;
  }

  void advance_warp(Group& group, unsigned index) {
    Warp& warp = group.warps[index];
    for (;;) {
      for (const unsigned lane : lane_order_) {
        if (lane >= warp.threads.size() || warp.threads[lane].state != State::ready) continue;
        running.position.thread = index * warp_width + lane;
        advance_thread(group, warp.threads[lane]);
      }
      if (warp.arrived < warp.threads.size()) return;
      warp.arrived = 0;
      ++warp.exchanges;
      wake(warp.threads, State::at_exchange);
    }
  }

  void advance_thread(Group& group, Thread& thread) {
    auto& spare = running.spare_fibers;
    if (!thread.fiber) {
      if (spare.empty()) spare.push_back(std::make_unique<Fiber>());
      thread.fiber = std::move(spare.back());
      spare.pop_back();
      thread.fiber->assign(kernel_);
    }
    if (thread.fiber->resume()) {
      thread.state = State::finished;
      ++group.finished;
      spare.push_back(std::move(thread.fiber));
    }
    progressed_ = progressed_ || thread.state != State::spinning;
  }

  Grid grid_;
  const std::function<void()>& kernel_;
  Random random_;
  std::vector<Group> groups_;
  std::vector<unsigned> warp_order_;
  std::vector<unsigned> lane_order_;
  bool progressed_ = false;
};

}  // namespace

Order order_of_launch(std::uint64_t launch) {
  const char* variable = std::getenv("MOEBENCH_SIM_ORDER");
  const std::string name = variable == nullptr ? "" : variable;
  if (name.empty()) return static_cast<Order>(launch % 3);
  if (name == "forward") return Order::forward;
  if (name == "reverse") return Order::reverse;
  if (name == "shuffled") return Order::shuffled;
  throw std::invalid_argument("MOEBENCH_SIM_ORDER: '" + name +
                              "' is not known; choose from forward, reverse, shuffled");
}

void run_grid(const Grid& grid, const std::function<void()>& kernel) {
  Scheduler(grid, kernel).run();
}

Position position() { return running.position; }

void group_barrier() {
  ++running.group->arrived;
  suspend(State::at_barrier);
}

std::span<const std::uint64_t> warp_exchange(std::uint64_t value) {
  Warp& warp = running.group->warps[running.position.thread / warp_width];
  auto& values = warp.values[warp.exchanges % 2];
  values[running.position.thread % warp_width] = value;
  ++warp.arrived;
  suspend(State::at_exchange);
  return {values.data(), warp.threads.size()};
}

std::byte* group_memory(std::size_t bytes) {
  std::vector<std::byte>& memory = running.group->memory;
  if (memory.empty()) memory.assign(bytes, std::byte{0xa5});
  if (memory.size() != bytes) throw std::logic_error("a kernel's group memory changed its size");
  return memory.data();
}

std::any& group_state() { return running.group->state; }

void relax() { suspend(State::spinning); }

}  // namespace moebench::sim
