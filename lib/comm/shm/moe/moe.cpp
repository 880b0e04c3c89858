#include <algorithm>
#include <numeric>

#include "base/units.hpp"
#include "comm/shm/moe/choices.hpp"
#include "comm/shm/moe/node_layout.hpp"
#include "comm/shm/moe/pull.hpp"
#include "comm/shm/moe/row_pipeline.hpp"
#include "kernels/cpu/targets.hpp"

namespace moebench {
namespace {

/// Where the parts of a rank's segment of the window start. The buffers for pulling come first, and
/// the node's table of counts is in its first rank's.
struct Segment {
  std::size_t table, origins, rows, outputs, end;

  Segment(const MpiRanks& comm, const MoeRoom& room, int rank) {
    const std::size_t capacity = room.rows_of[rank];
    table = MoePull::bytes(comm, room);
    origins = table + (comm.local_rank(rank) == 0 ? NodeLayout::table_bytes(comm, room.shape) : 0);
    rows = round_up(origins + capacity * sizeof(RowOrigin), cache_line_bytes);
    end = round_up(rows + capacity * room.shape.dispatch_row_bytes(), cache_line_bytes);
    outputs = room.output_bytes(1) > 0 ? end : rows;
    end += room.output_bytes(capacity);
  }
};

std::size_t moe_payload_bytes(const MpiRanks& comm, const MoeRoom& room) {
  return MoePull::capacity(comm, room) > 0 ? MoePull::payload_bytes(comm) : 0;
}

/// Collective.
std::size_t most_pulled(MpiRanks& comm, const MoeRoom& room) {
  const std::size_t capacity = MoePull::capacity(comm, room);
  // Only the same kernels can read each other's partial sums.
  const std::string target = cpu::simd_target();
  return capacity > 0 && comm.agree(comm.broadcast(target, 0) == target) ? capacity : 0;
}

class ShmMoe final : public MoeSlot {
 public:
  ShmMoe(const ShmNode& node, const MoeRoom& room, const CommOptions& options, comm::Device& host)
      : node_(node),
        comm_(node.all),
        room_(room),
        options_(options),
        host_(host),
        shape_(room.shape),
        row_bytes_(shape_.dispatch_row_bytes()),
        value_bytes_(shape_.value_row_bytes()),
        most_pulled_(most_pulled(node.all, room)),
        window_(*node.ranks, Segment(comm_, room, comm_.rank()).end, moe_payload_bytes(comm_, room),
                node.wait),
        layout_(comm_, room, window_.segments()[0] + Segment(comm_, room, comm_.rank()).table),
        relay_(comm_, room),
        // The rows that are worked on between two looks at the network take microseconds.
        pipeline_(comm_.handle(), relay_,
                  ceil_div(256 * kib, value_bytes_) * host.threads().size()),
        expert_counts_(room.experts),
        forwarded_(host.allocate(NodeRelay::most_forwarded(comm_, room, comm_.rank()) *
                                 widest_row_bytes(shape_))),
        relayed_(host),
        places_(1 + relay_.incoming().size()),
        copies_(shape_, host.threads()),
        sums_(shape_, host.threads()) {
    relayed_.reserve(NodeRelay::usual_relayed(comm_, room, comm_.rank()) *
                     widest_row_bytes(shape_));
    for (const int rank : comm_.neighbours()) {
      const Segment segment(comm_, room, rank);
      std::byte* base = window_.segments()[comm_.local_rank(rank)];
      holders_.push_back({base + segment.rows, base + segment.outputs,
                          reinterpret_cast<RowOrigin*>(base + segment.origins)});
    }
    if (most_pulled_ > 0) pull_ = std::make_unique<MoePull>(comm_, room, window_, host.threads());
  }

  void tune(const MoeSlot& first) override {
    if (&first == this)
      return choose_for_moe(choices_, *this, room_, node_, options_, host_, most_pulled_);
    choices_ = static_cast<const ShmMoe&>(first).choices_;
  }

  Dispatched buffers() const override {
    return {.rows = mine().rows,
            .origins = mine().origins,
            .expert_counts = expert_counts_.data(),
            .outputs = mine().outputs};
  }

