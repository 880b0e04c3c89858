#include "measure/device/host_device.hpp"

#include <algorithm>
#include <vector>

#include "base/host_memory.hpp"

namespace moebench {
namespace {

class HostDevice final : public Device {
 public:
  explicit HostDevice(const HostResources& resources) : resources_(resources) {}

  Buffer allocate(std::size_t bytes) override { return allocate_host(bytes); }
  void upload(std::byte* to, std::span<const std::byte> from) override {
    std::copy(from.begin(), from.end(), to);
  }
  void download(std::span<std::byte> to, const std::byte* from) override {
    std::copy_n(from, to.size(), to.begin());
  }
  void clear(std::span<std::byte> data) override {
    std::fill(data.begin(), data.end(), std::byte{});
  }
  Checks& checks() override { return *checks_; }

  Queue& main_queue() override { return *main_queue_; }
  std::unique_ptr<Queue> make_queue() override {
    auto queue = make_worker_queue([this](const Queue* closed) { std::erase(queues_, closed); });
    queues_.push_back(queue.get());
    return queue;
  }
  void synchronize() override {
    for (Queue* queue : queues_) queue->synchronize();
  }
  bool runs_queues_in_parallel() const override { return resources_.spare_core; }

  void evict_caches() override {
    if (!eviction_) eviction_ = allocate_host(resources_.eviction_bytes);
    // memset would bypass the caches at this size.
    volatile std::byte* data = eviction_.get();
    for (std::size_t at = 0; at < resources_.eviction_bytes; at += cache_line_bytes) {
      data[at] = ~data[at];
    }
  }

 private:
  HostResources resources_;
  std::unique_ptr<Checks> checks_ = make_host_checks();
  std::unique_ptr<Queue> main_queue_ = make_inline_queue();
  std::vector<Queue*> queues_;
  Buffer eviction_;
};

}  // namespace

std::unique_ptr<Device> make_host_device(const HostResources& resources) {
  return std::make_unique<HostDevice>(resources);
}

}  // namespace moebench
