#include <optional>

#include "kernels/cuda/patterns.hpp"
#include "measure/cuda/device.hpp"
#include "measure/device/host_device.hpp"

namespace moebench {
namespace {

using Bytes = std::span<const std::byte>;

/// Kernels fill, and find the first wrong byte. Only then is the data around it fetched, for the
/// host's checks to describe.
class CudaChecks final : public Checks {
 public:
  explicit CudaChecks(CudaDevice& device) : device_(device) {}

  void fill_pattern(std::span<std::byte> data, std::uint32_t key) override {
    finish(cuda::sweep_pattern(stream(), filling(data.data()), data.size(), key));
  }

  Verdict check_pattern(Bytes data, std::uint32_t key, Dtype dtype) override {
    const auto wrong =
        outcome(cuda::sweep_pattern(stream(), checking(data.data()), data.size(), key));
    if (!wrong) return {};
    const std::size_t start = *wrong - *wrong % 8;
    const auto piece = fetch(data.data() + start, std::min<std::size_t>(data.size() - start, 8));
    const std::uint32_t shifted = key + static_cast<std::uint32_t>(start / 4) * pattern_step;
    Difference difference = host_->check_pattern(piece, shifted, dtype).value_or(unsteady(0));
    difference.element += start / size_of(dtype);
    return difference;
  }

  void fill_repeating(std::span<std::byte> data, Bytes period) override {
    finish(cuda::sweep_repeating(stream(), filling(data.data()), data.size(), period.data(),
                                 period.size()));
  }

  Verdict check_repeating(Bytes data, Bytes period, Dtype dtype) override {
    const auto wrong = outcome(cuda::sweep_repeating(stream(), checking(data.data()), data.size(),
                                                     period.data(), period.size()));
    if (!wrong) return {};
    const std::size_t size = size_of(dtype);
    const std::size_t start = *wrong - *wrong % size;
    Difference difference =
        host_
            ->check_repeating(fetch(&data[start], size),
                              fetch(&period[start % period.size()], size), dtype)
            .value_or(unsteady(0));
    difference.element = start / size;
    return difference;
  }

  void fill_rows(std::byte* rows, const MoeShape& shape,
                 std::span<const RowPattern> patterns) override {
    finish(cuda::sweep_rows(stream(), filling(rows), shape, stage(patterns), patterns.size()));
  }

  Verdict check_rows(const std::byte* rows, const MoeShape& shape,
                     std::span<const RowPattern> patterns) override {
    return in_row(outcome(cuda::sweep_rows(stream(), checking(rows), shape, stage(patterns),
                                           patterns.size())),
                  rows, shape.value_row_bytes(), [&](const std::byte* row, std::size_t index) {
                    return host_->check_rows(row, shape, patterns.subspan(index, 1));
                  });
  }

  Verdict check_and_transform(const std::byte* rows, std::byte* outputs, const MoeShape& shape,
                              std::span<const RowPattern> patterns) override {
    const RowPattern* staged = stage(patterns);
    Verdict verdict = in_row(
        outcome(cuda::sweep_dispatched(stream(), checking(rows), shape, staged, patterns.size())),
        rows, shape.dispatch_row_bytes(), [&](const std::byte* row, std::size_t index) {
          std::vector<std::byte> output(shape.value_row_bytes());
          return host_->check_and_transform(row, output.data(), shape, patterns.subspan(index, 1));
        });
    finish(cuda::sweep_rows(stream(), filling(outputs), shape, staged, patterns.size()));
    return verdict;
  }

  void fill_sums(std::byte* sums, const MoeShape& shape,
                 std::span<const SumPattern> patterns) override {
    finish(cuda::sweep_sums(stream(), filling(sums), shape, stage(patterns), patterns.size()));
  }

  Verdict check_sums(const std::byte* sums, const MoeShape& shape,
                     std::span<const SumPattern> patterns) override {
    return in_row(outcome(cuda::sweep_sums(stream(), checking(sums), shape, stage(patterns),
                                           patterns.size())),
                  sums, shape.value_row_bytes(), [&](const std::byte* row, std::size_t index) {
                    return host_->check_sums(row, shape, patterns.subspan(index, 1));
                  });
  }

 private:
  cudaStream_t stream() const { return device_.stream(); }
  cuda::Sweep filling(std::byte* data) const { return cuda::filling(data, device_.sms()); }
  cuda::Sweep checking(const std::byte* data) const {
    check_cuda(cudaMemsetAsync(first_wrong_.get(), 0xff, sizeof(std::uint64_t), stream()),
               "cudaMemsetAsync");
    return cuda::checking(data, reinterpret_cast<std::uint64_t*>(first_wrong_.get()),
                          device_.sms());
  }

  void finish(cudaError_t launch) const {
    check_cuda(launch, "the refill kernel");
    device_.main_queue().synchronize();
  }

  /// The offset of the first wrong byte, if any.
  std::optional<std::size_t> outcome(cudaError_t launch) const {
    check_cuda(launch, "the check kernel");
    std::uint64_t offset = 0;
    device_.download(std::as_writable_bytes(std::span(&offset, 1)), first_wrong_.get());
    return offset == cuda::nothing_wrong ? std::nullopt : std::optional<std::size_t>(offset);
  }

  template <class Pattern>
  const Pattern* stage(std::span<const Pattern> patterns) {
    if (patterns.size_bytes() > staging_bytes_) {
      staging_bytes_ = 2 * patterns.size_bytes();
      staging_ = allocate_gpu(staging_bytes_);
    }
    device_.upload(staging_.get(), std::as_bytes(patterns));
    return reinterpret_cast<const Pattern*>(staging_.get());
  }

  std::vector<std::byte> fetch(const std::byte* data, std::size_t bytes) const {
    std::vector<std::byte> copy(bytes);
    device_.download(copy, data);
    return copy;
  }

  Verdict in_row(std::optional<std::size_t> wrong, const std::byte* rows, std::size_t row_bytes,
                 const std::function<Verdict(const std::byte*, std::size_t)>& describe) const {
    if (!wrong) return {};
    const std::size_t row = *wrong / row_bytes;
    Difference difference =
        describe(fetch(rows + row * row_bytes, row_bytes).data(), row).value_or(unsteady(0));
    difference.row = row;
    return difference;
  }

  CudaDevice& device_;
  std::unique_ptr<Checks> host_ = make_host_checks();
  Buffer first_wrong_ = allocate_gpu(sizeof(std::uint64_t));
  Buffer staging_;
  std::size_t staging_bytes_ = 0;
};

}  // namespace

std::unique_ptr<Checks> make_cuda_checks(CudaDevice& device) {
  return std::make_unique<CudaChecks>(device);
}

}  // namespace moebench
