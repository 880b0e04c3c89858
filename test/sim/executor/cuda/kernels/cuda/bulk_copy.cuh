#pragma once

#include <cstdlib>
#include <deque>
#include <map>
#include <string_view>
#include <vector>

#include "kernels/cuda/platform.cuh"

// Takes the place of kernels/cuda/bulk_copy.cuh. A copy is made as late as its waits allow, and
// never if nobody waits for it. Fences are not modelled. MOEBENCH_SIM_DROP may name bulk_load or
// bulk_store, which then complete without moving anything.

namespace moebench::sim {

struct BulkCopies {
  struct Copy {
    std::byte* to;
    const std::byte* from;
    int bytes;
    /// What a store has read.
    std::vector<std::byte> data;
  };
  struct Barrier {
    unsigned parity = 0;
    /// Less those of `loads`.
    int expected_bytes = 0;
    std::vector<Copy> loads;
  };
  struct Stores {
    std::vector<Copy> open;
    std::deque<std::vector<Copy>> unread;
    std::vector<Copy> unwritten;
  };

  std::map<const void*, Barrier> barriers;
  std::map<unsigned, Stores> stores;

  static BulkCopies& of_group() {
    std::any& state = group_state();
    return state.has_value() ? *std::any_cast<BulkCopies>(&state) : state.emplace<BulkCopies>();
  }
  static Stores& of_thread() { return of_group().stores[position().thread]; }

  /// A GPU faults on a misaligned copy, and so does this.
  static Copy checked(std::byte* to, const std::byte* from, int bytes, std::string_view name) {
    const auto bits = reinterpret_cast<std::uintptr_t>(to) | reinterpret_cast<std::uintptr_t>(from);
    if (bytes <= 0 || (bits | bytes) % 16 != 0) __builtin_trap();
    const char* dropped = std::getenv("MOEBENCH_SIM_DROP");
    return {to, from, dropped != nullptr && name == dropped ? 0 : bytes, {}};
  }
};

}  // namespace moebench::sim

namespace moebench::cuda {

inline constexpr bool compiled_for_bulk_copies = true;

template <class Shared, class Arguments>
bool runs_bulk_copies(void (* /*kernel*/)(Arguments)) {
  static_assert(sizeof(Shared) <= 227 * 1024, "the most that Hopper gives a block");
  return true;
}

template <class Shared, class Arguments>
cudaError_t launch_with(void (*kernel)(Arguments), cudaStream_t stream, int blocks, int threads,
                        Arguments arguments) {
  return launch(kernel, stream, blocks, threads, arguments);
}

template <class T>
T& large_shared_memory() {
  return shared_memory<T>();
}

inline void fence_bulk_copies() {}

inline void init_barrier(std::uint64_t* barrier) {
  sim::BulkCopies::of_group().barriers[barrier] = {};
}

inline void expect_bytes(std::uint64_t* barrier, int bytes) {
  sim::BulkCopies::of_group().barriers.at(barrier).expected_bytes += bytes;
}

inline void bulk_load(std::byte* shared, const std::byte* global, int bytes,
                      std::uint64_t* barrier) {
  auto& state = sim::BulkCopies::of_group().barriers.at(barrier);
  state.loads.push_back(sim::BulkCopies::checked(shared, global, bytes, __func__));
  state.expected_bytes -= bytes;
  // It could land at once, so what was there is lost already.
  std::memset(shared, 0xa5, bytes);
}

inline bool phase_has_ended(std::uint64_t* barrier, unsigned parity) {
  auto& state = sim::BulkCopies::of_group().barriers.at(barrier);
  if (state.parity != parity) return true;
  if (state.loads.empty() || state.expected_bytes != 0) return false;
  for (const auto& load : state.loads) std::memcpy(load.to, load.from, load.bytes);
  state = {parity ^ 1U, 0, {}};
  return true;
}

inline void bulk_store(std::byte* global, const std::byte* shared, int bytes) {
  sim::BulkCopies::of_thread().open.push_back(
      sim::BulkCopies::checked(global, shared, bytes, __func__));
}

inline void commit_stores() {
  auto& stores = sim::BulkCopies::of_thread();
  stores.unread.emplace_back().swap(stores.open);
}

template <int Latest>
void await_stores_read() {
  auto& stores = sim::BulkCopies::of_thread();
  for (; stores.unread.size() > std::size_t{Latest}; stores.unread.pop_front()) {
    for (auto& store : stores.unread.front()) {
      store.data.assign(store.from, store.from + store.bytes);
      stores.unwritten.push_back(std::move(store));
    }
  }
}

inline void await_stores_written() {
  await_stores_read<0>();
  auto& unwritten = sim::BulkCopies::of_thread().unwritten;
  for (const auto& store : unwritten) std::copy(store.data.begin(), store.data.end(), store.to);
  unwritten.clear();
}

}  // namespace moebench::cuda
