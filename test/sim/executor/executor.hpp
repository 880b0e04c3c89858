#pragma once

#include <any>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <span>

// Runs a GPU kernel of any language on the calling thread, with a fiber for each of its threads.
//
// A thread runs until it must wait, a warp until all of its threads must, and a group likewise. So
// whoever is first gets as far ahead as the kernel's synchronisation allows, and a missing barrier
// gives wrong data in one order or another. All groups are resident together.

namespace moebench::sim {

inline constexpr unsigned warp_width = 32;

/// Of groups, of their warps and of those warps' threads.
enum class Order { forward, reverse, shuffled };

/// The one that MOEBENCH_SIM_ORDER names, or else the three in turn.
Order order_of_launch(std::uint64_t launch);

struct Grid {
  unsigned groups = 1;
  unsigned threads = 1;
  Order order = Order::forward;
  std::uint64_t seed = 0;
};

/// Throws std::logic_error if threads wait at a barrier that the others cannot reach.
void run_grid(const Grid& grid, const std::function<void()>& kernel);

// The rest is for kernels to call.

struct Position {
  unsigned group;
  unsigned thread;
  unsigned groups;
  unsigned threads;
};

Position position();

/// Every thread of the group must arrive.
void group_barrier();

/// Every thread of the warp must arrive. Gives their values, until this thread's next exchange.
std::span<const std::uint64_t> warp_exchange(std::uint64_t value);

/// The group's own memory, garbage at first. Every call in a kernel asks for the same size.
std::byte* group_memory(std::size_t bytes);

/// Empty at first, for a model of further hardware. It ends with the group.
std::any& group_state();

/// Lets others run. Call it in every turn of a loop that waits on memory or on the clock.
void relax();

}  // namespace moebench::sim