  void start_dispatch(const MoeTokens& tokens, Stream stream, bool /*split*/) override {
    lay_out(tokens);
    room_.moving(stream);
    if (pulled_) return pull_->take(mine().rows, mine().origins, expert_counts_);
    list_tokens();
    if (relays()) return pipeline_.send_tokens(crossing(row_bytes_), tokens_.count, copying());
    copies_.run();
    signal();
  }

  void finish_dispatch(Stream stream) override {
    if (relays()) {
      spread_relayed();
      signal();
    }
    if (!pulled_) window_.mailboxes().await_all();
    room_.moved(stream);
  }

  void start_combine(const std::byte* outputs, std::byte* sums, Stream stream,
                     bool /*split*/) override {
    if (pulled_) {
      room_.moving(stream);
      return pull_->start_combine(outputs, sums);
    }
    if (outputs != mine().outputs) {
      const std::size_t rows = std::reduce(expert_counts_.begin(), expert_counts_.end());
      host_.threads().run(rows * value_bytes_, mib, [&](std::size_t first, std::size_t end) {
        std::copy(outputs + first, outputs + end, mine().outputs + first);
      });
    }
    signal();
    if (relays()) {
      window_.mailboxes().await_all();
      room_.moving(stream);
      return_partial_sums();
    }
    list_own_sums(sums);
  }

  void finish_combine(Stream stream) override {
    if (relays()) {
      pipeline_.receive_tokens(tokens_.count, summing());
    } else {
      window_.mailboxes().await_all();
      if (pulled_) {
        pull_->finish_combine();
      } else {
        room_.moving(stream);
        sums_.run();
      }
    }
    room_.moved(stream);
  }

  void progress() override { pipeline_.poll(); }

