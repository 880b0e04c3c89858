#include "measure/floor/probes.hpp"

#include <algorithm>
#include <array>
#include <atomic>
#include <cmath>
#include <cstring>
#include <thread>

#include "base/blocks.hpp"
#include "base/host_memory.hpp"
#include "base/relax.hpp"
#include "measure/device/timer.hpp"

namespace moebench {
namespace {

using cpu::Stores;

constexpr auto walks = std::to_array<cpu::Walk>({{1, Stores::cached},
                                                 {2, Stores::cached, true},
                                                 {8, Stores::cached},
                                                 {1, Stores::streaming, true},
                                                 {4, Stores::streaming, true},
                                                 {8, Stores::streaming},
                                                 {2, Stores::streaming_to_others, true}});
/// The last way is the C library's, whose string instructions can spare the read of a cached store.
constexpr std::size_t ways_to_walk = walks.size() + 1;

/// Beyond a rank's share of any cache, so that larger sizes have the same rates.
constexpr std::size_t most_probed_bytes = 128 * mib;

/// Flags lie in a ring at the end of a rank's shared memory, a page apart so that no prefetcher
/// takes the next.
constexpr std::size_t flag_stride = 4096 + 128;
constexpr std::size_t flags_in_ring = 32;
constexpr std::size_t flags_at = Cores::shared_bytes - flags_in_ring * flag_stride;

std::size_t in_units(double bytes) {
  return round_up(static_cast<std::size_t>(bytes), cpu::probe_unit_bytes);
}

template <class Byte>
std::span<Byte> part_of(std::span<Byte> whole, std::size_t first, std::size_t end,
                        std::size_t parts) {
  const Blocks units(whole.size() / cpu::probe_unit_bytes, parts);
  return whole.subspan(units.first(first) * cpu::probe_unit_bytes,
                       (units.first(end) - units.first(first)) * cpu::probe_unit_bytes);
}

void use_library(std::span<const std::byte> from, std::span<std::byte> to) {
  // Beyond the second-level cache, glibc drops the string instructions.
  constexpr std::size_t piece = 256 * kib;
  const std::size_t both = from.data() == to.data() ? 0 : std::min(from.size(), to.size());
  for (std::size_t at = 0; at < both; at += piece)
    std::memcpy(&to[at], &from[at], std::min(piece, both - at));
  cpu::read_all(from.subspan(both), 4);
  for (std::size_t at = both; at < to.size(); at += piece)
    std::memset(&to[at], 1, std::min(piece, to.size() - at));
}

}  // namespace

double Probes::slowest_us(Ranks& ranks, const std::function<void()>& work) {
  heartbeat_.enter(Phase::probing);
  Timer timer(host_);
  ranks.barrier();
  ranks.barrier();
  timer.phase("pass", work);
  double microseconds = timer.take().at("pass");
  ranks.max({&microseconds, 1});
  return microseconds;
}

void Probes::make_pass(const Pass& pass, std::size_t way) {
  const std::size_t parts = way / ways_to_walk % 2 == 1 ? threads_.size() : 1;
  threads_.run(parts, 1, [&](std::size_t first, std::size_t end) {
    const auto from = part_of(pass.from, first, end, parts);
    const auto to = part_of(pass.to, first, end, parts);
    if (way % ways_to_walk == walks.size()) return use_library(from, to);
    cpu::read_and_write(from, to, 1, walks[way % ways_to_walk]);
    if (walks[way % ways_to_walk].stores != Stores::cached) cpu::finish_streaming();
  });
}

// A way's number counts the walks first, then whether all threads work, then the caller's own
// cases.
void Probes::race(Ranks& ranks, std::size_t bytes, std::size_t cases, Rate& best,
                  const std::function<Pass(std::size_t)>& prepare) {
  // Short passes are disturbed more, and cost less to repeat.
  const std::size_t attempts = std::clamp<std::size_t>(32 * mib / bytes, 1, 3);
  const auto attempt = [&](std::size_t way) {
    const Pass pass = prepare(way / ways_to_walk / 2);
    threads_.start_polling();
    const double rate =
        static_cast<double>(bytes) / slowest_us(ranks, [&] { make_pass(pass, way); });
    if (rate > best.bytes_a_us) best = {rate, way};
    return rate;
  };
  const bool first = best.bytes_a_us == 0;
  for (std::size_t way = 0; first && way < 2 * ways_to_walk * cases; ++way) {
    if (way / ways_to_walk % 2 == 1 && threads_.size() == 1) continue;
    for (std::size_t i = 0; i < attempts; ++i) attempt(way);
  }
  for (std::size_t i = 0, way = best.way; i < 2 * attempts; ++i) attempt(way);
}

void Probes::memory(Ranks& ranks, const Mix& mix, Rate& best) {
  const auto wanted = static_cast<double>(mix.read_bytes + mix.written_bytes);
  const double scale = std::min(1.0, static_cast<double>(most_probed_bytes) / wanted);
  const std::size_t read = in_units(scale * static_cast<double>(mix.read_bytes));
  const std::size_t written = in_units(scale * static_cast<double>(mix.written_bytes));
  const std::size_t to_at = mix.in_place ? 0 : read;
  const std::size_t stride = std::max(read, to_at + written);
  const std::size_t turns = std::clamp<std::size_t>(most_probed_bytes / stride, 1, mix.turns);
  const Buffer buffer = allocate_host(mix.active ? turns * stride : 0);
  std::size_t turn = 0;
  race(ranks, read + written, 1, best, [&](std::size_t /*case*/) {
    if (!mix.active) return Pass{};
    // At this size nothing of either would be left in the caches.
    const bool refresh = stride < most_probed_bytes / 2;
    if (refresh) cpu::read_all({buffer.get() + turn * stride + to_at, written});
    turn = (turn + 1) % turns;
    std::byte* own = buffer.get() + turn * stride;
    if (refresh) cpu::write_all({own, read}, 1);
    return Pass{{own, read}, {own + to_at, written}};
  });
}

void Probes::lines(Ranks& ranks, std::size_t bytes, Rate& best) {
  const std::size_t half = in_units(static_cast<double>(std::clamp(bytes, 64 * kib, 2 * mib)) / 2);
  const std::size_t neighbour = cores_.own ^ 1U;
  // By loads, by both, and by stores.
  race(ranks, 2 * half, 3, best, [&](std::size_t halves_stored) {
    if (neighbour >= cores_.shared.size()) return Pass{};
    const std::size_t loaded = (2 - halves_stored) * half;
    cpu::read_all({cores_.shared[cores_.own] + loaded, 2 * half - loaded});
    cpu::write_all({cores_.shared[cores_.own], loaded}, 1);
    std::byte* theirs = cores_.shared[neighbour];
    return Pass{{theirs, loaded}, {theirs + loaded, 2 * half - loaded}};
  });
}

double Probes::flag_us(Ranks& ranks, bool far) {
  constexpr std::uint64_t signals = 8 * flags_in_ring;
  const std::size_t pairs = cores_.shared.size() / 2;
  const bool paired = cores_.own < 2 * pairs;
  if (ranks.agree(!paired)) return 0;
  const std::size_t own = cores_.own;
  const std::size_t partner = !paired ? own : far ? (own + pairs) % (2 * pairs) : own ^ 1U;
  const auto flag = [&](std::size_t owner, std::uint64_t epoch) {
    std::byte* at = cores_.shared[owner] + flags_at + epoch % flags_in_ring * flag_stride;
    return std::atomic_ref(*reinterpret_cast<std::uint64_t*>(at));
  };
  // The flags count on from the last measurement.
  double reached = 0;
  for (std::size_t i = 0; i < flags_in_ring; ++i)
    reached = std::max(reached, static_cast<double>(flag(own, i).load()));
  ranks.max({&reached, 1});
  auto last = static_cast<std::uint64_t>(reached);
  double least = INFINITY;
  double spent_us = 0;
  // Where other programs take the cores, a signal can last a time slice.
  for (int attempt = 0; attempt < 32 && spent_us < 2000; ++attempt) {
    // The ranks answer each other or signal at once, and may take their next line early, and pause.
    const bool in_turn = attempt % 2 == 1;
    const bool early = attempt / 2 % 2 == 0;
    const bool patient = attempt / 4 % 2 == 0;
    const double microseconds = slowest_us(ranks, [&] {
      for (std::uint64_t epoch = last + 1; paired && epoch <= last + signals; ++epoch) {
        const bool sends = !in_turn || (epoch % 2 == 0) == (own < partner);
        if (sends) flag(own, epoch).store(epoch, std::memory_order_release);
        if (sends && early)
          flag(own, epoch + (in_turn ? 2 : 1)).store(0, std::memory_order_relaxed);
        if (sends && in_turn) continue;
        for (unsigned spins = 1; flag(partner, epoch).load(std::memory_order_acquire) < epoch;
             ++spins) {
          if (patient) relax();
          if (spins % 4096 == 0) std::this_thread::yield();
        }
      }
    });
    last += signals;
    spent_us += microseconds;
    least = std::min(least, microseconds / signals);
  }
  return least;
}

}  // namespace moebench
