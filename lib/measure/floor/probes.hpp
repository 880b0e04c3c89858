#pragma once

#include <cstdint>
#include <vector>

#include "base/heartbeat.hpp"
#include "base/ranks.hpp"
#include "base/thread_pool.hpp"
#include "kernels/cpu/probe.hpp"
#include "measure/device/queue.hpp"
#include "measure/floor/cores.hpp"

namespace moebench {

/// The memory that a rank reads and writes in one sample.
struct Mix {
  std::size_t read_bytes = 0;
  std::size_t written_bytes = 0;
  /// Whether it writes where it reads.
  bool in_place = false;
  /// How many back ends take turns, each with buffers of its own.
  std::size_t turns = 1;
  /// A rank that is not active only keeps in step.
  bool active = true;
};

/// The best of several ways to move some bytes.
struct Rate {
  /// Read and written, by one rank while the others do the same. 0 until it is measured.
  double bytes_a_us = 0;
  /// Which way it was, so that measuring again need not try the others.
  std::size_t way = 0;
};

/// Measures what the host's hardware can do. Each call is collective over `ranks`, with arguments
/// that are alike on all, and finds the best of a few attempts, each as slow as its slowest rank.
class Probes {
 public:
  Probes(const Cores& cores, Queue& host, Heartbeat& heartbeat)
      : cores_(cores),
        threads_(cores.threads, cores.on_thread_start),
        host_(host),
        heartbeat_(heartbeat) {}

  /// Of private memory in the state that a sample finds: inputs just written, and outputs last
  /// read.
  void memory(Ranks& ranks, const Mix& mix, Rate& best);

  /// The others need every rank of the host in `ranks`, and this to be true.
  bool can_pair() const { return !cores_.shared.empty(); }
  /// Of lines that leave one rank's core for its neighbour's, by loads, stores or both.
  void lines(Ranks& ranks, std::size_t bytes, Rate& best);
  /// The time in which a flag reaches another rank: the neighbour, or one half the host away. 0 if
  /// no host has two ranks.
  double flag_us(Ranks& ranks, bool far);

 private:
  struct Pass {
    std::span<const std::byte> from;
    std::span<std::byte> to;
  };
  /// Tries the ways, or again the best. `prepare` gives the memory for one pass in one of the
  /// `cases`.
  void race(Ranks& ranks, std::size_t bytes, std::size_t cases, Rate& best,
            const std::function<Pass(std::size_t)>& prepare);
  void make_pass(const Pass& pass, std::size_t way);
  double slowest_us(Ranks& ranks, const std::function<void()>& work);

  const Cores& cores_;
  ThreadPool threads_;
  Queue& host_;
  Heartbeat& heartbeat_;
};

}  // namespace moebench
