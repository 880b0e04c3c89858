#pragma once

#include <unistd.h>

#include "base/mpi/mpi_ranks.hpp"

namespace moebench {

/// Owns a file descriptor, unless it is negative.
struct Descriptor {
  explicit Descriptor(int owned = -1) : number(owned) {}
  ~Descriptor() {
    if (number >= 0) close(number);
  }
  Descriptor(const Descriptor&) = delete;
  Descriptor& operator=(const Descriptor&) = delete;

  int number;
};

/// Gives the other ranks of a `host` copies of the root's descriptor. Collective. A rank that it
/// does not reach is left with none.
void broadcast_descriptor(const MpiRanks& host, Descriptor& descriptor, int root);

}  // namespace moebench
