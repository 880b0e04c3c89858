#include <hwloc.h>

#include <atomic>
#include <chrono>
#include <numeric>
#include <thread>

#include "base/blocks.hpp"
#include "base/host_memory.hpp"
#include "comm/shm/coll/node_collectives.hpp"
#include "comm/shm/domains.hpp"
#include "reference.hpp"
#include "support/fixtures.hpp"

namespace moebench::test {
namespace {

constexpr std::size_t stress_segment_bytes = 1 << 17;

/// Random calls back to back in one piece of memory, with random delays and nothing else to keep
/// the ranks in step. Returns the first wrong call, or "".
std::string stress(Mailboxes& mailboxes, const std::vector<std::byte*>& segments,
                   const Hierarchy& hierarchy, int calls) {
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
  ThreadPool threads(1);
  std::vector<std::byte*> swap_buffers = segments;
  for (std::byte*& buffer : swap_buffers) buffer += stress_segment_bytes;
  NodeCollectives collectives(mailboxes, swap_buffers, buffers, members, hierarchy, threads);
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
      layout = random_call(shared, call.ranks,
                           i % 200 == 130 ? 200 : stress_segment_bytes / 8 >> shared.below(4));
    if (i % 200 == 130) layout.op = i / 200 % 2 == 0 ? CollOp::broadcast : CollOp::reduce;
    const CollVariant variant = i % 200 < 130
                                    ? collective_variants[shared.below(collective_variants.size())]
                                    : CollVariant();
    std::byte* in = slot.get() + layout.input(rank).offset;
    std::byte* out = slot.get() + layout.output(rank).offset;
    std::ranges::copy(input_of(layout, rank, i), in);
    if (own.below(16) == 0) std::this_thread::sleep_for(std::chrono::microseconds(own.below(500)));
    const std::vector<std::size_t> counts = layout.counts(rank);
    Collective asked = layout.call();
    asked.send_counts = asked.receive_counts = counts;
    call.assign(asked, in, out, {});
    collectives.use(
        NodeCollectives::nearest(variant, call.op, call.size, call.in_place, call.ranks));
    collectives.start(call);
    collectives.finish(call);
    const Bytes expected = output_of(layout, rank, i);
    if (first_wrong.empty() && !std::equal(expected.begin(), expected.end(), out))
      first_wrong = fmt::format("call {}: {}", i, describe(layout));
  }
  return first_wrong;
}

/// Threads in place of ranks, so that ThreadSanitizer sees both sides of every flag.
class Node {
 public:
  explicit Node(int ranks) : Node(Domains(ranks)) {}
  explicit Node(const Domains& domains)
      : capacity_(NodeCollectives::payload_capacity(domains.size())), names_(domains.size()) {
    const auto ranks = static_cast<int>(domains.size());
    std::iota(names_.begin(), names_.end(), 10);
    for (int rank = 0; rank < ranks; ++rank) {
      hierarchies.emplace_back(domains, rank);
      boxes_.push_back(memory_.emplace_back(allocate_host(Mailboxes::bytes_for(capacity_))).get());
      segments.push_back(memory_
                             .emplace_back(allocate_host(stress_segment_bytes +
                                                         NodeCollectives::swap_bytes(ranks)))
                             .get());
    }
  }

