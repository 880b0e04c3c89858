#pragma once

#include "comm/nccl_ep/group.hpp"

namespace moebench {

template <class T>
std::vector<T> download_array(comm::Device& device, const void* from, std::size_t count,
                              Stream stream) {
  std::vector<T> values(count);
  // A copy to pageable memory blocks, beyond the reach of the time-out.
  device.wait(stream);
  device.copy(values.data(), from, count * sizeof(T), stream);
  device.wait(stream);
  return values;
}

/// One handle of NCCL EP, and what its two modes have in common.
class NcclEpSlot : public MoeSlot {
 public:
  NcclEpSlot(const Route& route, const MoeRoom& room) : route_(route), room_(room) {}

  void tune(const MoeSlot& first) final;
  void start_dispatch(const MoeTokens& tokens, Stream stream, bool split) final;
  void finish_dispatch(Stream stream) final;
  void start_combine(const std::byte* outputs, std::byte* sums, Stream stream, bool split) final;
  MoeTrace trace(Stream stream) const final;
  MoeConverter* converter() const final { return group_.get(); }

  // The converter's steps, on the stream of the last call.
  void convert_rows();
  void convert_outputs(const std::byte* outputs);
  void wait() const { device_.wait(stream_); }

 protected:
  virtual ncclEpGroupConfig_t group_config() const = 0;
  /// NCCL EP's own work, which is all that a benchmark times.
  virtual void dispatch() = 0;
  virtual void combine(std::byte* sums) = 0;
  /// From NCCL EP's arrays to those of buffers(), and back.
  virtual void show_rows() = 0;
  virtual void take_outputs(const std::byte* outputs) = 0;

  void call_update(const ncclEpLayoutInfo_t* counters) const;
  void call_dispatch(const ncclEpDispatchInputs_t& in, const ncclEpDispatchOutputs_t& out,
                     const ncclEpLayoutInfo_t& layout, ncclEpDispQuant_t cast) const;
  void call_combine(ncclEpTensor_t* outputs, ncclEpTensor_t* weights, std::byte* sums) const;

  template <class T>
  std::vector<T> download(const void* from, std::size_t count) const {
    return download_array<T>(device_, from, count, stream_);
  }
  template <class T>
  void upload(const Buffer& to, const std::vector<T>& values) const {
    device_.copy(to.get(), values.data(), values.size() * sizeof(T), stream_);
    wait();
  }

  const Route& route_;
  const MoeRoom& room_;
  const MoeShape& shape_ = room_.shape;
  const MpiRanks& ranks_ = route_.ranks();
  comm::Device& device_ = route_.device();
  /// Of the last dispatch.
  MoeTokens tokens_;
  Stream stream_ = nullptr;
  Buffer handle_memory_;
  Buffer expert_counts_ = device_.allocate(room_.experts * sizeof(std::int32_t));
  Buffer origins_ = device_.allocate(room_.rows * sizeof(RowOrigin));

 private:
  enum class Step { dispatched, rows_shown, outputs_taken, combined };

  std::shared_ptr<NcclEpGroup> group_;
  std::shared_ptr<ncclEpHandle> handle_;
  Step step_ = Step::combined;
  bool caller_converts_ = false;
};

/// The low-latency mode, for the expert layout. The needs are of one handle.
std::unique_ptr<MoeSlot> make_low_latency_moe(const Route& route, const MoeRoom& room);
MemoryNeed low_latency_need(const Route& route, const MoeRoom& room);
/// The high-throughput mode, for the rank layout.
std::unique_ptr<MoeSlot> make_high_throughput_moe(const Route& route, const MoeRoom& room);
MemoryNeed high_throughput_need(const Route& route, const MoeRoom& room);

}  // namespace moebench
