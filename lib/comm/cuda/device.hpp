#pragma once

#include <map>
#include <optional>
#include <set>

#include "base/cuda/poller.hpp"
#include "comm/api/route.hpp"
#include "comm/cuda/all_reduce_plan.hpp"
#include "comm/cuda/moe_variants.hpp"
#include "comm/cuda/nccl_comm.hpp"
#include "kernels/cuda/team.hpp"

namespace moebench::comm {

using OwnedStream = std::shared_ptr<CUstream_st>;
OwnedStream make_stream();
/// Marks the work so far on `stream`. The result makes a stream wait for that work, and so joins a
/// capture that it is in.
Device::Join mark(Stream stream);

/// The GPU that was current when it was made. A communicator and its subsets share one.
class CudaDevice final : public Device {
 public:
  /// Gives the setup a device unless it has one. Collective, and throws Refusal unless every rank
  /// has a GPU that it may use, and for a route with peer memory can reach those of its node.
  static CudaDevice& open(RouteSetup& setup);
  static CudaDevice& of(const Route& route) { return static_cast<CudaDevice&>(route.device()); }

  CudaDevice(const CommOptions& options, int blocks);
  ~CudaDevice() override;
  CudaDevice(const CudaDevice&) = delete;
  CudaDevice& operator=(const CudaDevice&) = delete;

  /// Makes the communicator of all `ranks`, unless a set of ranks has done so before. Collective.
  void start_nccl(const MpiRanks& ranks);
  /// Null until then.
  NcclComms* nccl() const { return nccl_.get(); }
  GraphMemory& graph_memory() const { return *graph_memory_; }

  /// For kernels that wait for peers, and for those that refuse a dispatch.
  cuda::Timeout timeout() const;
  cuda::FailureWord* refusal() const;
  /// The ranks that such kernels mean by the members of their team, for messages.
  void name_team(std::span<const int> ranks) { team_.assign(ranks.begin(), ranks.end()); }
  /// Blocks until the memory is zero.
  void clear(std::byte* data, std::size_t bytes);

  int workers() const override { return blocks_; }
  Buffer allocate(std::size_t bytes) override;
  Buffer allocate_twin(std::size_t bytes) override { return allocate_pinned(bytes); }
  void copy(void* to, const void* from, std::size_t bytes, Stream stream) override;
  void check() override;
  void wait(Stream stream) override { poller_.until_idle(stream); }
  void raise_refusal() override;
  Join fork(Stream stream, const std::function<void(Stream)>& work) override;
  void join_all(Stream stream) override;

  void divide(std::span<std::byte> sums, Dtype dtype, int divisor, Stream stream) override;
  void sort_selections(const SelectionSort& sort, Stream stream) override;
  void order_rows(const RowOrdering& ordering, Stream stream) override;
  void write_labels(const Labelling& labelling, Stream stream) override;
  void read_labels(const LabelReading& reading, Stream stream) override;
  void pack_records(const Picking& picking, Stream stream) override;
  void unpack_records(const Picking& picking, Stream stream) override;
  void pick_rows(const Picking& picking, Stream stream) override;
  void cast_tokens(std::byte* to, const std::byte* tokens, std::size_t count, const MoeShape& shape,
                   Stream stream) override;
  void scatter_tokens(std::byte* to, const std::byte* tokens, const Places& places,
                      const MoeShape& shape, Stream stream) override;
  void scatter_rows(std::byte* to, const std::byte* from, const Places& places,
                    std::size_t row_bytes, Stream stream) override;
  void gather_rows(std::byte* to, const std::byte* from, const Places& places,
                   std::size_t row_bytes, Stream stream) override;
  void sum_rows(std::byte* sums, const std::byte* rows, const Places& places, const float* weights,
                const MoeShape& shape, Stream stream) override;

  struct NvLink {
    /// As in GpuInventory.
    int domain = 0;
    /// Whether this rank's node spans hosts, so that peer memory needs fabric handles.
    bool fabric = false;
    /// Whether all ranks' GPUs can be behind a multicast address.
    bool multicast = false;
  } nvlink;
  /// By the ranks' numbers in the whole run.
  std::map<std::set<int>, AllReducePlan> all_reduce_plans;
  /// By type and the size of the node.
  std::map<std::pair<Dtype, int>, MoeCheck> moe_checks;

 private:
  /// The first is a kernel's failure, and the second its refusal.
  std::uint32_t* words() const { return reinterpret_cast<std::uint32_t*>(words_.get()); }

  int blocks_;
  int nccl_blocks_;
  Poller poller_;
  Buffer words_ = allocate_pinned(2 * sizeof(cuda::FailureWord));
  std::vector<int> team_;
  OwnedStream own_ = make_stream();
  OwnedStream forked_ = make_stream();
  /// For the last forked work, while its owner has not waited for it.
  std::weak_ptr<Join> last_fork_;
  std::shared_ptr<GraphMemory> graph_memory_ = std::make_shared<GraphMemory>();
  std::unique_ptr<NcclComms> nccl_;
};

}  // namespace moebench::comm
