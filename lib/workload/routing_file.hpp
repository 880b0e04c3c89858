#pragma once

#include <cstddef>
#include <cstdint>
#include <deque>
#include <filesystem>
#include <optional>
#include <string>
#include <vector>

namespace moebench {

struct Label {
  std::string name;
  std::string value;
};

/// What --layer and --select ask of a routing file.
struct Selection {
  std::optional<std::int64_t> layer;
  bool worst = false;
  bool all = false;
  std::vector<Label> labels;
};

/// One layer's measured routing.
struct RoutingLayer {
  std::string label;  ///< "layer=0 domain=arxiv"
  std::size_t line = 0;
  /// By expert, up to the last that the file names. Only their ratios matter, and a file can have
  /// tens of millions.
  std::vector<float> counts;
  std::vector<std::int32_t> ids;  ///< Of a trace: top-k for each token.

  /// The counts of a model with that many experts.
  std::vector<double> loads(std::size_t experts) const {
    std::vector<double> padded(counts.begin(), counts.end());
    padded.resize(experts);
    return padded;
  }
};

struct RoutingFile {
  struct Mention {
    std::size_t expert;
    std::size_t line;
  };

  std::string name;
  /// The selected layer, or for `worst` and `all` every candidate. None is all zero.
  std::deque<RoutingLayer> layers;
  /// Zero unless the file is a trace.
  std::size_t topk = 0;
  /// Whether each layer has a count for every expert, so that the file states their number.
  bool lists_all_experts = false;
  /// Each id that is larger than all before it.
  std::vector<Mention> new_highs;
  /// The distinct ids in the whole file, where it has ids.
  std::size_t named_experts = 0;
};

/// Reads counts or a trace, from a table, JSON or JSON Lines. Throws InputError.
RoutingFile read_routing_file(const std::filesystem::path& path, const Selection& selection);

}  // namespace moebench
