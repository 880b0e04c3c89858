#include <algorithm>
#include <map>
#include <numeric>

#include "cases.hpp"
#include "moe_node.hpp"
#include "reference.hpp"

namespace moebench::testing {
namespace {

using cuda::Team;

struct Job {
  MoeShape shape;
  /// Of each rank.
  std::vector<std::size_t> tokens;
  /// The ranks on the node under test. The others reach it through these, in turn.
  std::vector<int> members;
  int blocks = 0;
  /// The rows that each member has room for; 0 is enough for any routing.
  std::size_t capacity = 0;
};

/// One rank's inputs.
struct Batch {
  std::vector<std::int32_t> ids;
  std::vector<float> weights;
  Bytes values;
};

/// Runs a node's dispatch and combine on virtual ranks, and checks them.
class Node {
 public:
  Node(const Job& job, const cuda::MoeVariant& variant)
      : job_(job),
        shape_(job.shape),
        size_(static_cast<int>(job.members.size())),
        ranks_(size_),
        sources_(size_) {
    const auto count = static_cast<int>(job.tokens.size());
    for (int member = 0; member < size_; ++member) sources_[member] = {job.members[member]};
    std::size_t selections = 0;
    for (int rank = 0; rank < count; ++rank) {
      selections += job.tokens[rank] * shape_.topk;
      if (std::count(job.members.begin(), job.members.end(), rank) > 0) continue;
      sources_[rank % size_].push_back(rank);
    }
    cuda::Moe common{.sizes = {shape_, count, 0, variant.merged}, .variant = variant};
    for (const auto& sources : sources_) {
      std::size_t carried = 0;
      for (const int source : sources) carried += job.tokens[source];
      common.sizes.most_carried = std::max(common.sizes.most_carried, carried);
    }
    for (int member = 0; member < size_; ++member) {
      memory_.emplace_back(common.sizes, size_, job.capacity > 0 ? job.capacity : selections);
      common.holders.at(member) = memory_.back().holder(job.members[member]);
    }
    for (int member = 0; member < size_; ++member) calls_.push_back(call_of(member, common));
  }

  VirtualRanks& ranks() { return ranks_; }

  /// Draws and uploads new inputs and expert outputs.
  void draw() {
    batches_.clear();
    for (const std::size_t tokens : job_.tokens) {
      Batch& batch = batches_.emplace_back();
      batch.values = random_values(random_, shape_.value_dtype(), tokens * shape_.hidden);
      for (std::size_t i = 0; i < tokens * shape_.topk; ++i) {
        const auto id = static_cast<std::int32_t>(random_.below(shape_.experts));
        batch.ids.push_back(random_.below(8) == 0 ? -1 : id);
        batch.weights.push_back(static_cast<float>(random_.unit()));
      }
    }
    for (int member = 0; member < size_; ++member) upload(member);
  }

  /// Dispatch, the experts and combine, with one member behind before each kernel.
  VirtualRanks::Work round_trip(int late) const {
    return [this, late](cudaStream_t stream, const Team& team) {
      cuda::Moe moe = calls_[team.rank].moe;
      moe.team = team;
      moe.refusal = team.timeout.word;
      const int blocks = job_.blocks > 0 ? job_.blocks : blocks_each(size_);
      if (team.rank == late) fall_behind(stream);
      ok(cuda::moe_layout(stream, moe, blocks));
      if (team.rank == late) fall_behind(stream);
      ok(cuda::moe_dispatch(stream, moe, blocks));
      copy_in_turn(stream, calls_[team.rank].rows_seen, memory_[team.rank].rows);
      if (team.rank == late) fall_behind(stream);
      copy_in_turn(stream, memory_[team.rank].outputs, calls_[team.rank].fresh_outputs);
      ok(cuda::moe_combine(stream, moe, blocks));
    };
  }

