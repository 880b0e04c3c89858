#include "bench/p2p/trial.hpp"

#include "base/random.hpp"
#include "run/launch/mpi_session.hpp"

namespace moebench {
namespace {

class CopyTrial final : public Trial {
 public:
  CopyTrial(MpiRanks& team, const Backend& backend, const CopyPlan& plan, std::uint64_t seed,
            const Pinning& pinning, std::optional<CpuBinding> away)
      : team_(team),
        device_(backend.device),
        plan_(plan),
        seed_(seed),
        pinning_(pinning),
        away_(std::move(away)),
        comm_(backend.among(team)),
        copies_(comm_, plan) {}

  ~CopyTrial() override {
    try {
      if (moved_) pinning_.move_to(pinning_.binding());
    } catch (const std::exception& failure) {
      print_failure(failure);
    }
  }
  CopyTrial(const CopyTrial&) = delete;
  CopyTrial& operator=(const CopyTrial&) = delete;

  Device& device() override { return device_; }

  void prepare(const Turn& turn) override {
    if (away_ && !std::exchange(moved_, true)) pinning_.move_to(*away_);
    for (std::size_t slot = 0; slot < plan_.slots; ++slot) {
      for (std::size_t i = 0; !turn.refill && i < plan_.sources.size(); ++i) {
        device_.clear(copies_.incoming(i, slot));
      }
      if (turn.refill && plan_.sends(team_.rank(), slot)) {
        device_.checks().fill_pattern(copies_.outgoing(slot), key_of(team_.rank(), turn, slot));
      }
    }
  }

  void run(const Turn& /*turn*/, Timer& /*timer*/) override {
    copies_.run(device_.main_queue().stream());
  }

  Fault check(const Turn& turn) override {
    for (std::size_t i = 0; i < plan_.sources.size(); ++i) {
      const int source = plan_.sources[i];
      for (std::size_t slot = 0; slot < plan_.slots; ++slot) {
        if (!plan_.receives(team_.rank(), slot)) continue;
        const Verdict verdict = device_.checks().check_pattern(
            copies_.incoming(i, slot), key_of(source, turn, slot), Dtype::uint8);
        if (verdict)
          return describe(*verdict,
                          fmt::format("the copy from rank {}", team_.world_ranks()[source]));
      }
    }
    return {};
  }

  std::vector<std::span<const std::byte>> outputs(const Turn& /*turn*/) override {
    const std::size_t slot = plan_.receives(team_.rank(), 0) ? 0 : 1;
    std::vector<std::span<const std::byte>> all(plan_.sources.size());
    for (std::size_t i = 0; i < all.size(); ++i) all[i] = copies_.incoming(i, slot);
    return all;
  }

 private:
  std::uint32_t key_of(int source, const Turn& turn, std::size_t slot) const {
    return static_cast<std::uint32_t>(
        seed_from(seed_, turn.variant_of(slot), team_.world_ranks()[source]));
  }

  MpiRanks& team_;
  Device& device_;
  CopyPlan plan_;
  std::uint64_t seed_;
  const Pinning& pinning_;
  std::optional<CpuBinding> away_;
  bool moved_ = false;
  Communicator comm_;
  Copies copies_;
};

}  // namespace

Experiment copy_experiment(const Context& context, std::string title, std::size_t bytes) {
  constexpr std::size_t cycles = 10;
  return {.title = std::move(title),
          .batch = context.batch_for(bytes),
          .samples = cycles,
          .colour = -1,
          .size_options = "--sizes"};
}

std::unique_ptr<Trial> make_copy_trial(MpiRanks& team, const Backend& backend, const CopyPlan& plan,
                                       std::uint64_t seed, const Pinning& pinning,
                                       std::optional<CpuBinding> away) {
  return std::make_unique<CopyTrial>(team, backend, plan, seed, pinning, std::move(away));
}

}  // namespace moebench
