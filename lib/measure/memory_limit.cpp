#include "measure/memory_limit.hpp"

#include <algorithm>
#include <cstring>

#include "base/blocks.hpp"
#include "base/host_memory.hpp"
#include "base/units.hpp"
#include "kernels/cpu/copy.hpp"
#include "measure/device/timer.hpp"

namespace moebench {

MemoryRates probe_memory(Ranks& ranks, Queue& host, std::size_t working_set_bytes,
                         Heartbeat* heartbeat) {
  // Beyond every cache the rates no longer change.
  auto largest = static_cast<double>(std::min(working_set_bytes, gib));
  ranks.max({&largest, 1});
  if (largest == 0) return {};
  const bool active = working_set_bytes > 0;
  const std::size_t bytes = round_up(static_cast<std::size_t>(largest), 2 * cpu::probe_unit_bytes);
  const Buffer buffer = allocate_host(active ? bytes : 0);
  const std::span<std::byte> data(buffer.get(), active ? bytes : 0);
  const std::size_t passes = ceil_div(2 * mib, bytes);
  constexpr int attempts = 3;

  Timer timer(host);
  const auto rate_of = [&](const auto& pass) {
    double best = 0;
    for (int attempt = 0; attempt < attempts; ++attempt) {
      if (heartbeat != nullptr) heartbeat->enter(Phase::probing);
      ranks.barrier();
      timer.phase("pass", [&] {
        for (std::size_t i = 0; active && i < passes; ++i) pass();
        cpu::finish_streaming();
      });
      double microseconds = timer.take().at("pass");
      ranks.max({&microseconds, 1});
      best = std::max(best, static_cast<double>(bytes * passes) / microseconds);
    }
    return best;
  };

  MemoryRates rates;
  const std::size_t half = bytes / 2;
  for (const cpu::Stores stores : {cpu::Stores::streaming, cpu::Stores::cached}) {
    rates.write = std::max(rates.write, rate_of([&] { cpu::write_all(data, 1, stores); }));
    rates.copy = std::max(
        rates.copy, rate_of([&] { cpu::copy(data.data() + half, data.data(), half, stores); }) / 2);
  }
  rates.write = std::max(rates.write, rate_of([&] { std::memset(data.data(), 1, bytes); }));
  for (const std::size_t streams : {1, 4, 8}) {
    rates.read = std::max(rates.read, rate_of([&] { cpu::read_all(data, streams); }));
  }
  return rates;
}

}  // namespace moebench
