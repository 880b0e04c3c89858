#pragma once

#include <memory>
#include <span>

namespace moebench {

/// The processes that measure together. Every call but rank() and size() is collective.
class Ranks {
 public:
  virtual ~Ranks() = default;

  virtual int rank() const = 0;
  virtual int size() const = 0;
  virtual void barrier() = 0;
  /// A barrier that sleeps, so that ranks which arrive early leave their cores to the others.
  virtual void rest() = 0;
  /// Replaces each value by the largest that any rank holds.
  virtual void max(std::span<double> values) = 0;
  /// The ranks that passed the same colour, in their present order; null for a negative colour.
  virtual std::unique_ptr<Ranks> team(int colour) = 0;

  /// Whether every rank says yes.
  bool agree(bool yes) {
    double objection = yes ? 0 : 1;
    max({&objection, 1});
    return objection == 0;
  }
};

}  // namespace moebench
