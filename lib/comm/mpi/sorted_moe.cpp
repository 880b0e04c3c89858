#include "comm/mpi/sorted_moe.hpp"

namespace moebench {
namespace {

class SortedMoe final : public MoeSlot {
 public:
  SortedMoe(const Route& route, const MoeRoom& room, RowExchange exchange)
      : device_(route.device()),
        ranks_(route.ranks()),
        room_(room),
        exchange_(std::move(exchange)),
        layout_(ranks_, room),
        dispatch_row_(room.shape.dispatch_row_bytes()),
        combine_row_(room.shape.value_row_bytes()),
        ids_(device_, room.selections()),
        places_(device_, room.selections()),
        order_(device_, room.rows),
        origins_(device_, room.rows),
        expert_counts_(device_, room.experts),
        rows_(device_.allocate(room.rows * dispatch_row_.bytes())),
        outputs_(device_.allocate(room.output_bytes(room.rows))),
        permuted_(device_.allocate(room.selections() * widest_row_bytes(room.shape))),
        staged_(device_.allocate(room.rows * widest_row_bytes(room.shape))) {}

  Dispatched buffers() const override {
    return {.rows = rows_.get(),
            .origins = origins_.device(),
            .expert_counts = expert_counts_.device(),
            .outputs = room_.output_bytes(1) > 0 ? outputs_.get() : rows_.get()};
  }

  // The libraries take their counts on the host. Its work is spread between a GPU's steps, so that
  // the two overlap.
  void start_dispatch(const MoeTokens& tokens, Stream stream, bool split) override {
    const std::size_t topk = room_.shape.topk;
    auto ids = ids_.fetch(tokens.ids, std::min(tokens.count, room_.tokens) * topk, stream);
    device_.wait(stream);
    const Objection objection = inspect(room_, tokens.count, ids);
    if (objection != Objection::none) ids = {};
    weights_ = tokens.weights;
    by_token_ = {places_.device(), ids.size() / topk, topk};
    layout_.place(ids, places_.host());
    places_.push(ids.size(), stream);
    device_.scatter_tokens(permuted_.get(), static_cast<const std::byte*>(tokens.rows), by_token_,
                           room_.shape, stream);
    layout_.exchange_counts(objection);
    by_row_ = {order_.device(), layout_.receiving().total()};
    move(permuted_, layout_.sending(), staged_, layout_.receiving(), dispatch_row_, stream, split);
    layout_.order_by_expert(order_.host(), origins_.host(), expert_counts_.host());
    order_.push(by_row_.count, stream);
    origins_.push(by_row_.count, stream);
    expert_counts_.push(room_.experts, stream);
  }

  void finish_dispatch(Stream stream) override {
    await_rows(stream);
    device_.gather_rows(rows_.get(), staged_.get(), by_row_, dispatch_row_.bytes(), stream);
  }

  void start_combine(const std::byte* outputs, std::byte* sums, Stream stream,
                     bool split) override {
    sums_ = sums;
    device_.scatter_rows(staged_.get(), outputs, by_row_, combine_row_.bytes(), stream);
    move(staged_, layout_.receiving(), permuted_, layout_.sending(), combine_row_, stream, split);
  }

  void finish_combine(Stream stream) override {
    await_rows(stream);
    device_.sum_rows(sums_, permuted_.get(), by_token_, weights_, room_.shape, stream);
  }

  MoeTrace trace(Stream /*stream*/) const override {
    const auto places = places_.host().first(by_token_.count * by_token_.fanout);
    MoeTrace trace{.returned = permuted_.get(), .places = {places.begin(), places.end()}};
    for (int peer = 0; peer < ranks_.size(); ++peer) {
      (peer == ranks_.rank()       ? trace.local_rows
       : ranks_.is_neighbour(peer) ? trace.node_rows
                                   : trace.network_rows) += layout_.sending().counts[peer];
    }
    return trace;
  }

 private:
  void move(const Buffer& from, const RowCounts& out, const Buffer& to, const RowCounts& in,
            const BytesType& row, Stream stream, bool split) {
    room_.moving(stream);
    exchange_(from.get(), out, to.get(), in, row, stream, split ? &request_ : nullptr);
    if (request_ == MPI_REQUEST_NULL) room_.moved(stream);
  }

  void await_rows(Stream stream) {
    if (request_ == MPI_REQUEST_NULL) return;
    check_mpi(MPI_Wait(&request_, MPI_STATUS_IGNORE), "MPI_Wait");
    room_.moved(stream);
  }

  comm::Device& device_;
  const MpiRanks& ranks_;
  const MoeRoom& room_;
  RowExchange exchange_;
  SortedLayout layout_;
  BytesType dispatch_row_;
  BytesType combine_row_;
  comm::Mirror<std::int32_t> ids_;
  comm::Mirror<std::int32_t> places_;
  comm::Mirror<std::int32_t> order_;
  comm::Mirror<RowOrigin> origins_;
  comm::Mirror<std::int32_t> expert_counts_;
  Buffer rows_;
  Buffer outputs_;
  Buffer permuted_;
  Buffer staged_;

  comm::Places by_token_;
  comm::Places by_row_;
  const float* weights_ = nullptr;
  std::byte* sums_ = nullptr;
  MPI_Request request_ = MPI_REQUEST_NULL;
};

}  // namespace

std::unique_ptr<MoeSlot> make_sorted_moe(const Route& route, const MoeRoom& room,
                                         RowExchange exchange) {
  return std::make_unique<SortedMoe>(route, room, std::move(exchange));
}

MemoryNeed sorted_moe_need(const Route& route, const MoeRoom& room) {
  const MoeShape& shape = room.shape;
  const std::size_t moved = room.selections() + room.rows;
  const std::size_t indices = moved * 3 * sizeof(std::int32_t);
  const bool on_gpu = route.info().on_gpu;
  // The host casts its tokens before it permutes them.
  const std::size_t cast = shape.dtype == Dtype::fp8 && !on_gpu ? room.tokens : 0;
  return route.private_need((room.rows + cast) * shape.dispatch_row_bytes() +
                            room.output_bytes(room.rows) + moved * widest_row_bytes(shape) +
                            indices) +
         MemoryNeed{static_cast<double>(moved * sizeof(std::int32_t) + (on_gpu ? indices : 0))};
}

}  // namespace moebench
