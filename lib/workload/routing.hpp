#pragma once

#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "base/options.hpp"
#include "workload/router.hpp"
#include "workload/routing_file.hpp"

namespace moebench {

/// What --routing, --layer and --select ask for. A file is read once, here.
class Routing {
 public:
  struct Choice {
    RouterPtr router;
    std::string label;
    std::string warning;
  };

  explicit Routing(const Arguments& arguments);

  /// One, or for --layer all one for each layer. Throws InputError if it does not suit the model.
  std::vector<Choice> choose(const Model& model, std::size_t ranks, std::uint64_t seed) const;
  std::size_t choices() const { return takes_all_ ? file_->layers.size() : 1; }

 private:
  /// The experts that the file speaks of: the model's, or also its identity experts.
  std::size_t experts_in_file(const Model& model) const;
  /// Throws if the file is not of this model. Returns a warning if that is only likely.
  std::string check_file(const Model& model) const;
  std::vector<Choice> choose_routers(const Model& model, std::size_t ranks,
                                     std::uint64_t seed) const;
  Choice replay(const Model& model, const RoutingLayer& layer) const;

  /// "uniform", "gate" or, for the model's default, empty.
  std::string mode_;
  std::optional<double> skew_;
  std::shared_ptr<const RoutingFile> file_;
  bool takes_all_ = false;
  bool experts_are_stated_;
  bool experts_are_default_;
  bool dropped_is_stated_;
};

}  // namespace moebench
