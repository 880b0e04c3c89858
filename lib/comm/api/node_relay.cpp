#include "comm/api/node_relay.hpp"

#include <algorithm>

#include "base/cast.hpp"

namespace moebench {
namespace {

constexpr int manifest_tag = 1;

std::size_t entry_bytes(const MoeShape& shape) { return 4 * (1 + 2 * shape.topk); }

/// The rank of `node` through which `source`'s tokens enter that node. With equal nodes this is the
/// rank on the source's own rail.
int gateway_of(const MpiRanks& comm, int source, int node) {
  const std::span<const int> members = comm.members(node);
  return members[comm.local_rank(source) % members.size()];
}

std::vector<int> relayed_sources(const MpiRanks& comm, int gateway) {
  const int node = comm.node_of()[gateway];
  std::vector<int> sources;
  for (int source = 0; source < comm.size(); ++source) {
    if (comm.node_of()[source] != node && gateway_of(comm, source, node) == gateway)
      sources.push_back(source);
  }
  return sources;
}

}  // namespace

std::size_t NodeRelay::most_forwarded(const MpiRanks& comm, const MoeRoom& room, int rank) {
  return room.tokens_of[rank] * std::min<std::size_t>(room.shape.topk, comm.nodes() - 1);
}

std::size_t NodeRelay::most_relayed(const MpiRanks& comm, const MoeRoom& room, int rank) {
  std::size_t rows = 0;
  for (const int source : relayed_sources(comm, rank)) rows += room.tokens_of[source];
  return rows;
}

std::size_t NodeRelay::manifest_bytes(const MpiRanks& comm, const MoeRoom& room) {
  return (most_forwarded(comm, room, comm.rank()) + most_relayed(comm, room, comm.rank())) *
         entry_bytes(room.shape);
}

std::size_t NodeRelay::row_bytes(const MpiRanks& comm, const MoeRoom& room) {
  return (most_forwarded(comm, room, comm.rank()) + usual_relayed(comm, room, comm.rank())) *
         widest_row_bytes(room.shape);
}

NodeRelay::NodeRelay(const MpiRanks& comm, const MoeRoom& room)
    : comm_(comm), room_(room), entry_bytes_(entry_bytes(room.shape)) {
  // Each node starts with the one after it, so that no node is everyone's first.
  const int nodes = comm.nodes();
  for (int step = 1; step < nodes; ++step) {
    outgoing_.push_back({.peer = gateway_of(comm, comm.rank(), (comm.node() + step) % nodes)});
  }
  for (const int source : relayed_sources(comm, comm.rank())) incoming_.push_back({.peer = source});
  const Blocks experts(room.shape.experts, comm.size());
  for (std::size_t expert = 0; expert < room.shape.experts; ++expert) {
    owner_of_.push_back(static_cast<int>(experts.owner(expert)));
    message_of_.push_back((comm.node_of()[owner_of_.back()] - comm.node() + nodes) % nodes - 1);
  }
  listed_.resize(outgoing_.size());
  sent_.resize(most_forwarded(comm, room, comm.rank()) * entry_bytes_);
  received_.resize(most_relayed(comm, room, comm.rank()) * entry_bytes_);
  requests_.resize(incoming_.size() + outgoing_.size() + 1);
  statuses_.resize(requests_.size());
}

void NodeRelay::exchange(std::span<const std::int32_t> ids, std::span<const float> weights,
                         Objection objection) {
  if (outgoing_.empty()) return;
  tokens_ = ids.size() / room_.shape.topk;
  // A manifest's length carries its count, which saves a round of messages.
  const auto room_for = [&](const NodeMessage& message) {
    return room_.tokens_of[message.peer] * entry_bytes_;
  };
  MPI_Request* request = requests_.data();
  for (std::byte* at = received_.data(); const NodeMessage& message : incoming_) {
    check_mpi(MPI_Irecv(at, narrow<int>(room_for(message) / 4), MPI_INT32_T, message.peer,
                        manifest_tag, comm_.handle(), request++),
              "MPI_Irecv");
    at += room_for(message);
  }
  // Only a node can count its own rows, and the others must learn of too many as well.
  constexpr unsigned row_bits = 48;
  totals_.assign(comm_.size(), 0);
  totals_[comm_.rank()] = static_cast<std::uint64_t>(objection) << row_bits;
  for (const std::int32_t id : ids) {
    if (id >= 0) ++totals_[owner_of_[id]];
  }
  check_mpi(MPI_Iallreduce(MPI_IN_PLACE, totals_.data(), comm_.size(), MPI_UINT64_T, MPI_SUM,
                           comm_.handle(), request++),
            "MPI_Iallreduce");
  list_tokens(ids);
  write_manifests(ids, weights);
  for (const NodeMessage& message : outgoing_) {
    check_mpi(
        MPI_Isend(message.tokens.data(), narrow<int>(message.tokens.size() * entry_bytes_ / 4),
                  MPI_INT32_T, message.peer, manifest_tag, comm_.handle(), request++),
        "MPI_Isend");
  }
  check_mpi(MPI_Waitall(narrow<int>(requests_.size()), requests_.data(), statuses_.data()),
            "MPI_Waitall");
  for (int rank = 0; rank < comm_.size(); ++rank) {
    uphold(static_cast<Objection>(totals_[rank] >> row_bits), rank);
    if (totals_[rank] > room_.rows_of[rank]) uphold(Objection::too_many_rows, rank);
  }
  relayed_rows_ = 0;
  const MPI_Status* status = statuses_.data();
  for (const std::byte* at = received_.data(); NodeMessage& message : incoming_) {
    int words = 0;
    MPI_Get_count(status++, MPI_INT32_T, &words);
    message.first_row = relayed_rows_;
    view(message, at, narrow<std::size_t>(words) * 4 / entry_bytes_);
    relayed_rows_ += message.tokens.size();
    at += room_for(message);
  }
}

void NodeRelay::add_to(MoeTrace& trace, const std::byte* forwarded) const {
  if (outgoing_.empty()) return;
  const std::size_t topk = room_.shape.topk;
  trace.returned = forwarded;
  trace.summed = true;
  trace.places.assign(tokens_ * topk, -1);
  for (const NodeMessage& message : outgoing_) {
    trace.network_rows += message.tokens.size();
    for (std::size_t i = 0; i < message.ids.size(); ++i) {
      if (message.ids[i] < 0) continue;
      trace.places[message.tokens[i / topk] * topk + i % topk] =
          static_cast<std::int32_t>(message.first_row + i / topk);
    }
  }
}

void NodeRelay::list_tokens(std::span<const std::int32_t> ids) {
  const std::size_t topk = room_.shape.topk;
  for (auto& tokens : listed_) tokens.clear();
  token_starts_.assign(tokens_ + 1, 0);
  for (std::size_t token = 0; token < tokens_; ++token) {
    token_starts_[token + 1] = token_starts_[token];
    for (const std::int32_t id : ids.subspan(token * topk, topk)) {
      if (id < 0 || message_of_[id] < 0) continue;
      auto& tokens = listed_[message_of_[id]];
      if (!tokens.empty() && std::cmp_equal(tokens.back(), token)) continue;
      tokens.push_back(static_cast<std::int32_t>(token));
      ++token_starts_[token + 1];
    }
  }
}

void NodeRelay::write_manifests(std::span<const std::int32_t> ids, std::span<const float> weights) {
  const std::size_t topk = room_.shape.topk;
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
        *next_id++ = id >= 0 && std::cmp_equal(message_of_[id], index) ? id : -1;
      }
      next_weight = std::copy_n(&weights[token * topk], topk, next_weight);
    }
  }
}

void NodeRelay::view(NodeMessage& message, const std::byte* manifest, std::size_t count) const {
  const std::size_t selections = count * room_.shape.topk;
  const auto* words = reinterpret_cast<const std::int32_t*>(manifest);
  message.tokens = {words, count};
  message.ids = {words + count, selections};
  message.weights = {reinterpret_cast<const float*>(words + count + selections), selections};
}

}  // namespace moebench
