#include "transport/shm_moe.hpp"

#include <algorithm>
#include <array>

#include "kernels/cpu/fp8.hpp"
#include "kernels/cpu/reduce.hpp"
#include "transport/node_layout.hpp"
#include "transport/node_relay.hpp"

namespace moebench {
namespace {

constexpr int dispatch_tag = 2;
constexpr int combine_tag = 3;

/// The parts of a rank's segment of the window.
struct Segment {
  std::size_t counts, origins, rows, outputs, bytes;

  Segment(const MoeShape& shape, std::size_t received_rows, std::size_t count_bytes) {
    Carver carver;
    counts = carver.take(count_bytes);
    origins = carver.take(received_rows * sizeof(RowOrigin));
    rows = carver.take(received_rows * shape.dispatch_row_bytes());
    outputs =
        shape.dtype == Dtype::fp8 ? carver.take(received_rows * shape.value_row_bytes()) : rows;
    bytes = carver.size();
  }
};

/// The node's table of counts lies in its first rank's segment.
Segment segment_of(const MpiRanks& comm, const MoeShape& shape, int local_rank,
                   std::size_t received_rows) {
  return {shape, received_rows, local_rank == 0 ? NodeLayout::table_bytes(comm, shape) : 0};
}

class ShmMoe final : public MoeExchange {
 public:
  ShmMoe(MpiRanks& comm, const MoeProblem& problem, const HostTraits& host)
      : comm_(comm),
        problem_(problem),
        shape_(problem.shape),
        row_bytes_(shape_.dispatch_row_bytes()),
        value_bytes_(shape_.value_row_bytes()),
        stores_(host.stores_for(problem.selections() * row_bytes_)),
        window_(comm,
                segment_of(comm, shape_, comm.local_rank(comm.rank()), problem.received_rows).bytes,
                0, host.wait),
        capacities_(window_.node().all_gather(problem.received_rows)),
        layout_(comm, shape_, window_.segments()[0], capacities_),
        relay_(comm, problem),
        sends_(comm.handle()),
        arrivals_(std::max(relay_.incoming().size(), std::size_t{1}), Messages(comm.handle())),
        ids_(problem.selections()),
        weights_(ids_.size()),
        expert_counts_(Blocks(shape_.experts, comm.size()).size(comm.rank())),
        tokens_(allocate_host(problem.tokens * value_bytes_)),
        sums_(allocate_host(problem.tokens * value_bytes_)),
        forwarded_(allocate_host(problem.forwarded_rows * widest_row_bytes(shape_))),
        relayed_(allocate_host(problem.relayed_rows * widest_row_bytes(shape_))),
        cast_rows_{allocate_host(row_bytes_), allocate_host(row_bytes_)},
        places_(1 + relay_.incoming().size()) {
    for (int peer = 0; peer < window_.node().size(); ++peer) {
      const Segment segment = segment_of(comm, shape_, peer, capacities_[peer]);
      std::byte* base = window_.segments()[peer];
      holders_.push_back({base + segment.rows, base + segment.outputs,
                          reinterpret_cast<RowOrigin*>(base + segment.origins)});
    }
    const Holder& mine = holders_[window_.node().rank()];
    buffers_ = {tokens_.get(), ids_.data(),           weights_.data(), mine.rows,
                mine.origins,  expert_counts_.data(), mine.outputs,    sums_.get()};
  }

  const MoeBuffers& buffers() const override { return buffers_; }

  void dispatch(Timer& timer) override {
    relay_.exchange(ids_, weights_);
    const std::span<const Parcel> incoming = relay_.incoming();
    layout_.count(comm_.rank(), ids_);
    for (const Parcel& parcel : incoming) layout_.count(parcel.peer, parcel.ids);
    // This also tells each rank that its peers have finished reading its outputs.
    window_.mailboxes().barrier();
    layout_.add_up(expert_counts_);
    layout_.place(comm_.rank(), ids_, places_[0]);
    for (std::size_t i = 0; i < incoming.size(); ++i) {
      layout_.place(incoming[i].peer, incoming[i].ids, places_[1 + i]);
    }
    write_origins(comm_.rank(), {}, places_[0]);
    for (std::size_t i = 0; i < incoming.size(); ++i) {
      write_origins(incoming[i].peer, incoming[i].tokens, places_[1 + i]);
    }
    timer.phase(comm_phase, [&] { move_rows(); });
  }