  void check() const {
    std::vector<Bytes> outputs(size_);
    Places places;
    for (int member = 0; member < size_; ++member) {
      outputs[member] = memory_[member].outputs.get();
      check_dispatch(member, outputs[member], places);
    }
    for (int member = 0; member < size_; ++member) check_combine(member, places);
  }

 private:
  /// The expert's output for each source and selection.
  using Places = std::map<std::pair<int, std::size_t>, const std::byte*>;

  struct Call {
    cuda::Moe moe;
    Memory messages, numbers, rows_seen, fresh_outputs;
  };

  /// A relayed token's number at its source, which is not its place in the message.
  static std::int32_t number_of(std::size_t token) { return static_cast<int>(2 * token + 1); }

  Call call_of(int member, cuda::Moe moe) const {
    std::vector<cuda::RelayedMessage> messages;
    std::vector<std::int32_t> numbers;
    for (const int source : std::span(sources_[member]).subspan(1)) {
      messages.push_back({source, static_cast<std::uint32_t>(numbers.size()),
                          static_cast<std::uint32_t>(job_.tokens[source])});
      for (std::size_t i = 0; i < job_.tokens[source]; ++i) numbers.push_back(number_of(i));
    }
    const MoeMember& mine = memory_[member];
    moe.expert_counts = mine.expert_counts.data<std::int32_t>();
    moe.own = mine.own(job_.tokens[job_.members[member]]);
    const std::size_t selections = moe.own.count * shape_.topk;
    const std::size_t bytes = moe.own.count * shape_.value_row_bytes();
    moe.relayed = {numbers.size(), moe.own.ids + selections, moe.own.weights + selections,
                   moe.own.rows + bytes, moe.own.sums + bytes};
    Call call{moe, Memory(messages), Memory(numbers), Memory(mine.rows.size()),
              Memory(mine.outputs.size())};
    call.moe.messages = call.messages.data<cuda::RelayedMessage>();
    call.moe.message_count = static_cast<int>(messages.size());
    call.moe.relayed_numbers = call.numbers.data<std::int32_t>();
    return call;
  }

  void upload(int member) {
    Batch all;
    for (const int source : sources_[member]) {
      const Batch& batch = batches_[source];
      all.ids.insert(all.ids.end(), batch.ids.begin(), batch.ids.end());
      all.weights.insert(all.weights.end(), batch.weights.begin(), batch.weights.end());
      const bool own = source == job_.members[member];
      append(all.values, own ? batch.values : dispatched(batch.values, shape_));
    }
    memory_[member].ids.put(all.ids);
    memory_[member].weights.put(all.weights);
    memory_[member].tokens.put(all.values);
    const Memory& outputs = calls_[member].fresh_outputs;
    const Dtype dtype = shape_.value_dtype();
    outputs.put(random_values(random_, dtype, outputs.size() / size_of(dtype)));
  }

  void check_dispatch(int member, const Bytes& outputs, Places& places) const {
    const Blocks dealt(shape_.experts, batches_.size());
    const std::size_t first = dealt.first(job_.members[member]);
    const std::size_t row_bytes = shape_.value_row_bytes();
    std::vector<std::int32_t> counts(dealt.size(job_.members[member]));
    std::vector<std::int32_t> origins;
    Bytes rows;
    for (std::size_t expert = 0; expert < counts.size(); ++expert) {
      for (int source = 0; source < static_cast<int>(batches_.size()); ++source) {
        const Batch& batch = batches_[source];
        const bool relayed = std::count(job_.members.begin(), job_.members.end(), source) == 0;
        for (std::size_t i = 0; i < batch.ids.size(); ++i) {
          if (batch.ids[i] != static_cast<std::int32_t>(first + expert)) continue;
          const std::size_t token = i / shape_.topk;
          const std::size_t selection =
              relayed ? number_of(token) * shape_.topk + i % shape_.topk : i;
          places[{source, i}] = &outputs[origins.size() / 2 * row_bytes];
          origins.insert(origins.end(), {source, static_cast<std::int32_t>(selection)});
          append(rows, dispatched(slice(batch.values, token * row_bytes, row_bytes), shape_));
          ++counts[expert];
        }
      }
    }
    const auto require_start = [&]<class T>(const Memory& memory, const std::vector<T>& expected,
                                            const char* what) {
      std::vector<T> found = memory.get<T>();
      found.resize(expected.size());
      require_equal(found, expected, what + context(member));
    };
    require_start(memory_[member].expert_counts, counts, "the counts");
    require_start(memory_[member].origins, origins, "the origins");
    require_start(calls_[member].rows_seen, rows, "the rows");
  }

