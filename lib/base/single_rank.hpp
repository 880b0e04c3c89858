#pragma once

#include "base/ranks.hpp"

namespace moebench {

/// For work that one process times by itself.
class SingleRank final : public Ranks {
 public:
  int rank() const override { return 0; }
  int size() const override { return 1; }
  void barrier() override {}
  void rest() override {}
  void max(std::span<double> /*values*/) override {}
  std::unique_ptr<Ranks> team(int colour) override {
    return colour < 0 ? nullptr : std::make_unique<SingleRank>();
  }
};

}  // namespace moebench