  void combine(Timer& timer) override {
    window_.mailboxes().barrier();
    timer.phase(comm_phase, [&] {
      for (const Parcel& parcel : relay_.outgoing()) {
        arrivals_[0].receive(forwarded_.get() + parcel.first_row * value_bytes_,
                             parcel.tokens.size() * value_bytes_, parcel.peer, combine_tag);
      }
      for (std::size_t i = 0; i < relay_.incoming().size(); ++i) {
        const Parcel& parcel = relay_.incoming()[i];
        std::byte* partial_sums = relayed_.get() + parcel.first_row * value_bytes_;
        sum_tokens(partial_sums, places_[1 + i], parcel.weights, false);
        sends_.send(partial_sums, parcel.tokens.size() * value_bytes_, parcel.peer, combine_tag);
      }
      // Some networks send only while MPI is called, so the local sum must not come first.
      arrivals_[0].wait_all();
      sends_.wait_all();
      sum_tokens(sums_.get(), places_[0], weights_, true);
    });
  }

  RouteRows route_rows() const override {
    RouteRows rows;
    for (const auto& places : places_) {
      for (const RowPlace& place : places) {
        if (place.holder >= 0)
          ++(place.holder == comm_.local_rank(comm_.rank()) ? rows.local : rows.node);
      }
    }
    for (const Parcel& parcel : relay_.outgoing()) rows.network += parcel.tokens.size();
    return rows;
  }

  ReturnedRows returned_rows() const override {
    if (relay_.outgoing().empty()) return {};
    returned_places_ = relay_.selection_rows();
    return {forwarded_.get(), returned_places_, true};
  }

 private:
  /// The buffers of a rank of this node.
  struct Holder {
    std::byte* rows;
    std::byte* outputs;
    RowOrigin* origins;
  };

  /// `tokens` gives the tokens' numbers at `source`; none means 0, 1, 2 and so on.
  void write_origins(int source, std::span<const std::int32_t> tokens,
                     std::span<const RowPlace> places) {
    const std::size_t topk = shape_.topk;
    for (std::size_t i = 0; i < places.size() / topk; ++i) {
      const std::size_t first = (tokens.empty() ? i : tokens[i]) * topk;
      for (std::size_t slot = 0; slot < topk; ++slot) {
        const RowPlace place = places[i * topk + slot];
        if (place.holder < 0) continue;
        holders_[place.holder].origins[place.row] = {source,
                                                     static_cast<std::int32_t>(first + slot)};
      }
    }
  }

  void move_rows() {
    const std::span<const Parcel> incoming = relay_.incoming();
    for (std::size_t i = 0; i < incoming.size(); ++i) {
      arrivals_[i].receive(relayed_.get() + incoming[i].first_row * row_bytes_,
                           incoming[i].tokens.size() * row_bytes_, incoming[i].peer, dispatch_tag);
    }
    if (!relay_.outgoing().empty()) forward_tokens();
    for (std::size_t token = 0; token < problem_.tokens; ++token) {
      aim_at(places_[0], token);
      send_token(token);
    }
    for (std::size_t i = 0; i < incoming.size(); ++i) {
      arrivals_[i].wait_all();
      const std::size_t count = incoming[i].tokens.size();
      const std::byte* row = relayed_.get() + incoming[i].first_row * row_bytes_;
      for (std::size_t token = 0; token < count; ++token, row += row_bytes_) {
        aim_at(places_[1 + i], token);
        cpu::copy_to_all(targets_, row, row_bytes_, stores_,
                         token + 1 < count ? row + row_bytes_ : nullptr);
      }
    }
    sends_.wait_all();
    cpu::finish_streaming();
    window_.mailboxes().barrier();
  }

  void forward_tokens() {
    for (std::size_t token = 0; token < problem_.tokens; ++token) {
      targets_.clear();
      for (const std::int32_t row : relay_.rows_of(token)) {
        targets_.push_back(forwarded_.get() + row * row_bytes_);
      }
      send_token(token);
    }
    cpu::finish_streaming();
    for (const Parcel& parcel : relay_.outgoing()) {
      sends_.send(forwarded_.get() + parcel.first_row * row_bytes_,
                  parcel.tokens.size() * row_bytes_, parcel.peer, dispatch_tag);
    }
  }

  void aim_at(std::span<const RowPlace> places, std::size_t token) {
    targets_.clear();
    for (const RowPlace& place : places.subspan(token * shape_.topk, shape_.topk)) {
      if (place.holder >= 0)
        targets_.push_back(holders_[place.holder].rows + place.row * row_bytes_);
    }
  }

