#include "comm/cuda/device.hpp"

#include <atomic>
#include <bit>

#include "base/cuda/inventory.hpp"
#include "comm/cuda/virtual_memory.hpp"
#include "kernels/cuda/collectives.hpp"
#include "kernels/cuda/labels.hpp"
#include "kernels/cuda/rows.hpp"

namespace moebench::comm {
namespace {

void refuse_for(const std::string& obstacle) {
  if (!obstacle.empty()) throw Refusal(obstacle);
}

cuda::Places on_gpu(const Places& places) { return {places.rows, places.count, places.fanout}; }

}  // namespace

OwnedStream make_stream() {
  cudaStream_t stream = nullptr;
  check_cuda(cudaStreamCreateWithFlags(&stream, cudaStreamNonBlocking),
             "cudaStreamCreateWithFlags");
  return {stream, cudaStreamDestroy};
}

Device::Join mark(Stream stream) {
  cudaEvent_t handle = nullptr;
  check_cuda(cudaEventCreateWithFlags(&handle, cudaEventDisableTiming), "cudaEventCreateWithFlags");
  const std::shared_ptr<CUevent_st> event(handle, cudaEventDestroy);
  check_cuda(cudaEventRecordWithFlags(handle, stream, cudaEventRecordDefault),
             "cudaEventRecordWithFlags");
  return [event](Stream waiter) {
    check_cuda(cudaStreamWaitEvent(waiter, event.get(), 0), "cudaStreamWaitEvent");
  };
}

CudaDevice& CudaDevice::open(RouteSetup& setup) {
  if (setup.device) return static_cast<CudaDevice&>(*setup.device);
  const MpiRanks& ranks = *setup.ranks;
  const GpuSearch search = search_gpus(ranks);
  refuse_for(search.obstacle);
  int ordinal = 0;
  check_cuda(cudaGetDevice(&ordinal), "cudaGetDevice");
  const GpuInventory inventory =
      take_inventory(ranks, *MpiRanks::duplicate(ranks.handle()), search.visible, ordinal);
  if (!inventory.sharing.empty() && !setup.options.share_gpu)
    throw Refusal(inventory.sharing + ", or set share_gpu");
  for (int node = 0; setup.type.info.peer_memory && node < ranks.nodes(); ++node) {
    refuse_for(inventory.node_gap);
    if (ranks.members(node).size() <= cuda::most_peers) continue;
    refuse_for(fmt::format("a node has {} ranks, and {} takes {}; set ranks-per-node to cut it",
                           ranks.members(node).size(), setup.type.info.name, cuda::most_peers));
  }
  // Kernels that wait for each other need the same number of blocks on every rank. Under MPS, ranks
  // that share a GPU run at once instead of in turn, and so all their blocks must fit it together.
  const int own_sms = std::max(properties_of(ordinal).multiProcessorCount / inventory.users, 1);
  const int sms = std::ranges::min(ranks.all_gather(own_sms));
  const int asked = setup.options.blocks;
  setup.device =
      std::make_shared<CudaDevice>(setup.options, asked > 0 ? std::min(asked, sms) : sms);
  CudaDevice& device = open(setup);
  // A GPU can join a multicast group only once.
  device.nvlink = {.domain = inventory.domain_of[ranks.rank()],
                   .multicast = setup.ranks->agree(inventory.sharing.empty() && has_multicast())};
  return device;
}

CudaDevice::CudaDevice(const CommOptions& options, int blocks)
    : blocks_(blocks),
      nccl_blocks_(options.blocks > 0 ? blocks : 0),
      poller_{options.timeout_seconds, options.cores_shared.value_or(false),
              [this] { CudaDevice::check(); }} {}

CudaDevice::~CudaDevice() {
  // Aborting NCCL waits for the GPU, where a kernel may be waiting for a peer.
  if (!may_free_collectively()) {
    std::atomic_ref(words()[0])
        .store(std::bit_cast<std::uint32_t>(cuda::FailureWord{cuda::Failure::cancelled}));
  }
  nccl_.reset();
}

void CudaDevice::start_nccl(const MpiRanks& ranks) {
  if (!nccl_) nccl_ = std::make_unique<NcclComms>(ranks, poller_, nccl_blocks_, *graph_memory_);
}

cuda::Timeout CudaDevice::timeout() const {
  return {static_cast<std::uint64_t>(std::min(1e9 * poller_.timeout_seconds, 1e18)),
          reinterpret_cast<cuda::FailureWord*>(words())};
}

cuda::FailureWord* CudaDevice::refusal() const { return timeout().word + 1; }

void CudaDevice::check() {
  if (nccl_) nccl_->probe();
  const auto [failure, peer] = std::bit_cast<cuda::FailureWord>(std::atomic_ref(words()[0]).load());
  if (failure == cuda::Failure::none) return;
  throw RunError("a kernel of ipc waited {} s for rank {}; look at that rank, or raise the timeout",
                 poller_.timeout_seconds, team_.at(peer));
}

void CudaDevice::raise_refusal() {
  const auto [cause, member] =
      std::bit_cast<cuda::FailureWord>(std::atomic_ref(words()[1]).exchange(0));
  // Kernels refuse only when they gather or on one node, where members are ranks.
  if (cause == cuda::Failure::too_many_tokens) uphold(Objection::too_many_tokens, member);
  if (cause == cuda::Failure::unknown_expert) uphold(Objection::unknown_expert, member);
  if (cause == cuda::Failure::too_many_rows) uphold(Objection::too_many_rows, member);
}

void CudaDevice::clear(std::byte* data, std::size_t bytes) {
  if (bytes == 0) return;
  check_cuda(cudaMemsetAsync(data, 0, bytes, own_.get()), "cudaMemsetAsync");
  wait(own_.get());
}

Buffer CudaDevice::allocate(std::size_t bytes) {
  Buffer buffer = graph_memory_->allocate(bytes);
  clear(buffer.get(), bytes);
  return buffer;
}

void CudaDevice::copy(void* to, const void* from, std::size_t bytes, Stream stream) {
  if (bytes == 0) return;
  check_cuda(cudaMemcpyAsync(to, from, bytes, cudaMemcpyDefault, stream), "cudaMemcpyAsync");
}

Device::Join CudaDevice::fork(Stream stream, const std::function<void(Stream)>& work) {
  mark(stream)(forked_.get());
  work(forked_.get());
  const auto done = std::make_shared<Join>(mark(forked_.get()));
  last_fork_ = done;
  return [done](Stream waiter) { (*done)(waiter); };
}

void CudaDevice::join_all(Stream stream) {
  if (const auto done = last_fork_.lock()) (*done)(stream);
}

void CudaDevice::divide(std::span<std::byte> sums, Dtype dtype, int divisor, Stream stream) {
  cuda::Reduction division{
      .bytes = sums.size(), .dtype = dtype, .op = Redop::avg, .divisor = divisor};
  division.sources.push_back(sums.data());
  division.destinations.push_back(sums.data());
  check_cuda(cuda::reduce(stream, division, cuda::blocks_for(division.bytes, blocks_)),
             "the division kernel");
}

void CudaDevice::sort_selections(const SelectionSort& sort, Stream stream) {
  check_cuda(cuda::sort_selections(stream, sort, blocks_), "the placing kernel");
}

void CudaDevice::order_rows(const RowOrdering& ordering, Stream stream) {
  check_cuda(cuda::order_rows(stream, ordering, blocks_), "the ordering kernel");
}

void CudaDevice::write_labels(const Labelling& labelling, Stream stream) {
  check_cuda(cuda::write_labels(stream, labelling, blocks_), "the labelling kernel");
}

void CudaDevice::read_labels(const LabelReading& reading, Stream stream) {
  check_cuda(cuda::read_labels(stream, reading, blocks_), "the label-reading kernel");
}

void CudaDevice::pack_records(const Picking& picking, Stream stream) {
  check_cuda(cuda::pack_records(stream, picking, blocks_), "the packing kernel");
}

void CudaDevice::unpack_records(const Picking& picking, Stream stream) {
  check_cuda(cuda::unpack_records(stream, picking, blocks_), "the unpacking kernel");
}

void CudaDevice::pick_rows(const Picking& picking, Stream stream) {
  check_cuda(cuda::pick_rows(stream, picking, refusal(), blocks_), "the picking kernel");
}

void CudaDevice::cast_tokens(std::byte* to, const std::byte* tokens, std::size_t count,
                             const MoeShape& shape, Stream stream) {
  check_cuda(cuda::cast_rows(stream, to, tokens, count, shape, blocks_), "the casting kernel");
}

void CudaDevice::scatter_tokens(std::byte* to, const std::byte* tokens, const Places& places,
                                const MoeShape& shape, Stream stream) {
  check_cuda(cuda::scatter_tokens(stream, to, tokens, on_gpu(places), shape, blocks_),
             "the permuting kernel");
}

void CudaDevice::scatter_rows(std::byte* to, const std::byte* from, const Places& places,
                              std::size_t row_bytes, Stream stream) {
  check_cuda(cuda::scatter_rows(stream, to, from, on_gpu(places), row_bytes, blocks_),
             "the unsorting kernel");
}

void CudaDevice::gather_rows(std::byte* to, const std::byte* from, const Places& places,
                             std::size_t row_bytes, Stream stream) {
  check_cuda(cuda::gather_rows(stream, to, from, places.rows, places.count, row_bytes, blocks_),
             "the sorting kernel");
}

void CudaDevice::sum_rows(std::byte* sums, const std::byte* rows, const Places& places,
                          const float* weights, const MoeShape& shape, Stream stream) {
  check_cuda(cuda::sum_rows(stream, sums, rows, on_gpu(places), weights, shape, blocks_),
             "the summing kernel");
}

}  // namespace moebench::comm
