#pragma once

#include <memory>
#include <span>
#include <string>
#include <vector>

#include "base/mpi/handles.hpp"
#include "base/ranks.hpp"

namespace moebench {

/// An MPI communicator that knows its ranks' nodes. A node is a host, unless the ranks were cut or
/// regrouped. Calls that exchange data or make a communicator are collective.
class MpiRanks final : public Ranks {
 public:
  /// A duplicate of `comm`. Where `ranks_per_node` is positive, each host is cut into nodes of that
  /// many ranks, and the rest.
  static std::unique_ptr<MpiRanks> duplicate(MPI_Comm comm, int ranks_per_node = 0);
  static std::unique_ptr<MpiRanks> world(int ranks_per_node = 0) {
    return duplicate(MPI_COMM_WORLD, ranks_per_node);
  }
  /// The communicator behind a team that was made from one.
  static MpiRanks& of(Ranks& team) { return dynamic_cast<MpiRanks&>(team); }

  ~MpiRanks() override;
  MpiRanks(const MpiRanks&) = delete;
  MpiRanks& operator=(const MpiRanks&) = delete;

  MPI_Comm handle() const { return handle_; }
  int rank() const override { return rank_; }
  int size() const override { return static_cast<int>(node_of_.size()); }

  /// Each rank's node, numbered in the order of their first ranks.
  std::span<const int> node_of() const { return node_of_; }
  int node() const { return node_of_[rank_]; }
  int nodes() const { return static_cast<int>(members_.size()); }
  /// A node's ranks, ascending.
  std::span<const int> members(int node) const { return members_[node]; }
  /// The ranks of this rank's node.
  std::span<const int> neighbours() const { return members_[node()]; }
  bool is_neighbour(int rank) const { return node_of_[rank] == node(); }
  /// A rank's position among the ranks of its node.
  int local_rank(int rank) const { return local_ranks_[rank]; }
  /// Each rank's number in the whole run, for messages.
  std::span<const int> world_ranks() const { return world_ranks_; }

  void barrier() override;
  void rest() override;
  void max(std::span<double> values) override;
  void sum(std::span<double> values);
  std::unique_ptr<Ranks> team(int colour) override { return split(colour); }
  /// As team(), with the ranks ordered by `key` first.
  std::unique_ptr<MpiRanks> split(int colour, int key = 0) const;
  /// The ranks that draw on the same cores as this one: its host's, and those of other containers.
  std::unique_ptr<MpiRanks> on_this_machine() const;
  /// A duplicate of `part`, whose ranks are some of these and keep their nodes.
  std::unique_ptr<MpiRanks> subset(MPI_Comm part) const;
  /// A duplicate in which ranks with the same label are a node.
  std::unique_ptr<MpiRanks> regroup(int node_label) const;
  std::string broadcast(std::string text, int root) const;
  /// The first rank's text that is not empty, if there is one.
  std::string first_text(const std::string& mine) const;

  /// Every rank's value.
  template <class T>
  std::vector<T> all_gather(const T& mine) const {
    std::vector<T> all(node_of_.size());
    check_mpi(
        MPI_Allgather(&mine, sizeof mine, MPI_BYTE, all.data(), sizeof mine, MPI_BYTE, handle_),
        "MPI_Allgather");
    return all;
  }

  /// Sends `lists[r]` to rank r, and returns the list from each rank. For set-up, not for timing.
  template <class T>
  std::vector<std::vector<T>> exchange(const std::vector<std::vector<T>>& lists) const {
    std::vector<std::size_t> lengths;
    lengths.reserve(lists.size());
    for (const auto& list : lists) lengths.push_back(list.size());
    lengths = all_to_all(lengths);
    std::vector<std::vector<T>> received(lists.size());
    Messages messages(handle_);
    for (int peer = 0; peer < size(); ++peer) {
      received[peer].resize(lengths[peer]);
      messages.receive(received[peer].data(), lengths[peer] * sizeof(T), peer);
      messages.send(lists[peer].data(), lists[peer].size() * sizeof(T), peer);
    }
    messages.wait_all();
    return received;
  }

  /// Sends `values[r]` to rank r, and returns the value from each rank.
  std::vector<std::size_t> all_to_all(std::span<const std::size_t> values) const;

 private:
  /// Ranks with equal `node_label` share a node.
  MpiRanks(MPI_Comm handle, int node_label);

  MPI_Comm handle_;
  int rank_ = 0;
  std::vector<int> node_of_;
  std::vector<int> local_ranks_;
  std::vector<int> world_ranks_;
  std::vector<std::vector<int>> members_;
};

}  // namespace moebench
