#pragma once

#include "bench/context.hpp"
#include "bench/health/wiring.hpp"
#include "diagnose/fabric.hpp"
#include "moebench/copies.hpp"

namespace moebench {

/// Plans the tests of this rank's links.
class LinkPlanner {
 public:
  /// Collective.
  explicit LinkPlanner(const Context& context);

  /// An experiment in which this rank sits out, until add() gives it a link.
  Experiment experiment(std::string title, std::size_t bytes) const;
  /// Adds copies both ways at once between this rank and `peer`. Returns the case's record.
  CaseRecord& add(Experiment& experiment, const Backend& backend, int peer,
                  std::size_t bytes) const;

  /// The case of copies between this rank and `peer`.
  CaseRecord pair_case(std::string op, const Backend& backend, int peer, std::size_t bytes) const;
  const Context& context() const { return context_; }

 private:
  /// Where a rank is bound.
  struct Spot {
    std::uint64_t cpus;
    int numa;
  };

  const Context& context_;
  std::vector<Spot> spots_;
  Wiring wiring_;
};

inline bool is_link_test(const CaseKey& key) {
  return key.benchmark == "health" && key.op == "copy";
}

/// Both ways at once, for this rank of a pair's own team.
CopyPlan exchange_with(const Context& context, const Backend& backend, int peer, std::size_t bytes,
                       std::size_t slots);

LinkKind kind_of(const CaseRecord& record);

/// The next pass of retests, given this rank's finished cases; empty when there is none.
/// Collective.
std::vector<Experiment> plan_retests(const Context& context, const RankRecord& own);

/// Gives the planned cases what --expect says: a rate, or the medians of an earlier run.
/// Collective.
void expect(const std::string& text, std::span<Experiment> experiments, const Context& context);

}  // namespace moebench
