#include "base/mpi/mpi_ranks.hpp"

#include <algorithm>
#include <chrono>
#include <map>
#include <thread>

#include "base/cast.hpp"
#include "base/mpi/hosts.hpp"

namespace moebench {
namespace {

int rank_in(MPI_Comm comm) {
  int rank = 0;
  MPI_Comm_rank(comm, &rank);
  return rank;
}

void reduce_all(std::span<double> values, MPI_Op op, MPI_Comm comm) {
  check_mpi(
      MPI_Allreduce(MPI_IN_PLACE, values.data(), narrow<int>(values.size()), MPI_DOUBLE, op, comm),
      "MPI_Allreduce");
}

MPI_Comm copy_of(MPI_Comm comm) {
  MPI_Comm copy = MPI_COMM_NULL;
  check_mpi(MPI_Comm_dup(comm, &copy), "MPI_Comm_dup");
  MPI_Comm_set_errhandler(copy, MPI_ERRORS_RETURN);
  return copy;
}

/// The ranks with the same `identity` as this one, ascending.
std::vector<int> ranks_alike(const std::string& identity, MPI_Comm comm) {
  int size = 0;
  MPI_Comm_size(comm, &size);
  const std::uint64_t mine = std::hash<std::string>()(identity);
  std::vector<std::uint64_t> all(size);
  check_mpi(MPI_Allgather(&mine, 1, MPI_UINT64_T, all.data(), 1, MPI_UINT64_T, comm),
            "MPI_Allgather");
  std::vector<int> alike;
  for (int rank = 0; rank < size; ++rank) {
    if (all[rank] == mine) alike.push_back(rank);
  }
  return alike;
}

}  // namespace

std::unique_ptr<MpiRanks> MpiRanks::duplicate(MPI_Comm comm, int ranks_per_node) {
  MPI_Comm copy = copy_of(comm);
  const std::vector<int> host = ranks_alike(host_identity(), copy);
  const auto position = std::ranges::find(host, rank_in(copy)) - host.begin();
  const auto first = ranks_per_node > 0 ? position - position % ranks_per_node : 0;
  return std::unique_ptr<MpiRanks>(new MpiRanks(copy, host[first]));
}

MpiRanks::MpiRanks(MPI_Comm handle, int node_label) : handle_(handle), rank_(rank_in(handle)) {
  int size = 0;
  MPI_Comm_size(handle, &size);
  node_of_.resize(size);
  struct Identity {
    int world_rank;
    int node_label;
  };
  const auto identities = all_gather(Identity{rank_in(MPI_COMM_WORLD), node_label});
  std::map<int, int> numbers;
  for (int rank = 0; rank < size; ++rank) {
    const auto [entry, added] = numbers.emplace(identities[rank].node_label, nodes());
    if (added) members_.emplace_back();
    node_of_[rank] = entry->second;
    local_ranks_.push_back(static_cast<int>(members_[entry->second].size()));
    members_[entry->second].push_back(rank);
    world_ranks_.push_back(identities[rank].world_rank);
  }
}

MpiRanks::~MpiRanks() {
  if (may_free_collectively()) MPI_Comm_free(&handle_);
}

void MpiRanks::barrier() { check_mpi(MPI_Barrier(handle_), "MPI_Barrier"); }

void MpiRanks::rest() {
  using namespace std::chrono_literals;
  MPI_Request request = MPI_REQUEST_NULL;
  check_mpi(MPI_Ibarrier(handle_, &request), "MPI_Ibarrier");
  for (auto nap = 20us;; nap = std::min<decltype(nap)>(2 * nap, 5ms)) {
    int done = 0;
    // A barrier has several rounds, and each test may advance only one.
    for (int i = 0; i < 4; ++i) check_mpi(MPI_Test(&request, &done, MPI_STATUS_IGNORE), "MPI_Test");
    if (done != 0) return;
    std::this_thread::sleep_for(nap);
  }
}

void MpiRanks::max(std::span<double> values) { reduce_all(values, MPI_MAX, handle_); }

void MpiRanks::sum(std::span<double> values) { reduce_all(values, MPI_SUM, handle_); }

std::unique_ptr<MpiRanks> MpiRanks::split(int colour, int key) const {
  MPI_Comm part = MPI_COMM_NULL;
  check_mpi(MPI_Comm_split(handle_, colour < 0 ? MPI_UNDEFINED : colour, key, &part),
            "MPI_Comm_split");
  if (colour < 0) return nullptr;
  return std::unique_ptr<MpiRanks>(new MpiRanks(part, node()));
}

std::unique_ptr<MpiRanks> MpiRanks::on_this_machine() const {
  return split(ranks_alike(machine_identity(), handle_).front());
}

std::unique_ptr<MpiRanks> MpiRanks::subset(MPI_Comm part) const {
  return std::unique_ptr<MpiRanks>(new MpiRanks(copy_of(part), node()));
}

std::unique_ptr<MpiRanks> MpiRanks::regroup(int node_label) const {
  return std::unique_ptr<MpiRanks>(new MpiRanks(copy_of(handle_), node_label));
}

std::string MpiRanks::first_text(const std::string& mine) const {
  const std::vector<char> has = all_gather(static_cast<char>(!mine.empty()));
  const auto first = std::find(has.begin(), has.end(), 1);
  return first == has.end() ? "" : broadcast(mine, static_cast<int>(first - has.begin()));
}

std::string MpiRanks::broadcast(std::string text, int root) const {
  int length = narrow<int>(text.size());
  check_mpi(MPI_Bcast(&length, 1, MPI_INT, root, handle_), "MPI_Bcast");
  text.resize(length);
  check_mpi(MPI_Bcast(text.data(), length, MPI_CHAR, root, handle_), "MPI_Bcast");
  return text;
}

std::vector<std::size_t> MpiRanks::all_to_all(std::span<const std::size_t> values) const {
  std::vector<std::size_t> received(values.size());
  check_mpi(MPI_Alltoall(values.data(), sizeof(std::size_t), MPI_BYTE, received.data(),
                         sizeof(std::size_t), MPI_BYTE, handle_),
            "MPI_Alltoall");
  return received;
}

}  // namespace moebench
