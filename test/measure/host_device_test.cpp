#include <atomic>
#include <future>

#include "measure/device/host_device.hpp"
#include "support/fixtures.hpp"
#include "support/values.hpp"

namespace moebench::test {
namespace {

struct Host : testing::Test {
  std::unique_ptr<Device> device = make_host_device({.eviction_bytes = 4096});
  Checks& checks = device->checks();
};

TEST_F(Host, AWaitHoldsItsQueueButNotTheCallerOrOtherQueues) {
  const auto first = device->make_queue(), second = device->make_queue(),
             third = device->make_queue();
  const auto event = first->make_event(), mark = second->make_event();
  std::promise<void> gate;
  std::vector<int> order;
  first->submit([&](Stream /*stream*/) {
    gate.get_future().wait();
    order.push_back(1);
  });
  first->record(*event);
  second->wait_for(*event);
  second->submit([&](Stream /*stream*/) { order.push_back(2); });
  second->record(*mark);
  third->submit([&](Stream /*stream*/) { order.push_back(0); });
  // Recording again must not release the wait made before.
  third->record(*event);
  third->synchronize();
  EXPECT_TRUE(event->done());
  EXPECT_FALSE(mark->done());
  gate.set_value();
  device->synchronize();
  EXPECT_THAT(order, ElementsAre(0, 1, 2));
  EXPECT_TRUE(mark->done());
  EXPECT_GE(mark->us_since(*event), 0);
}

TEST_F(Host, AQueuesFailureReachesTheCallerAndItsEventsStillFire) {
  const auto queue = device->make_queue();
  const auto event = queue->make_event();
  queue->submit([](Stream /*stream*/) { throw RunError("broken"); });
  queue->record(*event);
  event->wait();
  EXPECT_THROW(queue->synchronize(), RunError);
  EXPECT_NO_THROW(queue->synchronize());
}

TEST_F(Host, AWrongElementIsNamedWithBothValues) {
  Bytes data(1000);
  checks.fill_pattern(data, 5);
  EXPECT_FALSE(checks.check_pattern(data, 5, Dtype::int64));
  const std::string expected = describe_element(Dtype::int64, data.data(), 87);
  data[700] ^= std::byte{1};
  const Verdict verdict = checks.check_pattern(data, 5, Dtype::int64);
  EXPECT_EQ(verdict->element, 87U);
  EXPECT_EQ(verdict->expected, expected);
  EXPECT_EQ(verdict->found, describe_element(Dtype::int64, data.data(), 87));

  const Bytes period = random_values(Dtype::fp32, 7, 1);
  checks.fill_repeating(data, period);
  EXPECT_FALSE(checks.check_repeating(data, period, Dtype::fp32));
  data[999] ^= std::byte{1};
  EXPECT_EQ(checks.check_repeating(data, period, Dtype::fp32)->element, 249U);
}

TEST_F(Host, AWrongRowIsNamedAndStillLeavesRightOutputs) {
  const MoeShape shape{.hidden = 100};
  const std::vector<RowPattern> tokens{{1, 0}, {2, 0}, {3, 0}},
      experts{{1, 0xff}, {2, 0xf0f0f0f0}, {3, 5}};
  Bytes rows(3 * shape.value_row_bytes());
  checks.fill_rows(rows.data(), shape, tokens);
  rows[200 + 2 * 77] ^= std::byte{1};
  const std::string found = describe_element(Dtype::bf16, rows.data(), 177);
  const Verdict verdict = checks.check_and_transform(rows.data(), rows.data(), shape, experts);
  EXPECT_EQ(verdict->row, 1U);
  EXPECT_EQ(verdict->element, 77U);
  EXPECT_EQ(verdict->found, found);
  EXPECT_FALSE(checks.check_rows(rows.data(), shape, experts));
}

}  // namespace
}  // namespace moebench::test
