#include <algorithm>
#include <array>
#include <numeric>

#include "comm/api/node_relay.hpp"
#include "comm/shm/node.hpp"
#include "comm/shm/node_layout.hpp"
#include "kernels/cpu/fp8.hpp"
#include "kernels/cpu/reduce.hpp"

namespace moebench {
namespace {

constexpr int dispatch_tag = 2;
constexpr int combine_tag = 3;

/// Where the parts of a rank's segment of the window start. The node's table of counts comes first
/// in its first rank's.
struct Segment {
  std::size_t origins, rows, outputs, end;

  Segment(const MpiRanks& comm, const MoeRoom& room, int rank) {
    const std::size_t capacity = room.rows_of[rank];
    origins = comm.local_rank(rank) == 0 ? NodeLayout::table_bytes(comm, room.shape) : 0;
    rows = round_up(origins + capacity * sizeof(RowOrigin), cache_line_bytes);
    end = round_up(rows + capacity * room.shape.dispatch_row_bytes(), cache_line_bytes);
    outputs = room.output_bytes(1) > 0 ? end : rows;
    end += room.output_bytes(capacity);
  }
};

class ShmMoe final : public MoeSlot {
 public:
  ShmMoe(const ShmNode& node, const MoeRoom& room, comm::Device& host)
      : node_(node),
        comm_(node.all),
        room_(room),
        shape_(room.shape),
        row_bytes_(shape_.dispatch_row_bytes()),
        value_bytes_(shape_.value_row_bytes()),
        window_(*node.ranks, Segment(comm_, room, comm_.rank()).end, 0, node.wait),
        layout_(comm_, room, window_.segments()[0]),
        relay_(comm_, room),
        sends_(comm_.handle()),
        arrivals_(std::max(relay_.incoming().size(), std::size_t{1}), Messages(comm_.handle())),
        expert_counts_(room.experts),
        forwarded_(host.allocate(NodeRelay::most_forwarded(comm_, room, comm_.rank()) *
                                 widest_row_bytes(shape_))),
        relayed_(host),
        cast_rows_{host.allocate(row_bytes_), host.allocate(row_bytes_)},
        places_(1 + relay_.incoming().size()) {
    relayed_.reserve(NodeRelay::usual_relayed(comm_, room, comm_.rank()) *
                     widest_row_bytes(shape_));
    for (const int rank : comm_.neighbours()) {
      const Segment segment(comm_, room, rank);
      std::byte* base = window_.segments()[comm_.local_rank(rank)];
      holders_.push_back({base + segment.rows, base + segment.outputs,
                          reinterpret_cast<RowOrigin*>(base + segment.origins)});
    }
  }

  Dispatched buffers() const override {
    const Holder& mine = holders_[node_.ranks->rank()];
    return {.rows = mine.rows,
            .origins = mine.origins,
            .expert_counts = expert_counts_.data(),
            .outputs = mine.outputs};
  }

  void start_dispatch(const MoeTokens& tokens, Stream stream, bool /*split*/) override {
    lay_out(tokens);
    room_.moving(stream);
    const std::span<const NodeMessage> incoming = relay_.incoming();
    for (std::size_t i = 0; i < incoming.size(); ++i) {
      arrivals_[i].receive(relayed_.get() + incoming[i].first_row * row_bytes_,
                           incoming[i].tokens.size() * row_bytes_, incoming[i].peer, dispatch_tag);
    }
    if (relays()) forward_tokens();
    for (std::size_t token = 0; token < tokens_.count; ++token) {
      aim_at(places_[0], token);
      send_token(token);
    }
    if (!relays()) signal();
  }

  void finish_dispatch(Stream stream) override {
    if (relays()) {
      spread_relayed();
      signal();
    }
    window_.mailboxes().await_all();
    room_.moved(stream);
  }

  void start_combine(const std::byte* outputs, std::byte* sums, Stream stream,
                     bool /*split*/) override {
    sums_ = sums;
    if (std::byte* visible = buffers().outputs; outputs != visible) {
      const std::size_t rows = std::reduce(expert_counts_.begin(), expert_counts_.end());
      std::copy_n(outputs, rows * value_bytes_, visible);
    }
    signal();
    if (!relays()) return;
    window_.mailboxes().await_all();
    room_.moving(stream);
    for (const NodeMessage& message : relay_.outgoing()) {
      arrivals_[0].receive(forwarded_.get() + message.first_row * value_bytes_,
                           message.tokens.size() * value_bytes_, message.peer, combine_tag);
    }
    for (std::size_t i = 0; i < relay_.incoming().size(); ++i) {
      const NodeMessage& message = relay_.incoming()[i];
      std::byte* partial_sums = relayed_.get() + message.first_row * value_bytes_;
      sum_tokens(partial_sums, places_[1 + i], message.weights.data(), false);
      sends_.send(partial_sums, message.tokens.size() * value_bytes_, message.peer, combine_tag);
    }
  }

  void finish_combine(Stream stream) override {
    if (!relays()) {
      window_.mailboxes().await_all();
      room_.moving(stream);
    }
    // Some networks send only while MPI is called, so the local sum must not come first.
    arrivals_[0].wait_all();
    sends_.wait_all();
    sum_tokens(sums_, places_[0], tokens_.weights, true);
    room_.moved(stream);
  }