  void check_combine(int member, const Places& places) const {
    const Bytes sums = memory_[member].sums.get();
    const std::byte* sum = sums.data();
    for (const int source : sources_[member]) {
      for (std::size_t token = 0; token < job_.tokens[source]; ++token) {
        std::vector<Term> terms;
        for (std::size_t i = token * shape_.topk; i < (token + 1) * shape_.topk; ++i) {
          const auto place = places.find({source, i});
          if (place != places.end()) terms.push_back({place->second, batches_[source].weights[i]});
        }
        require_sum(sum, terms, shape_, calls_[member].moe.variant.merged,
                    "the sums" + context(member));
        sum += shape_.value_row_bytes();
      }
    }
  }

  std::string context(int member) const {
    return " of member " + std::to_string(member) + ", " + describe(shape_);
  }

  Job job_;
  MoeShape shape_;
  int size_;
  VirtualRanks ranks_;
  Random random_{1};
  /// For each member, itself and then the ranks that it relays for.
  std::vector<std::vector<int>> sources_;
  std::vector<MoeMember> memory_;
  std::vector<Call> calls_;
  std::vector<Batch> batches_;
};

/// Plain, and with all that the GPU has. Each merged and not.
std::vector<cuda::MoeVariant> variants() {
  const bool bulk = cuda::moe_has_bulk_copies();
  return {{true}, {false}, {true, true, bulk, bulk, true}, {false, true, bulk, bulk, true}};
}

/// In each variant, and twice over the same memory.
void check_job(const Job& job, const std::vector<cuda::MoeVariant>& all = variants()) {
  for (const cuda::MoeVariant& variant : all) {
    Node node(job, variant);
    for (const int late : {0, static_cast<int>(job.members.size()) - 1}) {
      node.draw();
      node.ranks().run(node.round_trip(late));
      node.check();
    }
  }
}

KERNEL_CASE(moe_of_every_type) {
  for (const Dtype dtype : {Dtype::fp8, Dtype::bf16, Dtype::fp16, Dtype::fp32, Dtype::int32}) {
    check_job({{dtype == Dtype::fp8 ? 1536U : 520U, 7, 4, dtype}, {9, 20, 5}, {0, 1, 2}});
    check_job({{22U + size_of(dtype) / 2, 4, 3, dtype}, {6, 3}, {0, 1}});
  }
}

KERNEL_CASE(moe_of_odd_shapes) {
  // One rank; a rank with no tokens and one with no experts; no tokens at all.
  check_job({{64, 5, 2, Dtype::bf16}, {7}, {0}});
  check_job({{1094, 3, 2, Dtype::fp8}, {5, 0, 3, 4}, {0, 1, 2, 3}});
  check_job({{8, 4, 2, Dtype::bf16}, {0, 0}, {0, 1}});
  // More slots than a warp has lanes, and more experts on a rank than the layout takes at a time.
  check_job({{8, 600, 37, Dtype::fp32}, {3, 70}, {0, 1}});
}

KERNEL_CASE(moe_in_one_block_takes_many_rounds) {
  check_job({{8, 6, 3, Dtype::bf16}, {150, 20, 140}, {0, 1, 2}, 1});
}

KERNEL_CASE(moe_relays_for_other_nodes) {
  check_job({{512, 20, 6, Dtype::fp8}, {4, 9, 0, 6, 12, 3, 5}, {1, 4}});
  check_job({{5, 6, 2, Dtype::fp16}, {4, 3, 5}, {2}});
}

KERNEL_CASE(moe_of_fp8_rows_that_start_at_any_word) {
  check_job({{2880, 5, 3, Dtype::fp8}, {6, 4, 3}, {0, 2}});
}

KERNEL_CASE(moe_of_small_blocks_is_relayed_realigned_and_copied_in_bulk) {
  const bool bulk = cuda::moe_has_bulk_copies();
  for (const Dtype dtype : {Dtype::mxfp8, Dtype::mxfp4, Dtype::nvfp4}) {
    check_job({{1536, 6, 3, dtype, 0.37F}, {3, 2, 3}, {0, 2}, 1}, {{true, false, bulk, bulk}});
    check_job({{1107, 6, 3, dtype}, {2, 3, 4}, {0, 2}, 1}, {{.merged = true, .realigned = true}});
  }
}

KERNEL_CASE(moe_fused_with_plain_copies) {
  check_job({{512, 9, 4, Dtype::fp8}, {20, 7, 11}, {0, 1, 2}}, {{.merged = true, .fused = true}});
}

KERNEL_CASE(moe_in_bulk_reuses_its_slots) {
  const bool bulk = cuda::moe_has_bulk_copies();
  const std::vector<cuda::MoeVariant> both{{false, false, bulk, bulk}, {true, false, bulk, bulk}};
  check_job({{1536, 4, 3, Dtype::fp8}, {30, 25}, {0, 1}, 1}, both);
  // More rows of a token, and more senders to a holder, than a warp has slots.
  check_job({{16, 12, 20, Dtype::bf16}, std::vector<std::size_t>(6, 3), {0, 1, 2, 3, 4, 5}, 1},
            both);
}

KERNEL_CASE(moe_replays_from_a_graph) {
  for (const cuda::MoeVariant& variant : variants()) {
    Node node({{40, 6, 4, Dtype::bf16}, {8, 8}, {0, 1}}, variant);
    const auto replay = node.ranks().capture(node.round_trip(1));
    for (int turn = 0; turn < 3; ++turn) {
      node.draw();
      node.ranks().run(replay);
      node.check();
    }
  }
}

KERNEL_CASE(moe_reports_rows_that_do_not_fit) {
  for (const cuda::MoeVariant& variant : variants()) {
    Node node({.shape = {8, 4, 4, Dtype::bf16}, .tokens = {9, 9}, .members = {0, 1}, .capacity = 5},
              variant);
    node.draw();
    node.ranks().try_run(node.round_trip(0));
    require(node.ranks().failure().failure == cuda::Failure::too_many_rows, "nothing was reported");
  }
}

KERNEL_CASE(moe_on_more_members_than_a_warp_has_lanes) {
  // A real GPU runs at most 32 streams side by side.
  std::vector<int> members(std::min(cuda::most_peers, simulated() ? 34 : 16));
  std::iota(members.begin(), members.end(), 0);
  std::vector<std::size_t> tokens(members.size(), 1);
  tokens.back() = 3;
  // With 70 slots, most tokens have several rows on a member.
  const Job job{{8, members.size() + 3, 70, Dtype::bf16}, tokens, members, 1, 300};
  const bool bulk = cuda::moe_has_bulk_copies();
  for (const cuda::MoeVariant variant : {cuda::MoeVariant{true}, {true, true, bulk, bulk}}) {
    Node node(job, variant);
    node.draw();
    node.ranks().run(node.round_trip(members.back()));
    node.check();
  }
}

KERNEL_CASE(moe_on_eight_ranks) {
  // A real layer's rows would take the simulator minutes.
  const MoeShape shape{simulated() ? 128U : 7168U, 256, 8, Dtype::fp8};
  check_job({shape, std::vector<std::size_t>(8, simulated() ? 4 : 32), {0, 1, 2, 3, 4, 5, 6, 7}});
}

}  // namespace
}  // namespace moebench::testing
