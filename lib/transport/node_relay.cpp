#include "transport/node_relay.hpp"

#include <algorithm>

#include "base/cast.hpp"

namespace moebench {
namespace {

constexpr int manifest_tag = 1;

std::size_t entry_bytes(const MoeShape& shape) { return 4 * (1 + 2 * shape.topk); }

std::vector<int> relayed_sources(const MpiRanks& comm) {
  std::vector<int> sources;
  for (int source = 0; source < comm.size(); ++source) {
    if (comm.node_of()[source] != comm.node() &&
        gateway_of(comm, source, comm.node()) == comm.rank()) {
      sources.push_back(source);
    }
  }
  return sources;
}

}  // namespace

std::size_t NodeRelay::bytes_for(const MpiRanks& comm, const MoeProblem& problem) {
  return (problem.forwarded_rows + relayed_sources(comm).size() * problem.most_tokens) *
         entry_bytes(problem.shape);
}

NodeRelay::NodeRelay(const MpiRanks& comm, const MoeProblem& problem)
    : comm_(comm), problem_(problem), entry_bytes_(entry_bytes(problem.shape)) {
  // Each node starts with the one after it, so that no node is everyone's first.
  const int nodes = comm.nodes();
  for (int step = 1; step < nodes; ++step) {
    outgoing_.push_back({.peer = gateway_of(comm, comm.rank(), (comm.node() + step) % nodes)});
  }
  for (const int source : relayed_sources(comm)) incoming_.push_back({.peer = source});
  const Blocks experts(problem.shape.experts, comm.size());
  for (std::size_t expert = 0; expert < problem.shape.experts; ++expert) {
    parcel_of_.push_back((comm.node_of()[experts.owner(expert)] - comm.node() + nodes) % nodes - 1);
  }
  listed_.resize(outgoing_.size());
  sent_.resize(problem.forwarded_rows * entry_bytes_);
  received_.resize(incoming_.size() * problem.most_tokens * entry_bytes_);
  requests_.resize(incoming_.size() + outgoing_.size());
  statuses_.resize(requests_.size());
}

void NodeRelay::exchange(std::span<const std::int32_t> ids, std::span<const float> weights) {
  if (outgoing_.empty()) return;
  // A manifest's length carries its count, which saves a round of messages.
  const std::size_t room = problem_.most_tokens * entry_bytes_;
  MPI_Request* request = requests_.data();
  for (std::size_t i = 0; i < incoming_.size(); ++i) {
    check_mpi(MPI_Irecv(received_.data() + i * room, narrow<int>(room / 4), MPI_INT32_T,
                        incoming_[i].peer, manifest_tag, comm_.handle(), request++),
              "MPI_Irecv");
  }
  list_tokens(ids);
  write_manifests(ids, weights);
  for (const Parcel& parcel : outgoing_) {
    check_mpi(MPI_Isend(parcel.tokens.data(), narrow<int>(parcel.tokens.size() * entry_bytes_ / 4),
                        MPI_INT32_T, parcel.peer, manifest_tag, comm_.handle(), request++),
              "MPI_Isend");
  }
  check_mpi(MPI_Waitall(narrow<int>(requests_.size()), requests_.data(), statuses_.data()),
            "MPI_Waitall");
  std::size_t rows = 0;
  for (std::size_t i = 0; i < incoming_.size(); ++i) {
    int words = 0;
    MPI_Get_count(&statuses_[i], MPI_INT32_T, &words);
    incoming_[i].first_row = rows;
    view(incoming_[i], received_.data() + i * room, narrow<std::size_t>(words) * 4 / entry_bytes_);
    rows += incoming_[i].tokens.size();
  }
  require_room(rows, problem_.relayed_rows);
}

std::vector<std::int32_t> NodeRelay::selection_rows() const {
  const std::size_t topk = problem_.shape.topk;
  std::vector<std::int32_t> rows(problem_.selections(), -1);
  for (const Parcel& parcel : outgoing_) {
    for (std::size_t i = 0; i < parcel.ids.size(); ++i) {
      if (parcel.ids[i] < 0) continue;
      rows[parcel.tokens[i / topk] * topk + i % topk] =
          static_cast<std::int32_t>(parcel.first_row + i / topk);
    }
  }
  return rows;
}

void NodeRelay::list_tokens(std::span<const std::int32_t> ids) {
  const std::size_t topk = problem_.shape.topk;
  for (auto& tokens : listed_) tokens.clear();
  token_starts_.assign(problem_.tokens + 1, 0);
  for (std::size_t token = 0; token < problem_.tokens; ++token) {
    token_starts_[token + 1] = token_starts_[token];
    for (const std::int32_t id : ids.subspan(token * topk, topk)) {
      if (id < 0 || parcel_of_[id] < 0) continue;
      auto& tokens = listed_[parcel_of_[id]];
      if (!tokens.empty() && std::cmp_equal(tokens.back(), token)) continue;
      tokens.push_back(static_cast<std::int32_t>(token));
      ++token_starts_[token + 1];
    }
  }
  require_room(token_starts_.back(), problem_.forwarded_rows);
}

void NodeRelay::write_manifests(std::span<const std::int32_t> ids, std::span<const float> weights) {
  const std::size_t topk = problem_.shape.topk;
  std::vector<std::size_t> cursors = token_starts_;
  token_rows_.resize(token_starts_.back());
  std::size_t row = 0;
  for (std::size_t index = 0; index < outgoing_.size(); ++index) {
    const std::vector<std::int32_t>& tokens = listed_[index];
    std::byte* manifest = sent_.data() + row * entry_bytes_;
    outgoing_[index].first_row = row;
    view(outgoing_[index], manifest, tokens.size());
    auto* next_id =
        std::copy(tokens.begin(), tokens.end(), reinterpret_cast<std::int32_t*>(manifest));
    auto* next_weight = reinterpret_cast<float*>(next_id + tokens.size() * topk);
    for (const std::int32_t token : tokens) {
      token_rows_[cursors[token]++] = static_cast<std::int32_t>(row++);
      for (const std::int32_t id : ids.subspan(token * topk, topk)) {
        *next_id++ = id >= 0 && std::cmp_equal(parcel_of_[id], index) ? id : -1;
      }
      next_weight = std::copy_n(&weights[token * topk], topk, next_weight);
    }
  }
}

void NodeRelay::view(Parcel& parcel, const std::byte* manifest, std::size_t count) const {
  const std::size_t selections = count * problem_.shape.topk;
  const auto* words = reinterpret_cast<const std::int32_t*>(manifest);
  parcel.tokens = {words, count};
  parcel.ids = {words + count, selections};
  parcel.weights = {reinterpret_cast<const float*>(words + count + selections), selections};
}

}  // namespace moebench
