#pragma once

#include <functional>
#include <memory>
#include <string>
#include <vector>

#include "kernels/series/backend.hpp"
#include "measure/experiment.hpp"

namespace moebench {

/// A back end as a run uses it.
struct SeriesRoute {
  std::string name;
  /// Null if it cannot run here, for `skip_reason`.
  std::shared_ptr<SeriesBackend> backend;
  std::string skip_reason;
  /// 0 on the GPU.
  std::size_t threads = 0;
  /// Whether it is the one thread that is held against the reference and the memory's bandwidth.
  bool baseline = false;
};

struct SeriesContext {
  std::vector<SeriesRoute> routes;
  /// It outlives the experiments.
  Device& host;
  std::uint64_t seed = 1;
  /// Added to every case's key.
  Texts axes;
  /// Called before each sample. It throws to end the run.
  std::function<void()> before_sample = [] {};
};

/// "1000x3900". Throws InputError, naming `what`, for other text and for too short a series.
SeriesProblem parse_problem(Primitive primitive, std::string_view shape, std::string_view what);

/// One problem on every route.
Experiment plan_primitive(const SeriesProblem& problem, const SeriesContext& context);

/// Throws InputError if the experiment needs more memory than is free.
void require_memory(const Experiment& experiment, double reserved_bytes);

/// The ranks of a program that has only one.
std::unique_ptr<Ranks> single_rank();

}  // namespace moebench
