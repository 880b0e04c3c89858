#pragma once

#include <cstdint>
#include <map>
#include <string>
#include <tuple>
#include <vector>

#include "record/run.hpp"

namespace moebench {

/// What makes links differ by design. Only links that agree in all of it are compared.
struct LinkTraits {
  bool network = false;
  /// Both ranks are bound to the same CPU numbers: on one host they share cores, and between hosts
  /// they are on the same rail.
  bool same_cpus = false;
  bool other_numa = false;
  /// Of the GPUs' own link; 0 if unknown.
  double gpu_link_gbs = 0;
  /// Between nodes of one NVLink domain, and so through no NIC.
  bool nvlink = false;
  /// Between virtual nodes of one host, in a run on several hosts. It is not stored.
  bool one_host = false;

  static LinkTraits from(const Facts& facts);
  void store(Facts& facts) const;
  auto fields() const {
    return std::tuple(network, same_cpus, other_numa, gpu_link_gbs, nvlink, one_host);
  }
};

/// Links that should be equally fast. Size 0 stands for the mean over a log's sizes.
struct LinkKind {
  std::string backend;
  std::uint64_t size_bytes = 0;
  LinkTraits traits;

  bool operator<(const LinkKind& other) const {
    return std::tuple(std::tie(backend, size_bytes), traits.fields()) <
           std::tuple(std::tie(other.backend, other.size_bytes), other.traits.fields());
  }
  /// As "16 MiB on mpi between nodes".
  std::string describe() const;
};

/// A pair of ends under one back end and size. Rates are bus bandwidths in GB/s.
struct Link {
  enum class State { measured, failed, unreached };

  int one = 0;
  int other = 0;
  State state = State::measured;
  bool peer_access = true;
  /// Of its first test, with other pairs at work.
  double rate = no_value;
  /// Of each later test, with nothing else at work.
  std::vector<double> retests;
  /// Of the fastest single sample in any test.
  double peak = no_value;
  /// Its rates were divided by this to be comparable, if it ran other tests than the rest.
  double scale = 1;
  /// The position of each end's NIC in its node; -1 if unknown.
  int one_rail = -1;
  int other_rail = -1;

  bool measured() const { return state == State::measured; }
};

/// The line rates of a kind of link, which only its largest copies are held against.
struct NominalRates {
  double port_gbs = no_value;
  double system_gbs = no_value;
  /// Whether the system was told by the GPU's name alone.
  bool guessed = false;
  bool network = false;
  bool sockets = false;
  bool virtual_port = false;
  /// Of a copy; 0 if the rates allow for its start already.
  double kilobytes = 0;
};

struct LinkGroup {
  /// How alike sound links are. Within a node some are far faster by design, and between nodes
  /// small copies feel each switch on their way.
  enum class Evenness { unknown, rough, close };

  std::vector<Link> links;
  /// What --expect gave for these links, as a rate or from an earlier run; NaN if nothing.
  double stated_gbs = no_value;
  double earlier_gbs = no_value;
  /// Whether the stated rate is the wire's and not the payload's.
  bool line_rate = false;
  /// How much the samples of a test usually differ, as a share of their median.
  double sample_spread = 0;
  /// Whether sound links differ much from run to run, as with small copies or shared cores.
  bool drifts = false;
  bool on_gpu = false;
  Evenness evenness = Evenness::unknown;
  NominalRates nominal;

  /// Of the first tests; NaN for one that did not finish.
  std::vector<double> rates() const { return mapped(links, &Link::rate); }
};

/// The measured links of a run: all that a diagnosis looks at.
struct Fabric {
  struct Corruption {
    int receiver = 0;
    int sender = 0;
    std::string detail;
  };

  std::map<LinkKind, LinkGroup> groups;
  std::vector<Corruption> corruptions;
  /// By end. The ends are ranks, or for imported logs the nodes themselves.
  std::vector<int> node_of;
  std::vector<std::string> node_names;
  /// By node, and empty where nothing is known: its host, and its switches as "spine.leaf1".
  std::vector<std::string> hosts;
  std::vector<std::string> switches;
  /// By end, likewise.
  std::vector<std::string> nics;
  /// By end, for the GPUs of imported matrices, whose nodes were each tested alone.
  std::vector<std::string> end_names;
  bool ends_are_ranks = true;
  /// Whether the run ended before its suspects had been retested.
  bool cut_short = false;
  bool ended_by_signal = false;

  const std::string& host(int node) const { return (hosts.empty() ? node_names : hosts)[node]; }
  std::string nic(int end) const { return nics.empty() ? "" : nics[end]; }
  /// Where nodes were tested together, the links within one do not show that it is sound.
  bool speaks_for_nodes(const LinkKind& kind) const {
    return kind.traits.network || node_names.size() == 1 || !end_names.empty();
  }
  /// "rank 3", or a node's name where the ends are nodes.
  std::string end_name(int end) const;
};

/// Fills a fabric's groups from tests that come in any order.
class LinkCollector {
 public:
  /// `test` has the rate of this one test.
  void add(const LinkKind& kind, Link test, bool retest);
  void finish(Fabric& fabric);

 private:
  using Key = std::tuple<std::string, std::uint64_t, int, int>;
  std::map<LinkKind, std::vector<Link>> firsts_;
  std::map<Key, std::vector<Link>> retests_;
};

/// Of the run's `health` cases, or else of its imported two-node logs, or else of its imported GPU
/// matrices. Without groups if it has none of them.
Fabric fabric_of(const Run& run);
Fabric fabric_of_logs(const Run& run);
Fabric fabric_of_gpu_matrices(const Run& run);

/// A standard deviation as a share of the median, which outliers do not move. 0 without values.
double relative_spread(std::vector<double> values);

}  // namespace moebench