  /// Writes one of this rank's tokens to `targets_`. Called for each token in turn, since the next
  /// is fetched, or cast, meanwhile.
  void send_token(std::size_t token) {
    const std::byte* row = tokens_.get() + token * value_bytes_;
    const std::byte* next = token + 1 < problem_.tokens ? row + value_bytes_ : nullptr;
    if (shape_.dtype != Dtype::fp8)
      return cpu::copy_to_all(targets_, row, row_bytes_, stores_, next);
    std::byte* cast = cast_rows_[token % 2].get();
    const bool overlapped = stores_ == cpu::Stores::streaming;
    if (token == 0 || !overlapped) cpu::cast_to_fp8(cast, row, shape_.hidden);
    if (next == nullptr || !overlapped)
      return cpu::copy_to_all(targets_, cast, row_bytes_, stores_);
    cpu::stream_while_casting(targets_, {cast, row_bytes_}, cast_rows_[1 - token % 2].get(), next,
                              shape_.hidden);
  }

  /// The rows and weights that make one token's sum.
  struct Terms {
    std::vector<const std::byte*> rows;
    std::vector<float> weights;
  };

  /// `own` says that the tokens are this rank's, and so have partial sums from other nodes.
  void sum_tokens(std::byte* sums, std::span<const RowPlace> places, std::span<const float> weights,
                  bool own) {
    const std::size_t count = places.size() / shape_.topk;
    const auto collect = [&](Terms& terms, std::size_t token) {
      terms.rows.clear();
      terms.weights.clear();
      if (token == count) return;
      for (std::size_t i = token * shape_.topk; i < (token + 1) * shape_.topk; ++i) {
        if (places[i].holder < 0) continue;
        terms.rows.push_back(holders_[places[i].holder].outputs + places[i].row * value_bytes_);
        terms.weights.push_back(weights[i]);
      }
      for (const std::int32_t row : own ? relay_.rows_of(token) : std::span<const std::int32_t>()) {
        terms.rows.push_back(forwarded_.get() + row * value_bytes_);
        terms.weights.push_back(1);
      }
    };
    collect(next_, 0);
    for (std::size_t token = 0; token < count; ++token) {
      std::swap(terms_, next_);
      collect(next_, token + 1);
      cpu::weighted_sum(sums + token * value_bytes_, terms_.rows, terms_.weights.data(),
                        shape_.hidden, shape_.value_dtype(), stores_, next_.rows);
    }
    cpu::finish_streaming();
  }

  MpiRanks& comm_;
  MoeProblem problem_;
  MoeShape shape_;
  std::size_t row_bytes_;
  std::size_t value_bytes_;
  cpu::Stores stores_;
  SharedWindow window_;
  std::vector<std::size_t> capacities_;
  NodeLayout layout_;
  NodeRelay relay_;
  Messages sends_;
  /// One for each incoming parcel, so that the first is spread while the others arrive.
  std::vector<Messages> arrivals_;

  std::vector<std::int32_t> ids_;
  std::vector<float> weights_;
  std::vector<std::int32_t> expert_counts_;
  Buffer tokens_;
  Buffer sums_;
  Buffer forwarded_;
  Buffer relayed_;
  /// For even and odd tokens.
  std::array<Buffer, 2> cast_rows_;
  std::vector<Holder> holders_;
  MoeBuffers buffers_{};

  /// For this rank's selections, then for those of each incoming parcel.
  std::vector<std::vector<RowPlace>> places_;
  mutable std::vector<std::int32_t> returned_places_;
  std::vector<std::byte*> targets_;
  Terms terms_;
  Terms next_;
};

}  // namespace

std::unique_ptr<MoeExchange> make_shm_moe(MpiRanks& comm, const MoeProblem& problem,
                                          const HostTraits& host) {
  return std::make_unique<ShmMoe>(comm, problem, host);
}

MemoryNeed shm_moe_need(const MpiRanks& comm, const MoeProblem& problem) {
  const MoeShape& shape = problem.shape;
  const Segment segment =
      segment_of(comm, shape, comm.local_rank(comm.rank()), problem.received_rows);
  const std::size_t rows =
      2 * problem.tokens * shape.value_row_bytes() +
      (problem.forwarded_rows + problem.relayed_rows) * widest_row_bytes(shape);
  const std::size_t indices = problem.selections() * 8 + (problem.tokens + problem.relayed_rows) *
                                                             shape.topk * sizeof(RowPlace);
  return SharedWindow::need(segment.bytes, 0, comm.members(comm.node()).size()) +
         MemoryNeed{static_cast<double>(rows + indices + NodeRelay::bytes_for(comm, problem))};
}

}  // namespace moebench
