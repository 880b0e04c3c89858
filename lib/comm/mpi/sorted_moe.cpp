#include "comm/mpi/sorted_moe.hpp"

namespace moebench {
namespace {

std::size_t staged_rows(const MoeRoom& room) { return room.labels.bytes > 0 ? 0 : room.rows; }

class SortedMoe final : public MoeSlot {
 public:
  SortedMoe(const Route& route, const MoeRoom& room, RowExchange exchange)
      : device_(route.device()),
        ranks_(route.ranks()),
        room_(room),
        on_gpu_(route.info().on_gpu),
        exchange_(std::move(exchange)),
        layout_(ranks_, device_, room, on_gpu_),
        dispatch_row_(room.shape.dispatch_row_bytes()),
        combine_row_(room.shape.value_row_bytes()),
        rows_(device_.allocate(room.rows * dispatch_row_.bytes())),
        outputs_(device_.allocate(room.output_bytes(room.rows))),
        permuted_(device_.allocate(room.selections() * widest_row_bytes(room.shape))),
        staged_(device_.allocate(staged_rows(room) * widest_row_bytes(room.shape))) {}

  Dispatched buffers() const override {
    return {.rows = rows_.get(),
            .origins = layout_.origins(),
            .expert_counts = layout_.expert_counts(),
            .outputs = room_.output_bytes(1) > 0 ? outputs_.get() : rows_.get()};
  }

  // The libraries take their counts on the host. Its work is spread between a GPU's steps, so that
  // the two overlap.
  void start_dispatch(const MoeTokens& tokens, Stream stream, bool split) override {
    weights_ = tokens.weights;
    layout_.place(tokens, stream);
    device_.scatter_tokens(permuted_.get(), static_cast<const std::byte*>(tokens.rows),
                           layout_.places(), room_.shape, stream);
    layout_.exchange_counts();
    const Buffer& arrivals = layout_.labelled() ? rows_ : staged_;
    const RowTransfer rows{permuted_.get(), layout_.sending(), arrivals.get(), layout_.receiving(),
                           dispatch_row_};
    on_gpu_ ? move({layout_.lists(), rows}, stream, split) : move({rows}, stream, split);
    layout_.order_by_expert(stream);
  }

  void finish_dispatch(Stream stream) override {
    await_rows(stream);
    if (layout_.labelled()) return;
    device_.gather_rows(rows_.get(), staged_.get(), layout_.order(), dispatch_row_.bytes(), stream);
  }

  void start_combine(const std::byte* outputs, std::byte* sums, Stream stream,
                     bool split) override {
    sums_ = sums;
    if (!layout_.labelled()) {
      device_.scatter_rows(staged_.get(), outputs, layout_.order(), combine_row_.bytes(), stream);
      outputs = staged_.get();
    }
    move({{outputs, layout_.receiving(), permuted_.get(), layout_.sending(), combine_row_}}, stream,
         split);
  }

  void finish_combine(Stream stream) override {
    await_rows(stream);
    device_.sum_rows(sums_, permuted_.get(), layout_.places(), weights_, room_.shape, stream);
  }

  void progress() override { advance(request_); }

  MoeTrace trace(Stream stream) const override {
    const comm::Places places = layout_.places();
    MoeTrace trace{.returned = permuted_.get()};
    trace.places.resize(places.count * places.fanout);
    // A copy to pageable memory blocks, beyond the reach of the time-out.
    device_.wait(stream);
    device_.copy(trace.places.data(), places.rows, trace.places.size() * sizeof(std::int32_t),
                 stream);
    device_.wait(stream);
    for (int peer = 0; peer < ranks_.size(); ++peer) {
      (peer == ranks_.rank()       ? trace.local_rows
       : ranks_.is_neighbour(peer) ? trace.node_rows
                                   : trace.network_rows) += layout_.sending().counts[peer];
    }
    return trace;
  }

 private:
  void move(std::initializer_list<RowTransfer> transfers, Stream stream, bool split) {
    room_.moving(stream);
    exchange_(transfers, stream, split && !on_gpu_ ? &request_ : nullptr);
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
  bool on_gpu_;
  RowExchange exchange_;
  SortedLayout layout_;
  BytesType dispatch_row_;
  BytesType combine_row_;
  Buffer rows_;
  Buffer outputs_;
  Buffer permuted_;
  Buffer staged_;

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
  const std::size_t indices = moved * 2 * sizeof(std::int32_t) + room.rows * sizeof(RowOrigin) +
                              (moved + room.selections()) * room.labels.bytes;
  const std::size_t copies = room.selections() + staged_rows(room);
  // The host casts its tokens before it permutes them.
  const std::size_t cast = shape.casts() && !route.info().on_gpu ? room.tokens : 0;
  return route.private_need((room.rows + cast) * shape.dispatch_row_bytes() +
                            room.output_bytes(room.rows) + copies * widest_row_bytes(shape) +
                            indices) +
         MemoryNeed{static_cast<double>(room.selections() * sizeof(std::int32_t))};
}

}  // namespace moebench
