#pragma once

#include <cstddef>
#include <string>
#include <string_view>
#include <vector>

#include "workload/feed_forward.hpp"

namespace moebench {

inline constexpr std::size_t most_hidden = 1U << 24U;
inline constexpr std::size_t most_experts = 1U << 16U;
inline constexpr std::size_t most_topk = 1024;
/// The name of a shape that was given by options alone.
inline constexpr std::string_view custom_model = "custom";

/// How a model's router limits a token to a few groups of adjacent experts.
struct Gate {
  std::size_t groups = 1;
  std::size_t kept_groups = 1;
  /// A group's score is the sum of this many of its best experts' scores.
  std::size_t scored_experts = 2;
  std::string scoring = "softmax";
};

struct Model {
  std::string name;
  /// The width of a dispatched row, which is the latent width where the model has one.
  std::size_t hidden = 0;
  std::size_t experts = 0;
  std::size_t topk = 0;
  Gate gate;
  FeedForward feed_forward;
  /// Choices beside `experts` that leave a token as it is, so that nothing travels.
  std::size_t identity_experts = 0;
  /// About its file; empty if all is well.
  std::string warning;

  /// Whether it has several equal groups, and the kept ones hold top-k experts.
  bool has_groups() const {
    return gate.groups > 1 && experts % gate.groups == 0 && gate.kept_groups <= gate.groups &&
           gate.kept_groups * (experts / gate.groups) >= topk;
  }
};

std::vector<Model> model_presets();
/// "deepseek-v3, kimi-k2, ...".
std::string preset_names();

/// What the user has stated, and a file therefore need not give. A size is 0 if it is not stated.
struct StatedModel {
  std::size_t hidden = 0;
  std::size_t experts = 0;
  std::size_t topk = 0;
  /// A routing other than the model's gate.
  bool routing = false;
  /// The share of selections that do not travel.
  bool dropped = false;
};

/// A preset, a model's file or a folder that holds one. What is `stated` stands in for values that
/// the file lacks or that cannot be used. Throws InputError.
Model load_model(std::string_view name_or_path, const StatedModel& stated = {});

}  // namespace moebench
