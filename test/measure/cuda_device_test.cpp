#include <gtest/gtest.h>

#include "base/error.hpp"
#include "kernels/cpu/patterns.hpp"
#include "measure/cuda/device.hpp"
#include "measure/device/host_device.hpp"

namespace moebench::test {
namespace {

using Bytes = std::vector<std::byte>;

std::string text(const Verdict& verdict) {
  if (!verdict) return "right";
  return fmt::format("row {} element {}: {} for {}", verdict->row, verdict->element, verdict->found,
                     verdict->expected);
}

class SimulatedDevice : public testing::Test {
 protected:
  Buffer uploaded(const Bytes& bytes) {
    Buffer buffer = gpu.allocate(bytes.size());
    gpu.upload(buffer.get(), bytes);
    return buffer;
  }
  Bytes downloaded(const Buffer& buffer, std::size_t bytes) {
    Bytes copy(bytes);
    gpu.download(copy, buffer.get());
    return copy;
  }

  /// `check` must pass `right` on the GPU, and describe a flipped bit there as the host does.
  void expect_like_host(const Bytes& right,
                        const std::function<Verdict(Checks&, const std::byte*)>& check) {
    EXPECT_EQ(text(check(gpu.checks(), uploaded(right).get())), "right");
    for (const std::size_t at : {std::size_t{0}, right.size() / 2 + 5, right.size() - 1}) {
      Bytes wrong = right;
      wrong[at] ^= std::byte{1};
      const std::string on_host = text(check(*host, wrong.data()));
      EXPECT_NE(on_host, "right");
      EXPECT_EQ(text(check(gpu.checks(), uploaded(wrong).get())), on_host) << "byte " << at;
    }
  }

  Poller poller{60, true};
  CudaDevice gpu{poller, 2, 4096};
  std::unique_ptr<Checks> host = make_host_checks();
  const std::vector<RowPattern> rows{{11, 0}, {12, 0x5a5a}, {13, 7}};
};

TEST_F(SimulatedDevice, NamesAWrongElementOfAPattern) {
  Bytes right(1002);
  host->fill_pattern(right, 7);
  expect_like_host(right, [&](Checks& checks, const std::byte* data) {
    return checks.check_pattern({data, right.size()}, 7, Dtype::bf16);
  });
}

TEST_F(SimulatedDevice, NamesAWrongElementOfARepeatedPeriod) {
  Bytes period(104), right(1000);
  host->fill_pattern(period, 3);
  host->fill_repeating(right, period);
  const Buffer on_gpu = uploaded(period);
  expect_like_host(right, [&](Checks& checks, const std::byte* data) {
    const std::byte* own = &checks == host.get() ? period.data() : on_gpu.get();
    return checks.check_repeating({data, right.size()}, {own, period.size()}, Dtype::fp64);
  });
}

TEST_F(SimulatedDevice, NamesAWrongRowOrSum) {
  const MoeShape shape{.hidden = 70, .dtype = Dtype::fp16};
  Bytes right(rows.size() * shape.value_row_bytes());
  host->fill_rows(right.data(), shape, rows);
  expect_like_host(right, [&](Checks& checks, const std::byte* data) {
    return checks.check_rows(data, shape, rows);
  });

  const std::vector<SumPattern> sums{{1, {2, -3}}, {2, {1}}, {3, {0, 5}}};
  for (std::size_t i = 0; i < sums.size(); ++i)
    cpu::fill_sum(&right[i * shape.value_row_bytes()], shape, sums[i]);
  expect_like_host(right, [&](Checks& checks, const std::byte* data) {
    return checks.check_sums(data, shape, sums);
  });
}

TEST_F(SimulatedDevice, NamesTheElementOrTheScaleOfASmallBlock) {
  // The scales of 70 channels start at byte 72 in MXFP8, and at 36 in FP4.
  for (const auto& [dtype, at, flip, message] :
       {std::tuple{Dtype::mxfp8, 32, 0x02, "element 32: -?384 .* for -?448 "},
        {Dtype::mxfp8, 74, 0x80, "element 64: .* for the scale 0.0625 .0x7b."},
        {Dtype::mxfp4, 16, 0x01, "element 32: -?4 .0x[6e]. for -?6 "},
        {Dtype::mxfp4, 16, 0x80, "element 33: "},
        {Dtype::mxfp4, 37, 0x01, "element 32: 16 .0x83. for the scale 8 .0x82."},
        {Dtype::nvfp4, 40, 0x01, "element 64: 4.5 .0x49. for the scale 4 .0x48."}}) {
    const MoeShape shape{.hidden = 70, .dtype = dtype};
    Bytes row(shape.dispatch_row_bytes());
    cpu::fill_dispatched(row.data(), shape, rows[0].key);
    row.at(at) ^= static_cast<std::byte>(flip);
    const Buffer output = gpu.allocate(shape.value_row_bytes());
    EXPECT_THAT(text(gpu.checks().check_and_transform(uploaded(row).get(), output.get(), shape,
                                                      {rows.data(), 1})),
                testing::ContainsRegex(message));
  }
}

TEST_F(SimulatedDevice, NamesAWrongCodeOrScaleAndStillWritesRightOutputs) {
  const MoeShape shape{.hidden = 200, .dtype = Dtype::fp8};
  Bytes right(rows.size() * shape.dispatch_row_bytes());
  for (std::size_t i = 0; i < rows.size(); ++i)
    cpu::fill_dispatched(&right[i * shape.dispatch_row_bytes()], shape, rows[i].key);
  Bytes outputs(rows.size() * shape.value_row_bytes());
  expect_like_host(right, [&](Checks& checks, const std::byte* data) {
    if (&checks == host.get()) return checks.check_and_transform(data, outputs.data(), shape, rows);
    const Buffer on_gpu = gpu.allocate(outputs.size());
    Verdict verdict = checks.check_and_transform(data, on_gpu.get(), shape, rows);
    EXPECT_EQ(text(host->check_rows(downloaded(on_gpu, outputs.size()).data(), shape, rows)),
              "right");
    return verdict;
  });
}

TEST_F(SimulatedDevice, AGraphCopiesWhatIsThereAtEachReplay) {
  const Buffer from = gpu.allocate(4);
  const Buffer to = gpu.allocate(4);
  const auto replay =
      gpu.main_queue().capture([&] { gpu.main_queue().copy(to.get(), from.get(), 4); });
  for (const Bytes& values : {Bytes(4, std::byte{1}), Bytes(4, std::byte{2})}) {
    gpu.upload(from.get(), values);
    replay();
    EXPECT_EQ(downloaded(to, 4), values);
  }
}

TEST_F(SimulatedDevice, AWaitThatNeverEndsIsAnError) {
  try {
    poller.check_waiting("the copy", -1e9);
    FAIL() << "the wait went on";
  } catch (const RunError& error) {
    EXPECT_TRUE(std::string(error.what()).starts_with("the copy did not finish in 60 s"));
  }
}

}  // namespace
}  // namespace moebench::test
