#include <cstring>

#include "base/host_memory.hpp"
#include "comm/api/device.hpp"
#include "kernels/cpu/reduce.hpp"
#include "kernels/portable/host.hpp"

namespace moebench::comm {
namespace {

std::span<const std::int32_t> all_of(const Places& places) {
  return {places.rows, places.count * places.fanout};
}

class HostDevice final : public Device {
 public:
  Buffer allocate(std::size_t bytes) override { return allocate_host(bytes); }
  void copy(void* to, const void* from, std::size_t bytes, Stream /*stream*/) override {
    if (bytes > 0) std::memcpy(to, from, bytes);
  }

  void divide(std::span<std::byte> sums, Dtype dtype, int divisor, Stream /*stream*/) override {
    std::byte* to = sums.data();
    const std::byte* from = to;
    cpu::reduce({&to, 1}, {&from, 1}, sums.size() / size_of(dtype), {dtype, Redop::avg, divisor},
                cpu::Stores::cached);
  }
  void scatter_tokens(std::byte* to, const std::byte* tokens, const Places& places,
                      const MoeShape& shape, Stream stream) override {
    const std::size_t row_bytes = shape.dispatch_row_bytes();
    if (shape.dtype == Dtype::fp8) {
      portable::cast_rows(cast_.reserve(places.count * row_bytes), tokens, places.count, shape);
      tokens = cast_.get();
    }
    scatter_rows(to, tokens, places, row_bytes, stream);
  }
  void scatter_rows(std::byte* to, const std::byte* from, const Places& places,
                    std::size_t row_bytes, Stream /*stream*/) override {
    portable::scatter_rows(to, from, all_of(places), places.fanout, row_bytes);
  }
  void gather_rows(std::byte* to, const std::byte* from, const Places& places,
                   std::size_t row_bytes, Stream /*stream*/) override {
    portable::gather_rows(to, from, all_of(places), row_bytes);
  }
  void sum_rows(std::byte* sums, const std::byte* rows, const Places& places, const float* weights,
                const MoeShape& shape, Stream /*stream*/) override {
    portable::sum_rows(sums, rows, all_of(places), weights, shape);
  }

 private:
  Scratch cast_{*this};
};

}  // namespace

std::shared_ptr<Device> make_host_device() { return std::make_shared<HostDevice>(); }

}  // namespace moebench::comm