  MoeTrace trace(Stream /*stream*/) const override {
    if (pulled_) return pull_->trace();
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

  const Holder& mine() const { return holders_[node_.ranks->rank()]; }
  bool relays() const { return !relay_.outgoing().empty(); }
  RowPipeline::Rows crossing(std::size_t row_bytes) const {
    return {forwarded_.get(), relayed_.get(), row_bytes, choices_.piece_bytes};
  }
  RowPipeline::Work copying() {
    return [this](std::size_t first, std::size_t end) { copies_.run(first, end); };
  }
  RowPipeline::Work summing() {
    return [this](std::size_t first, std::size_t end) { sums_.run(first, end); };
  }

  /// Tells the node that all this rank has stored is there.
  void signal() {
    window_.mailboxes().open();
    window_.mailboxes().post();
  }

  /// Agrees with the node to pull, or else finds the final place of every row that this rank
  /// writes. Throws Refusal.
  void lay_out(const MoeTokens& tokens) {
    std::span<const std::int32_t> ids(tokens.ids,
                                      std::min(tokens.count, room_.tokens) * shape_.topk);
    const Objection own = inspect(room_, tokens.count, ids);
    if (own != Objection::none) ids = {};
    const auto method = static_cast<MoeMethod>(choices_.methods.at(tokens.count));
    const bool willing = pull_ && method == MoeMethod::pull && tokens.count <= most_pulled_ &&
                         own == Objection::none;
    if (willing && pull_->offer(tokens, own, true)) {
      pulled_ = true;
      return;
    }
    relay_.exchange(ids, {tokens.weights, ids.size()}, own);
    const std::span<const NodeMessage> incoming = relay_.incoming();
    layout_.count(comm_.rank(), ids, own);
    for (const NodeMessage& message : incoming) layout_.count(message.peer, message.ids);
    // This also tells each rank that its peers have finished reading its outputs. Those that had
    // hoped to pull count their rows only now.
    if (pull_ && !willing) pull_->offer({}, own, false);
    if (!pull_ || pull_->any_willing()) window_.mailboxes().barrier();
    if (const auto [objection, rank] = layout_.add_up(expert_counts_);
        objection != Objection::none) {
      // The next dispatch must not change the table before every rank has read it.
      window_.mailboxes().barrier();
      uphold(objection, rank);
    }
    pulled_ = false;
    tokens_ = tokens;
    stores_ = method == MoeMethod::push_streaming ? RowStores::streaming
              : method == MoeMethod::push_plain   ? RowStores::plain
                                                  : RowStores::prefetched;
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

  void add_targets(std::span<const RowPlace> places, std::size_t token) {
    for (const RowPlace& place : places.subspan(token * shape_.topk, shape_.topk)) {
      if (place.holder >= 0)
        copies_.add_target(holders_[place.holder].rows + place.row * row_bytes_);
    }
  }

  void add_terms(std::span<const RowPlace> places, const float* weights, std::size_t token) {
    for (std::size_t i = token * shape_.topk; i < (token + 1) * shape_.topk; ++i) {
      if (places[i].holder >= 0)
        sums_.add_row(holders_[places[i].holder].outputs + places[i].row * value_bytes_,
                      weights[i]);
    }
  }

  void list_tokens() {
    copies_.reset(true, stores_);
    for (std::size_t token = 0; token < tokens_.count; ++token) {
      for (const std::int32_t row : relay_.rows_of(token))
        copies_.add_target(forwarded_.get() + row * row_bytes_);
      add_targets(places_[0], token);
      copies_.close(static_cast<const std::byte*>(tokens_.rows) + token * value_bytes_);
    }
  }

  void list_own_sums(std::byte* sums) {
    sums_.reset(stores_);
    for (std::size_t token = 0; token < tokens_.count; ++token) {
      add_terms(places_[0], tokens_.weights, token);
      for (const std::int32_t row : relay_.rows_of(token))
        sums_.add_row(forwarded_.get() + row * value_bytes_, 1);
      sums_.close(sums + token * value_bytes_);
    }
  }

  void spread_relayed() {
    copies_.reset(false, stores_);
    pipeline_.list_relayed([&](std::size_t message, std::size_t row) {
      add_targets(places_[1 + message], row);
      copies_.close(relayed_.get() + (relay_.incoming()[message].first_row + row) * row_bytes_);
    });
    pipeline_.receive_relayed(copying());
  }

  void return_partial_sums() {
    sums_.reset(stores_);
    pipeline_.list_relayed([&](std::size_t message, std::size_t row) {
      const NodeMessage& relayed = relay_.incoming()[message];
      add_terms(places_[1 + message], relayed.weights.data(), row);
      sums_.close(relayed_.get() + (relayed.first_row + row) * value_bytes_);
    });
    pipeline_.send_relayed(crossing(value_bytes_), summing());
  }

  const ShmNode& node_;
  const MpiRanks& comm_;
  const MoeRoom& room_;
  const CommOptions& options_;
  comm::Device& host_;
  MoeShape shape_;
  std::size_t row_bytes_;
  std::size_t value_bytes_;
  std::size_t most_pulled_;
  MoeChoices choices_;
  SharedWindow window_;
  NodeLayout layout_;
  NodeRelay relay_;
  RowPipeline pipeline_;
  /// Null if these ranks cannot pull.
  std::unique_ptr<MoePull> pull_;

  std::vector<std::int32_t> expert_counts_;
  Buffer forwarded_;
  comm::Scratch relayed_;
  std::vector<Holder> holders_;

  bool pulled_ = false;
  MoeTokens tokens_;
  RowStores stores_ = RowStores::prefetched;
  /// For this rank's selections, then for those of each incoming message.
  std::vector<std::vector<RowPlace>> places_;
  RowCopies copies_;
  RowSums sums_;
};

}  // namespace

std::unique_ptr<MoeSlot> make_shm_moe(const ShmNode& node, const MoeRoom& room,
                                      const CommOptions& options, comm::Device& host) {
  return std::make_unique<ShmMoe>(node, room, options, host);
}

MemoryNeed shm_moe_need(const MpiRanks& all, const MoeRoom& room) {
  const std::size_t carried = room.tokens + NodeRelay::usual_relayed(all, room, all.rank());
  // A selection has a place, and is listed as a target and as a term with its weight.
  constexpr std::size_t selection_bytes = sizeof(RowPlace) + 2 * sizeof(void*) + sizeof(float);
  return SharedWindow::need(Segment(all, room, all.rank()).end, moe_payload_bytes(all, room),
                            all.neighbours().size()) +
         MemoryNeed{static_cast<double>(
             carried * room.shape.topk * selection_bytes + NodeRelay::row_bytes(all, room) +
             NodeRelay::manifest_bytes(all, room) + moe_trial_bytes(all, room))};
}

}  // namespace moebench
