#include <algorithm>
#include <cstring>
#include <numeric>
#include <vector>

#include "base/blocks.hpp"
#include "base/error.hpp"
#include "base/host_memory.hpp"
#include "comm/api/device.hpp"
#include "comm/api/moe_slot.hpp"
#include "comm/shm/moe/row_lists.hpp"
#include "kernels/cpu/reduce.hpp"
#include "kernels/portable/host.hpp"
#include "moebench/comm.hpp"

namespace moebench::comm {
namespace {

std::span<const std::int32_t> all_of(const Places& places) {
  return {places.rows, places.count * places.fanout};
}

std::size_t threads_of(const CommOptions& options) {
  if (options.threads < 1) throw std::invalid_argument("threads must be at least 1");
  return options.threads;
}

class HostDevice : public Device {
 public:
  using Device::Device;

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
  void sort_selections(const SelectionSort& sort, Stream /*stream*/) override {
    const std::span ids(sort.ids, sort.selections);
    const std::size_t experts = sort.experts;
    std::fill_n(sort.counts, experts + 1, 0);
    for (const std::int32_t id : ids) {
      if (id != -1) ++sort.counts[std::min<std::size_t>(static_cast<std::uint32_t>(id), experts)];
    }
    if (sort.counts[experts] != 0) return;
    cursors_.clear();
    const Blocks dealt(experts, sort.ranks);
    for (int rank = 0, place = 0; rank < sort.ranks; ++rank) {
      for (const int count : std::span(sort.counts + dealt.first(rank), dealt.size(rank))) {
        cursors_.push_back({place, rank + 1});
        place += count;
      }
    }
    for (std::size_t i = 0; i < ids.size(); ++i) {
      const std::int32_t id = ids[i];
      const std::int32_t place = id < 0 ? -1 : cursors_[id].place++;
      sort.places[i] = place;
      if (id >= 0) sort.lists[place + cursors_[id].gap] = static_cast<std::int32_t>(i);
    }
  }
  void order_rows(const RowOrdering& ordering, Stream /*stream*/) override {
    const RowRun* const end = ordering.runs + ordering.run_count;
    int source = 0;
    for (const RowRun* run = ordering.runs; run != end; ++run) {
      const std::size_t after = run[1].ordered;
      std::int32_t place = run->received;
      for (std::size_t row = run->ordered; row < after; ++row, ++place) {
        ordering.order[row] = place;
        ordering.origins[2 * row] = source;
        ordering.origins[2 * row + 1] = ordering.lists[place + source + 1];
      }
      if (++source == ordering.ranks) source = 0;
    }
  }
  void write_labels(const Labelling& labelling, Stream /*stream*/) override {
    // The compiler keeps a copy in registers, since no store can change it.
    const Labelling job = labelling;
    std::fill_n(job.expert_counts, job.own_experts, 0);
    for (std::size_t token = 0; token < job.tokens; ++token) job.label(token);
  }
  void read_labels(const LabelReading& reading, Stream /*stream*/) override {
    const LabelReading job = reading;
    for (std::size_t row = 0, rows = *job.row_count; row < rows; ++row)
      job.read(row, [&](std::uint32_t expert, int amount) { job.expert_counts[expert] += amount; });
  }
  void pack_records(const Picking& picking, Stream /*stream*/) override {
    const Picking job = picking;
    for (std::size_t token = 0; token < job.padded; ++token) job.pack(token);
  }
  void unpack_records(const Picking& picking, Stream /*stream*/) override {
    const Picking job = picking;
    for (std::size_t token = 0; token < job.gathered(); ++token) job.unpack(token);
  }
  void pick_rows(const Picking& picking, Stream /*stream*/) override {
    const Picking job = picking;
    if (const int rank = job.culprit(); rank >= 0)
      uphold(job.has_unknown_expert() ? Objection::unknown_expert : Objection::too_many_rows, rank);
    std::int32_t* own = job.counts + job.dealt().first(job.rank);
    std::copy_n(own, job.dealt().size(job.rank), job.expert_counts);
    const std::int32_t first = std::reduce(job.counts, own);
    const std::int32_t rows = job.rows_of(job.rank);
    for (std::size_t token = 0; token < job.gathered(); ++token) job.pick(token, first, rows);
  }

