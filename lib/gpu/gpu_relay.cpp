#include "gpu/gpu_relay.hpp"

#include "base/cast.hpp"
#include "kernels/cuda/rows.hpp"

namespace moebench {

GpuRelay::GpuRelay(CudaDevice& device, const MpiRanks& comm, NcclComm& nccl,
                   const MoeProblem& problem, int blocks)
    : queue_(device.main_queue()),
      nccl_(nccl),
      shape_(problem.shape),
      tokens_(problem.tokens),
      other_nodes_(comm.nodes() - 1),
      blocks_(blocks),
      plan_(comm, problem),
      places_(device, tokens_ * other_nodes_),
      relayed_ids_(device, problem.relayed_rows * shape_.topk),
      relayed_weights_(device, problem.relayed_rows * shape_.topk),
      relayed_numbers_(device, problem.relayed_rows),
      parcels_(device, plan_.incoming().size()),
      forwarded_(device.allocate(problem.forwarded_rows * widest_row_bytes(shape_))),
      relayed_(device.allocate(problem.relayed_rows * widest_row_bytes(shape_))) {}

MemoryNeed GpuRelay::need(const MpiRanks& comm, const MoeProblem& problem) {
  const std::size_t rows = problem.forwarded_rows + problem.relayed_rows;
  const std::size_t mirrored =
      sizeof(std::int32_t) *
      (problem.tokens * (comm.nodes() - 1) + problem.relayed_rows * (2 * problem.shape.topk + 1));
  return {.private_bytes = static_cast<double>(NodeRelay::bytes_for(comm, problem) + mirrored),
          .gpu_bytes = static_cast<double>(rows * widest_row_bytes(problem.shape) + mirrored)};
}

void GpuRelay::pack(std::span<const std::int32_t> ids, std::span<const float> weights,
                    cuda::Moe& moe) {
  plan_.exchange(ids, weights);
  const std::span<std::int32_t> places = places_.host();
  std::fill(places.begin(), places.end(), -1);
  for (std::size_t token = 0; token < tokens_; ++token) {
    const std::span<const std::int32_t> rows = plan_.rows_of(token);
    std::copy(rows.begin(), rows.end(), &places[token * other_nodes_]);
  }
  places_.push(places.size());
  check_cuda(cuda::scatter_tokens(queue_.stream(), forwarded_.get(), moe.own.rows,
                                  {places_.gpu(), tokens_, other_nodes_}, shape_, blocks_),
             "the packing kernel");

  std::size_t count = 0;
  cuda::RelayedParcel* next = parcels_.host().data();
  for (const Parcel& parcel : plan_.incoming()) {
    *next++ = {parcel.peer, narrow<std::uint32_t>(count),
               narrow<std::uint32_t>(parcel.tokens.size())};
    std::copy(parcel.tokens.begin(), parcel.tokens.end(), relayed_numbers_.host().data() + count);
    std::copy(parcel.ids.begin(), parcel.ids.end(),
              relayed_ids_.host().data() + count * shape_.topk);
    std::copy(parcel.weights.begin(), parcel.weights.end(),
              relayed_weights_.host().data() + count * shape_.topk);
    count += parcel.tokens.size();
  }
  parcels_.push(plan_.incoming().size());
  relayed_numbers_.push(count);
  relayed_ids_.push(count * shape_.topk);
  relayed_weights_.push(count * shape_.topk);
  moe.relayed = {count, relayed_ids_.gpu(), relayed_weights_.gpu(), relayed_.get(), relayed_.get()};
  moe.relayed_numbers = relayed_numbers_.gpu();
  moe.parcels = parcels_.gpu();
  moe.parcel_count = narrow<int>(plan_.incoming().size());
}

void GpuRelay::send_tokens() {
  swap_rows(forwarded_.get(), plan_.outgoing(), relayed_.get(), plan_.incoming(),
            shape_.dispatch_row_bytes());
}

void GpuRelay::return_sums(std::byte* sums) {
  swap_rows(relayed_.get(), plan_.incoming(), forwarded_.get(), plan_.outgoing(),
            shape_.value_row_bytes());
  check_cuda(cuda::add_rows(queue_.stream(), sums, forwarded_.get(),
                            {places_.gpu(), tokens_, other_nodes_}, shape_, blocks_),
             "the adding kernel");
}

ReturnedRows GpuRelay::returned_rows() {
  returned_places_ = plan_.selection_rows();
  return {forwarded_.get(), returned_places_, true};
}

void GpuRelay::swap_rows(std::byte* from, std::span<const Parcel> out, std::byte* to,
                         std::span<const Parcel> in, std::size_t row_bytes) {
  nccl_.group([&] {
    for (const Parcel& parcel : out)
      nccl_.send(from + parcel.first_row * row_bytes, parcel.tokens.size() * row_bytes, parcel.peer,
                 queue_);
    for (const Parcel& parcel : in)
      nccl_.receive(to + parcel.first_row * row_bytes, parcel.tokens.size() * row_bytes,
                    parcel.peer, queue_);
  });
}

}  // namespace moebench
