#include <atomic>
#include <chrono>
#include <numeric>
#include <thread>

#include "base/host_memory.hpp"
#include "comm/shm/node_collectives.hpp"
#include "reference.hpp"
#include "support/fixtures.hpp"

namespace moebench::test {
namespace {

constexpr std::size_t stress_segment_bytes = 1 << 16;

/// Random calls back to back in one piece of memory, with random delays and nothing else to keep
/// the ranks in step. Returns the first wrong call, or "".
std::string stress(Mailboxes& mailboxes, const std::vector<std::byte*>& segments, int calls) {
  const int rank = mailboxes.rank();
  // The operands get the first half of a segment, and the staging area the second.
  std::size_t offset = 0;
  PeerBuffers buffers(rank, [&](std::size_t /*bytes*/) {
    PeerBuffers::Mapping mapping{segments, nullptr, stress_segment_bytes / 2};
    for (std::byte*& part : mapping.parts) part += offset;
    offset = stress_segment_bytes / 2;
    return mapping;
  });
  const Buffer slot = buffers.allocate(0);
  buffers.grow();
  std::vector<int> members(mailboxes.size());
  std::iota(members.begin(), members.end(), 0);
  NodeCollectives collectives(mailboxes, buffers, members);
  Random shared(7);
  Random own(rank);
  std::string first_wrong;
  CollLayout layout;
  Call call;
  call.rank = rank;
  call.ranks = mailboxes.size();
  for (int i = 0; i < calls; ++i) {
    // Long runs of one call let a rank that only posts get a whole ring ahead.
    if (i % 200 <= 130)
      layout = random_call(shared, call.ranks, i % 200 == 130 ? 200 : stress_segment_bytes / 5);
    if (i % 200 == 130) layout.op = i / 200 % 2 == 0 ? CollOp::broadcast : CollOp::reduce;
    const auto stores = shared.below(4) == 0 ? cpu::Stores::streaming : cpu::Stores::cached;
    std::byte* in = slot.get() + layout.input(rank).offset;
    std::byte* out = slot.get() + layout.output(rank).offset;
    std::ranges::copy(input_of(layout, rank, i), in);
    if (own.below(16) == 0) std::this_thread::sleep_for(std::chrono::microseconds(own.below(500)));
    const std::vector<std::size_t> counts = layout.counts(rank);
    Collective asked = layout.call();
    asked.send_counts = asked.receive_counts = counts;
    call.assign(asked, in, out, {});
    collectives.start(call);
    collectives.finish(call, stores);
    const Bytes expected = output_of(layout, rank, i);
    if (first_wrong.empty() && !std::equal(expected.begin(), expected.end(), out))
      first_wrong = fmt::format("call {}: {}", i, describe(layout));
  }
  return first_wrong;
}

/// Threads in place of ranks, so that ThreadSanitizer sees both sides of every flag.
class Node {
 public:
  explicit Node(int ranks) : capacity_(NodeCollectives::payload_capacity(ranks)), names_(ranks) {
    std::iota(names_.begin(), names_.end(), 10);
    for (int rank = 0; rank < ranks; ++rank) {
      boxes_.push_back(memory_.emplace_back(allocate_host(Mailboxes::bytes_for(capacity_))).get());
      segments.push_back(memory_.emplace_back(allocate_host(stress_segment_bytes)).get());
    }
  }

  Mailboxes mailboxes(int rank, double timeout = 120) const {
    return {boxes_, rank, capacity_, {true, timeout}, names_};
  }

  void run(const std::function<void(Mailboxes&)>& body) const {
    std::vector<std::thread> threads;
    threads.reserve(names_.size());
    for (const int name : names_) {
      threads.emplace_back([&, name] {
        Mailboxes own = mailboxes(name - 10);
        body(own);
      });
    }
    for (std::thread& thread : threads) thread.join();
  }

  std::vector<std::byte*> segments;

 private:
  std::size_t capacity_;
  std::vector<int> names_;
  std::vector<Buffer> memory_;
  std::vector<std::byte*> boxes_;
};

TEST(Flags, ChangingCallsBackToBackWithDelays) {
  for (const int ranks : {2, 3, 8}) {
    const Node node(ranks);
    node.run([&](Mailboxes& mailboxes) { EXPECT_EQ(stress(mailboxes, node.segments, 600), ""); });
  }
}

TEST(Flags, NoRankLeavesABarrierBeforeAllHaveEntered) {
  std::atomic<int> entered = 0;
  Node(5).run([&](Mailboxes& mailboxes) {
    for (int round = 1; round <= 200; ++round) {
      ++entered;
      mailboxes.barrier();
      EXPECT_GE(entered, 5 * round);
    }
  });
}

TEST(Flags, EveryWaitHasADeadlineAndNamesTheAbsentRank) {
  const auto times_out =
      testing::ThrowsMessage<RunError>(AllOf(HasSubstr("rank 11"), HasSubstr("timeout")));
  const Node node(2);
  Mailboxes waiting = node.mailboxes(0, 0.01);
  EXPECT_THAT([&] { waiting.barrier(); }, times_out);

  const Node other(2);
  Mailboxes posting = other.mailboxes(0, 0.01);
  for (std::size_t epoch = 0; epoch < Mailboxes::depth; ++epoch) posting.open();
  EXPECT_THAT([&] { posting.open(); }, times_out) << "it would overwrite a payload not yet read";
}

}  // namespace
}  // namespace moebench::test
