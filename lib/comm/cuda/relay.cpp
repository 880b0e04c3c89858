#include "comm/cuda/relay.hpp"

#include "base/cast.hpp"
#include "kernels/cuda/rows.hpp"

namespace moebench {

GpuRelay::GpuRelay(const Route& route, NcclComm& nccl, const MoeRoom& room)
    : device_(route.device()),
      nccl_(nccl),
      room_(room),
      other_nodes_(route.ranks().nodes() - 1),
      most_relayed_(NodeRelay::most_relayed(route.ranks(), room, route.ranks().rank())),
      plan_(route.ranks(), room) {
  const MpiRanks& comm = route.ranks();
  const std::size_t row_bytes = widest_row_bytes(room.shape);
  forwarded_ = device_.allocate(NodeRelay::most_forwarded(comm, room, comm.rank()) * row_bytes);
  relayed_.reserve(NodeRelay::usual_relayed(comm, room, comm.rank()) * row_bytes);
}

MemoryNeed GpuRelay::need(const MpiRanks& comm, const MoeRoom& room) {
  const std::size_t manifests = NodeRelay::manifest_bytes(comm, room);
  const std::size_t mirrored =
      manifests + sizeof(std::int32_t) * (room.tokens * comm.nodes() + 2 * room.selections());
  return {.private_bytes = static_cast<double>(manifests + mirrored),
          .gpu_bytes = static_cast<double>(NodeRelay::row_bytes(comm, room) + mirrored)};
}

void GpuRelay::pack(cuda::Moe& moe, std::size_t asked, Stream stream) {
  const std::size_t topk = room_.shape.topk;
  auto ids = ids_.fetch(moe.own.ids, moe.own.count * topk, stream);
  const auto weights = weights_.fetch(moe.own.weights, ids.size(), stream);
  device_.wait(stream);
  const Objection objection = inspect(room_, asked, ids);
  if (objection != Objection::none) ids = {};
  plan_.exchange(ids, weights, objection);
  tokens_ = moe.own.count;
  const std::span<std::int32_t> places = places_.host().first(tokens_ * other_nodes_);
  std::ranges::fill(places, -1);
  for (std::size_t token = 0; token < tokens_; ++token)
    std::ranges::copy(plan_.rows_of(token), &places[token * other_nodes_]);
  places_.push(places.size(), stream);
  device_.scatter_tokens(forwarded_.get(), moe.own.rows, {places_.device(), tokens_, other_nodes_},
                         room_.shape, stream);

  cuda::RelayedMessage* next = messages_.host().data();
  for (const NodeMessage& message : plan_.incoming()) {
    *next++ = {message.peer, narrow<std::uint32_t>(message.first_row),
               narrow<std::uint32_t>(message.tokens.size())};
    std::ranges::copy(message.tokens, relayed_numbers_.host().data() + message.first_row);
    std::ranges::copy(message.ids, relayed_ids_.host().data() + message.first_row * topk);
    std::ranges::copy(message.weights, relayed_weights_.host().data() + message.first_row * topk);
  }
  const std::size_t count = plan_.relayed_rows();
  messages_.push(plan_.incoming().size(), stream);
  relayed_numbers_.push(count, stream);
  relayed_ids_.push(count * topk, stream);
  relayed_weights_.push(count * topk, stream);
  std::byte* rows = relayed_.reserve(count * widest_row_bytes(room_.shape));
  moe.relayed = {count, relayed_ids_.device(), relayed_weights_.device(), rows, rows};
  moe.relayed_numbers = relayed_numbers_.device();
  moe.messages = messages_.device();
  moe.message_count = narrow<int>(plan_.incoming().size());
}

void GpuRelay::send_tokens(Stream stream) {
  swap_rows(forwarded_.get(), plan_.outgoing(), relayed_.get(), plan_.incoming(),
            room_.shape.dispatch_row_bytes(), stream);
}

void GpuRelay::return_sums(std::byte* sums, Stream stream) {
  swap_rows(relayed_.get(), plan_.incoming(), forwarded_.get(), plan_.outgoing(),
            room_.shape.value_row_bytes(), stream);
  check_cuda(
      cuda::add_rows(stream, sums, forwarded_.get(), {places_.device(), tokens_, other_nodes_},
                     room_.shape, device_.workers()),
      "the adding kernel");
}

void GpuRelay::swap_rows(std::byte* from, std::span<const NodeMessage> out, std::byte* to,
                         std::span<const NodeMessage> in, std::size_t row_bytes, Stream stream) {
  nccl_.group([&] {
    for (const NodeMessage& message : out)
      nccl_.send(from + message.first_row * row_bytes, message.tokens.size() * row_bytes,
                 message.peer, stream);
    for (const NodeMessage& message : in)
      nccl_.receive(to + message.first_row * row_bytes, message.tokens.size() * row_bytes,
                    message.peer, stream);
  });
}

}  // namespace moebench
