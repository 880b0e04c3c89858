#include "bench/coll/trial.hpp"

#include <algorithm>

#include "base/strings.hpp"
#include "bench/coll/data.hpp"

namespace moebench {
namespace {

class CollTrial final : public Trial {
 public:
  CollTrial(MpiRanks& team, const Backend& backend, const CollLayout& call, const CollMode& mode,
            std::size_t batch, std::uint64_t seed)
      : team_(team),
        device_(backend.device),
        mode_(mode),
        buffers_(backend, team, call, batch, mode.registered),
        data_(team, device_, call, seed) {}

  Device& device() override { return device_; }
  Queue* timed_queue() override { return waits() ? nullptr : &device_.main_queue(); }
  void prepare(const Turn& turn) override {
    data_.prepare(buffers_, turn);
    // The host's clock would count what is still queued.
    if (waits()) device_.main_queue().synchronize();
  }
  void run(const Turn& turn, Timer& /*timer*/) override {
    Queue& queue = device_.main_queue();
    Stream stream = queue.stream();
    const auto run_slots = [&](std::size_t first, std::size_t count) {
      for (std::size_t slot = first; slot < first + count; ++slot) buffers_.run(slot, stream);
    };
    if (mode_.grouped == 1 && !waits()) return run_slots(0, turn.batch);
    for (std::size_t first = 0; first < turn.batch; first += mode_.grouped) {
      mode_.grouped == 1 ? run_slots(first, 1)
                         : buffers_.group([&] { run_slots(first, mode_.grouped); });
      if (waits()) queue.synchronize();
      if (mode_.wait == CollMode::Wait::with_barrier) team_.barrier();
    }
  }
  Fault check(const Turn& turn) override { return data_.check(buffers_, turn); }
  std::vector<std::span<const std::byte>> outputs(const Turn& /*turn*/) override {
    return {buffers_.output(0)};
  }

 private:
  bool waits() const { return mode_.wait != CollMode::Wait::never; }

  MpiRanks& team_;
  Device& device_;
  CollMode mode_;
  CollBuffers buffers_;
  CollectiveData data_;
};

}  // namespace

std::size_t CollMode::batch(std::size_t usual) const {
  return wait == Wait::each_sample ? grouped : std::max<std::size_t>(usual / grouped, 1) * grouped;
}

std::string CollMode::label(const RouteInfo& route) const {
  std::vector<std::string> parts;
  if (grouped > 1) parts.push_back("group" + std::to_string(grouped));
  if (wait != Wait::never) parts.emplace_back(wait == Wait::each_sample ? "single" : "wait");
  if (wait == Wait::with_barrier) parts.emplace_back("barrier");
  if (registered && route.registers_buffers) parts.emplace_back("registered");
  return join(parts, "+");
}

std::unique_ptr<Trial> make_coll_trial(MpiRanks& team, const Backend& backend,
                                       const CollLayout& call, const CollMode& mode,
                                       std::size_t batch, std::uint64_t seed) {
  return std::make_unique<CollTrial>(team, backend, call, mode, batch, seed);
}

}  // namespace moebench