  MoeTrace trace(Stream /*stream*/) const override {
    MoeTrace trace;
    for (const auto& places : places_) {
      for (const RowPlace& place : places) {
        if (place.holder >= 0)
          ++(place.holder == node_.ranks->rank() ? trace.local_rows : trace.node_rows);
      }
    }
    relay_.add_to(trace, forwarded_.get());
    return trace;
  }

 private:
  /// The buffers of a rank of this node.
  struct Holder {
    std::byte* rows;
    std::byte* outputs;
    RowOrigin* origins;
  };

  bool relays() const { return !relay_.outgoing().empty(); }

  /// Tells the node that all this rank has stored is there.
  void signal() {
    if (stores_ != cpu::Stores::cached) cpu::finish_streaming();
    window_.mailboxes().open();
    window_.mailboxes().post();
  }

  /// Finds the final place of every row that this rank writes, or throws Refusal.
  void lay_out(const MoeTokens& tokens) {
    std::span<const std::int32_t> ids(tokens.ids,
                                      std::min(tokens.count, room_.tokens) * shape_.topk);
    const Objection own = inspect(room_, tokens.count, ids);
    if (own != Objection::none) ids = {};
    relay_.exchange(ids, {tokens.weights, ids.size()}, own);
    const std::span<const NodeMessage> incoming = relay_.incoming();
    layout_.count(comm_.rank(), ids, own);
    for (const NodeMessage& message : incoming) layout_.count(message.peer, message.ids);
    // This also tells each rank that its peers have finished reading its outputs.
    window_.mailboxes().barrier();
    if (const auto [objection, rank] = layout_.add_up(expert_counts_);
        objection != Objection::none) {
      // The next dispatch must not change the table before every rank has read it.
      window_.mailboxes().barrier();
      uphold(objection, rank);
    }
    tokens_ = tokens;
    stores_ = node_.stores_for(ids.size() * row_bytes_);
    relayed_.reserve(relay_.relayed_rows() * widest_row_bytes(shape_));
    layout_.place(comm_.rank(), ids, places_[0]);
    write_origins(comm_.rank(), {}, places_[0]);
    for (std::size_t i = 0; i < incoming.size(); ++i) {
      layout_.place(incoming[i].peer, incoming[i].ids, places_[1 + i]);
      write_origins(incoming[i].peer, incoming[i].tokens, places_[1 + i]);
    }
  }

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

  void spread_relayed() {
    const std::span<const NodeMessage> incoming = relay_.incoming();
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
  }

  void forward_tokens() {
    for (std::size_t token = 0; token < tokens_.count; ++token) {
      targets_.clear();
      for (const std::int32_t row : relay_.rows_of(token)) {
        targets_.push_back(forwarded_.get() + row * row_bytes_);
      }
      send_token(token);
    }
    cpu::finish_streaming();
    for (const NodeMessage& message : relay_.outgoing()) {
      sends_.send(forwarded_.get() + message.first_row * row_bytes_,
                  message.tokens.size() * row_bytes_, message.peer, dispatch_tag);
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
    const std::byte* row = static_cast<const std::byte*>(tokens_.rows) + token * value_bytes_;
    const std::byte* next = token + 1 < tokens_.count ? row + value_bytes_ : nullptr;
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
  void sum_tokens(std::byte* sums, std::span<const RowPlace> places, const float* weights,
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

  const ShmNode& node_;
  const MpiRanks& comm_;
  const MoeRoom& room_;
  MoeShape shape_;
  std::size_t row_bytes_;
  std::size_t value_bytes_;
  SharedWindow window_;
  NodeLayout layout_;
  NodeRelay relay_;
  Messages sends_;
  /// One for each incoming message, so that the first is spread while the others arrive.
  std::vector<Messages> arrivals_;

  std::vector<std::int32_t> expert_counts_;
  Buffer forwarded_;
  comm::Scratch relayed_;
  /// For even and odd tokens.
  std::array<Buffer, 2> cast_rows_;
  std::vector<Holder> holders_;

  MoeTokens tokens_;
  std::byte* sums_ = nullptr;
  cpu::Stores stores_ = cpu::Stores::cached;
  /// For this rank's selections, then for those of each incoming message.
  std::vector<std::vector<RowPlace>> places_;
  std::vector<std::byte*> targets_;
  Terms terms_;
  Terms next_;
};

}  // namespace

std::unique_ptr<MoeSlot> make_shm_moe(const ShmNode& node, const MoeRoom& room,
                                      comm::Device& host) {
  return std::make_unique<ShmMoe>(node, room, host);
}

MemoryNeed shm_moe_need(const MpiRanks& all, const MoeRoom& room) {
  const std::size_t carried = room.tokens + NodeRelay::usual_relayed(all, room, all.rank());
  return SharedWindow::need(Segment(all, room, all.rank()).end, 0, all.neighbours().size()) +
         MemoryNeed{static_cast<double>(carried * room.shape.topk * sizeof(RowPlace) +
                                        NodeRelay::row_bytes(all, room) +
                                        NodeRelay::manifest_bytes(all, room))};
}

}  // namespace moebench
