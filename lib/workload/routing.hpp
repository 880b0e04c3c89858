#pragma once

#include <memory>
#include <optional>
#include <string>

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
  };

  explicit Routing(const Arguments& arguments);

  /// Throws InputError if the routing does not suit the model.
  Choice choose(const Model& model, std::size_t ranks, std::uint64_t seed) const;

 private:
  void check_file(const Model& model) const;
  Choice replay(const Model& model, std::size_t ranks) const;

  /// "uniform", "gate" or, for the model's default, empty.
  std::string mode_;
  std::optional<double> skew_;
  std::shared_ptr<const RoutingFile> file_;
  bool experts_are_default_;
};

}  // namespace moebench