  Mailboxes mailboxes(int rank, double timeout = 120) const {
    WaitPolicy policy{true, timeout};
    for (const Level& level : hierarchies[rank].tree) policy.rounds.push_back(level.partners);
    return {boxes_, rank, capacity_, policy, names_};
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
  std::vector<Hierarchy> hierarchies;

 private:
  std::size_t capacity_;
  std::vector<int> names_;
  std::vector<Buffer> memory_;
  std::vector<std::byte*> boxes_;
};

/// Ranks on those CPUs of a machine in hwloc's synthetic notation.
Domains domains_on(const char* machine, const std::vector<int>& cpus) {
  hwloc_topology_t topology = nullptr;
  hwloc_topology_init(&topology);
  hwloc_topology_set_synthetic(topology, machine);
  hwloc_topology_load(topology);
  std::vector<cpu_set_t> sets(cpus.size());
  for (std::size_t rank = 0; rank < cpus.size(); ++rank) CPU_SET(cpus[rank], &sets[rank]);
  Domains domains = domains_in(topology, sets);
  hwloc_topology_destroy(topology);
  return domains;
}

constexpr const char* two_sockets = "pack:2 numa:2 l3:4 core:8 pu:1";

TEST(Hierarchy, FollowsTheMachineAndNotTheRanksOrder) {
  using Parts = std::vector<std::vector<int>>;
  const Hierarchy hierarchy(domains_on(two_sockets, {0, 64, 1, 65, 8, 127}), 2);
  ASSERT_EQ(hierarchy.by_domain.size(), 4U);
  EXPECT_EQ(hierarchy.by_domain[0].parts, (Parts{{0}, {2}})) << "an L3 cache";
  EXPECT_EQ(hierarchy.by_domain[1].parts, (Parts{{0, 2}, {4}})) << "a NUMA node";
  EXPECT_EQ(hierarchy.by_domain[2].parts, (Parts{{0, 2, 4}})) << "a socket";
  EXPECT_EQ(hierarchy.by_domain[3].parts, (Parts{{0, 2, 4}, {1, 3, 5}}));
  EXPECT_THAT(hierarchy.by_domain[3].partners, ElementsAre(2, 3));
  EXPECT_EQ(hierarchy.flat.at(0).parts.size(), 6U);
}

TEST(Flags, ChangingCallsBackToBackWithDelays) {
  for (const Domains& domains :
       {Domains(2), Domains(3), domains_on(two_sockets, {0, 64, 1, 65, 8, 127, 2, 3, 4})}) {
    const Node node(domains);
    node.run([&](Mailboxes& mailboxes) {
      EXPECT_EQ(stress(mailboxes, node.segments, node.hierarchies[mailboxes.rank()], 600), "");
    });
  }
}

/// The most lines that a rank fetches from others in one small call on evenly spread ranks. The
/// ranks work side by side, so those are the critical path.
std::uint64_t remote_lines(int ranks, const Collective& collective, Method method) {
  constexpr int calls = 2 * Mailboxes::depth;
  std::vector<int> cpus(ranks);
  for (int rank = 0; rank < ranks; ++rank) cpus[rank] = rank * 128 / ranks;
  const Node node(domains_on(two_sockets, cpus));
  std::vector<std::uint64_t> lines(ranks);
  node.run([&](Mailboxes& mailboxes) {
    PeerBuffers buffers(mailboxes.rank(), {});
    ThreadPool threads(1);
    NodeCollectives collectives(mailboxes, {}, buffers, cpus, node.hierarchies[mailboxes.rank()],
                                threads);
    collectives.use({method});
    Call call;
    call.rank = mailboxes.rank();
    call.ranks = ranks;
    for (int i = 0; i < calls; ++i) {
      auto value = static_cast<float>(call.rank + i);
      call.assign(collective, &value, &value, {});
      collectives.start(call);
      collectives.finish(call);
      EXPECT_TRUE(call.count == 0 ||
                  static_cast<int>(value) == ranks * (ranks - 1) / 2 + ranks * i);
    }
    lines[call.rank] = ceil_div(mailboxes.remote_lines(), calls);
  });
  return std::ranges::max(lines);
}

TEST(Hierarchy, TheRemoteLinesOfSmallCallsGrowWithTheLogarithm) {
  for (const Collective& call : {Collective{.count = 1}, Collective{.op = CollOp::barrier}}) {
    EXPECT_EQ(remote_lines(8, call, Method::tree), 3U);
    EXPECT_EQ(remote_lines(32, call, Method::tree), 6U);
    EXPECT_EQ(remote_lines(128, call, Method::tree), 9U);
  }
  EXPECT_EQ(remote_lines(32, {.count = 1}, Method::mailbox), 31U);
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