  void start_row_kernels() override { portable::start(); }
  void cast_tokens(std::byte* to, const std::byte* tokens, std::size_t count, const MoeShape& shape,
                   Stream /*stream*/) override {
    portable::cast_rows(to, tokens, count, shape);
  }
  void scatter_tokens(std::byte* to, const std::byte* tokens, const Places& places,
                      const MoeShape& shape, Stream stream) override {
    const std::size_t row_bytes = shape.dispatch_row_bytes();
    if (shape.casts()) {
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
  /// An expert's next place, and how far its list entries lie beyond their places.
  struct Cursor {
    std::int32_t place;
    std::int32_t gap;
  };

  std::vector<Cursor> cursors_;
  Scratch cast_{*this};
};

/// What gathering needs, by the kernels and threads that the direct route has too.
class ShmDevice final : public HostDevice {
 public:
  explicit ShmDevice(const CommOptions& options)
      : HostDevice(threads_of(options), options.on_thread_start),
        cache_bytes_(options.cache_bytes) {}

  void start_row_kernels() override {}
  void cast_tokens(std::byte* to, const std::byte* tokens, std::size_t count, const MoeShape& shape,
                   Stream /*stream*/) override {
    RowCopies copies(shape, threads());
    copies.reset(true, stores_for(count * shape.dispatch_row_bytes()));
    for (std::size_t token = 0; token < count; ++token) {
      copies.add_target(to + token * shape.dispatch_row_bytes());
      copies.close(tokens + token * shape.value_row_bytes());
    }
    copies.run();
  }
  void scatter_rows(std::byte* to, const std::byte* from, const Places& places,
                    std::size_t row_bytes, Stream /*stream*/) override {
    const std::span<const std::int32_t> all = all_of(places);
    RowCopies copies({.hidden = row_bytes, .dtype = Dtype::uint8}, threads());
    copies.reset(false, stores_for((all.size() - std::ranges::count(all, -1)) * row_bytes));
    for (std::size_t row = 0; row < places.count; ++row) {
      bool wanted = false;
      for (const std::int32_t place : all.subspan(row * places.fanout, places.fanout)) {
        if (place < 0) continue;
        copies.add_target(to + place * row_bytes);
        wanted = true;
      }
      // A listed row is fetched ahead, even without a target.
      if (wanted) copies.close(from + row * row_bytes);
    }
    copies.run();
  }
  void sum_rows(std::byte* sums, const std::byte* rows, const Places& places, const float* weights,
                const MoeShape& shape, Stream /*stream*/) override {
    const std::size_t row_bytes = shape.value_row_bytes();
    RowSums list(shape, threads());
    list.reset(stores_for(places.count * row_bytes));
    for (std::size_t row = 0; row < places.count; ++row) {
      for (std::size_t i = row * places.fanout; i < (row + 1) * places.fanout; ++i) {
        if (places.rows[i] >= 0) list.add_row(rows + places.rows[i] * row_bytes, weights[i]);
      }
      list.close(sums + row * row_bytes);
    }
    list.run();
  }

 private:
  RowStores stores_for(std::size_t bytes) const {
    return bytes > cache_bytes_ ? RowStores::streaming : RowStores::prefetched;
  }

  std::size_t cache_bytes_;
};

class KokkosDevice final : public HostDevice {
 public:
  explicit KokkosDevice(const CommOptions& options) {
    // A program that wants no threads may still start Kokkos itself, until it makes a Moe.
    if (threads_of(options) == 1) return;
    portable::start(options.threads, options.on_thread_start);
    if (workers() == options.threads) return;
    const char* cause = portable::is_serial() ? "has none; build with a Kokkos for OpenMP"
                                              : "had been started with that number";
    record_fallback("threads",
                    fmt::format("a rank works with {} and not {}, since Kokkos {} {}", workers(),
                                options.threads, portable::describe(), cause));
  }

  int workers() const override { return portable::threads(); }
};

}  // namespace

std::shared_ptr<Device> make_host_device() { return std::make_shared<HostDevice>(); }

std::shared_ptr<Device> make_host_device(const CommOptions& options) {
  return std::make_shared<ShmDevice>(options);
}

std::shared_ptr<Device> make_kokkos_device(const CommOptions& options) {
  return std::make_shared<KokkosDevice>(options);
}

}  // namespace moebench::comm
