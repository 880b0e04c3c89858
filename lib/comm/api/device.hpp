#pragma once

#include <cstdint>
#include <map>
#include <span>
#include <string>

#include "base/expert_sort.hpp"
#include "base/row_labels.hpp"
#include "base/row_picking.hpp"
#include "base/thread_pool.hpp"
#include "moebench/memory.hpp"
#include "moebench/types.hpp"

namespace moebench {
struct CommOptions;
}

namespace moebench::comm {

/// For each of `count` rows, `fanout` row numbers in another buffer. Negative ones are skipped.
struct Places {
  const std::int32_t* rows = nullptr;
  std::size_t count = 0;
  std::size_t fanout = 1;
};

/// A kind of memory, and the work on it that involves no other rank. On a GPU the work is queued on
/// the stream, and on the host it is done when the call returns.
class Device {
 public:
  explicit Device(std::size_t threads = 1, const std::function<void(int)>& on_thread_start = {})
      : threads_(threads, on_thread_start) {}
  virtual ~Device() = default;

  /// For Communicator::choices(). Every rank that took part in a choice records the same.
  void record_choice(const std::string& key, const std::string& value) { choices_[key] = value; }
  void record_fallback(const std::string& path, const std::string& reason) {
    record_choice("fallback." + path, reason);
  }
  const std::map<std::string, std::string>& choices() const { return choices_; }

  virtual int workers() const { return static_cast<int>(threads_.size()); }
  /// For a route's own work on the host. A share of a job must finish its streaming stores itself.
  ThreadPool& threads() { return threads_; }
  /// Zeroed.
  virtual Buffer allocate(std::size_t bytes) = 0;
  /// Host memory that copy() reaches without blocking; null if the device's memory is such.
  virtual Buffer allocate_twin(std::size_t /*bytes*/) { return nullptr; }
  /// Between any two kinds of memory.
  virtual void copy(void* to, const void* from, std::size_t bytes, Stream stream) = 0;

  /// Both throw if queued work has failed.
  virtual void check() {}
  virtual void wait(Stream /*stream*/) {}
  /// Throws Refusal, once, if queued work was refused. A route's own waits must not, since the
  /// ranks would then throw at different places.
  virtual void raise_refusal() {}
  /// Lets `work` run beside whatever follows on `stream`. The result makes a stream wait for it.
  using Join = std::function<void(Stream)>;
  virtual Join fork(Stream stream, const std::function<void(Stream)>& work) {
    work(stream);
    return [](Stream /*stream*/) {};
  }
  /// Makes `stream` wait for all forked work, since kernels that wait for peers must not overlap.
  virtual void join_all(Stream /*stream*/) {}

  /// Makes averages of sums.
  virtual void divide(std::span<std::byte> sums, Dtype dtype, int divisor, Stream stream) = 0;
  virtual void sort_selections(const SelectionSort& sort, Stream stream) = 0;
  virtual void order_rows(const RowOrdering& ordering, Stream stream) = 0;
  virtual void write_labels(const Labelling& labelling, Stream stream) = 0;
  virtual void read_labels(const LabelReading& reading, Stream stream) = 0;
  virtual void pack_records(const Picking& picking, Stream stream) = 0;
  virtual void unpack_records(const Picking& picking, Stream stream) = 0;
  /// If there is a culprit, the host throws Refusal. A GPU picks no rows, and keeps the refusal.
  virtual void pick_rows(const Picking& picking, Stream stream) = 0;

  /// Before the first of the calls below.
  virtual void start_row_kernels() {}
  /// For a shape that casts. The rows keep their order.
  virtual void cast_tokens(std::byte* to, const std::byte* tokens, std::size_t count,
                           const MoeShape& shape, Stream stream) = 0;
  /// Each token goes to its places in `to`, as a dispatched row.
  virtual void scatter_tokens(std::byte* to, const std::byte* tokens, const Places& places,
                              const MoeShape& shape, Stream stream) = 0;
  virtual void scatter_rows(std::byte* to, const std::byte* from, const Places& places,
                            std::size_t row_bytes, Stream stream) = 0;
  /// Row `i` of `to` comes from the `i`th place in `from`.
  virtual void gather_rows(std::byte* to, const std::byte* from, const Places& places,
                           std::size_t row_bytes, Stream stream) = 0;
  /// Each row of `sums` becomes the weighted sum of the `rows` at its places.
  virtual void sum_rows(std::byte* sums, const std::byte* rows, const Places& places,
                        const float* weights, const MoeShape& shape, Stream stream) = 0;

 private:
  std::map<std::string, std::string> choices_;
  ThreadPool threads_;
};

/// The host, with one thread.
std::shared_ptr<Device> make_host_device();
/// The host, with the options' threads in threads(), which run `shm`'s kernels on rows.
std::shared_ptr<Device> make_host_device(const CommOptions& options);
/// The host, with the options' threads in Kokkos, which runs the work on rows.
std::shared_ptr<Device> make_kokkos_device(const CommOptions& options);

/// Memory that grows to the largest size asked for, and then loses its content.
class Scratch {
 public:
  explicit Scratch(Device& device) : device_(device) {}

  std::byte* get() const { return memory_.get(); }
  std::byte* reserve(std::size_t bytes) {
    if (bytes > bytes_ || !memory_) {
      memory_.reset();
      memory_ = device_.allocate(bytes);
      bytes_ = bytes;
    }
    return get();
  }

 private:
  Device& device_;
  Buffer memory_;
  std::size_t bytes_ = 0;
};

/// A small array that both the host and the device work on. On the host it is one and the same.
/// The stream must have finished a copy before the host's side is used again.
template <class T>
class Mirror {
 public:
  Mirror(Device& device, std::size_t capacity)
      : device_(device),
        capacity_(capacity),
        memory_(device.allocate(capacity * sizeof(T))),
        twin_(device.allocate_twin(capacity * sizeof(T))) {}

  T* device() const { return reinterpret_cast<T*>(memory_.get()); }
  std::span<T> host() const {
    return {twin_ ? reinterpret_cast<T*>(twin_.get()) : device(), capacity_};
  }
  void push(std::size_t count, Stream stream) const {
    if (twin_) device_.copy(memory_.get(), twin_.get(), count * sizeof(T), stream);
  }
  /// Where the host can read `values` of the device, once it has waited for the stream.
  std::span<const T> fetch(const T* values, std::size_t count, Stream stream) const {
    if (!twin_) return {values, count};
    device_.copy(twin_.get(), values, count * sizeof(T), stream);
    return host().first(count);
  }

 private:
  Device& device_;
  std::size_t capacity_;
  Buffer memory_;
  Buffer twin_;
};

}  // namespace moebench::comm
