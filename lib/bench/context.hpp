#pragma once

#include <cstdint>
#include <span>
#include <string>

#include "bench/backend.hpp"
#include "bench/node/local_gpu.hpp"
#include "measure/experiment.hpp"
#include "run/launch/memory_budget.hpp"
#include "run/launch/pinning.hpp"
#include "topology/network.hpp"

namespace moebench {

/// What a case asks of a back end. In `waiting`, the host's calls around a collective are timed. In
/// a `layer`, the host reads the experts' counts between dispatch and combine.
enum class Work { waiting, collective, copies, moe, layer };

struct Usage {
  Work work = Work::waiting;
  /// The case's ranks; empty for all.
  std::span<const int> ranks;
};

/// Where benchmarks run: what they may ask while they plan. It outlives their experiments.
struct Context {
  /// All ranks, with nodes as the routes see them.
  MpiRanks& world;
  /// All ranks, with each host a node. It differs from `world` under --ranks-per-node.
  MpiRanks& hosts;
  const Pinning& pinning;
  const Backends& backends;
  const MemoryBudget& memory;
  std::uint64_t seed = 0;
  /// What this host can send to others; NaN if unknown.
  NetworkRate network;
  /// Whether MPI may be called from another thread than the main one.
  bool threads_allowed = false;
  /// This rank's environment in the record, to which planning may add. Null outside a job.
  Texts* environment = nullptr;
  /// The GPUs that this rank may check by itself.
  LocalGpus local_gpus;

  /// Empty where the environment lacks it.
  std::string setting(const std::string& name) const {
    return environment != nullptr ? value_or(*environment, name) : "";
  }
  void note(const std::string& name, std::string value) const {
    if (environment != nullptr) (*environment)[name] = std::move(value);
  }

  /// A case that all ranks take part in. Its back end is set by add_candidates().
  CaseRecord world_case(std::string benchmark, std::string op) const;
  /// The operations in a sample of that size.
  std::size_t batch_for(std::size_t bytes) const;
  /// For each rank a number from 0, equal for ranks that need no network to reach each other: those
  /// of a host, or on GPUs those of an NVLink domain.
  std::span<const int> domain_of(const Backend& backend) const;
  /// The least time in which this host can send or receive that many bytes over the network.
  double network_us(double bytes) const { return bytes > 0 ? 1e6 * bytes / network.host : 0; }

  /// Adds a back end's candidate, with the labels, launch and floors that go with that back end.
  void add_candidate(Experiment& experiment, const Backend& backend, Candidate candidate,
                     Usage usage) const;
  /// Adds `candidate_for` each back end that can run.
  void add_candidates(Experiment& experiment,
                      const std::function<Candidate(const Backend&)>& candidate_for,
                      Usage usage = {}) const;
};

/// The same demand with no host memory in it: the slowest of the network, the GPU's links, and its
/// memory for what the cache cannot hold.
Demand on_gpu(const Demand& demand, const GpuLimits& limits);

/// Records all cases of an experiment as skipped.
void skip(Experiment& experiment, const std::string& reason);

/// Skips each experiment that will not fit in memory if it is optional, and otherwise throws
/// InputError on all ranks. Collective.
void admit(std::span<Experiment> experiments, const MemoryBudget& memory);

/// Throws InputError on all ranks if every case is skipped, since such a run must not pass.
/// Collective.
void require_something(std::span<const Experiment> experiments, MpiRanks& world);

/// An experiment of skipped cases: one for each absent back end and each operation in `planned`.
Experiment absent_backends(std::span<const Experiment> planned, const Context& context);

}  // namespace moebench
