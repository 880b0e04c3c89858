#include "comm/shm/coll/choices.hpp"

#include <algorithm>
#include <bit>
#include <cmath>

#include "base/cast.hpp"
#include "base/units.hpp"
#include "kernels/cpu/probe.hpp"

namespace moebench {
namespace {

constexpr const char* lane_piece_key = "piece";
/// No measurement is begun after this.
constexpr double measuring_seconds = 0.15;
/// The most memory that a node's measurement takes.
constexpr std::size_t measuring_bytes = 32 * mib;
constexpr std::size_t smallest_size = 64;
/// Below this size, calls are too short to time alone.
constexpr std::size_t batch_bytes = 128 * kib;

std::size_t number_of(CollVariant variant) {
  return std::ranges::find(collective_variants, variant) - collective_variants.begin();
}

/// What the choices rest on, over all nodes.
struct Machine {
  std::size_t ranks;
  std::size_t cache_bytes;
  bool has_tree;
  bool has_domains;
};

Machine largest_machine(const ShmNode& node) {
  std::array<double, 4> most{static_cast<double>(node.ranks->size()),
                             static_cast<double>(node.cache_bytes),
                             static_cast<double>(node.hierarchy.tree.size()),
                             static_cast<double>(node.hierarchy.by_domain.size())};
  node.all.max(most);
  return {static_cast<std::size_t>(most[0]), static_cast<std::size_t>(most[1]), most[2] > 1,
          most[3] > 1};
}

/// Times what one lane of an all-reduce between nodes does with its slice. Large pieces take the
/// fewest messages, and small ones stay in cache.
std::size_t measure_lane_piece(const Tuner& tuner, const ShmNode& node) {
  constexpr std::array<std::size_t, 3> sizes{4 * mib, mib, 256 * kib};
  const std::unique_ptr<MpiRanks> lane = node.all.split(node.ranks->rank() == 0 ? 0 : -1);
  std::vector<float> slice(lane ? sizes[0] / sizeof(float) : 0);
  std::vector<float> sum(slice.size());
  return tuner.fastest_piece(sizes, [&](std::size_t piece_bytes) {
    const auto count = narrow<int>(piece_bytes / sizeof(float));
    return seconds_for([&] {
      for (auto piece = slice.begin(); piece != slice.end(); piece += count) {
        std::copy_n(piece, count, sum.begin());
        check_mpi(
            MPI_Allreduce(MPI_IN_PLACE, sum.data(), count, MPI_FLOAT, MPI_SUM, lane->handle()),
            "MPI_Allreduce");
        std::copy_n(sum.begin(), count, piece);
      }
    });
  });
}

}  // namespace

/// Times a kind of call as a program makes it: on inputs that it has just written, and with outputs
/// that it has read since the last call.
class CollectiveChoices::Contest {
 public:
  Contest(const ShmNode& node, NodeCollectives& collectives, Buffer memory)
      : collectives_(collectives), memory_(std::move(memory)) {
    call_.rank = node.ranks->rank();
    call_.ranks = node.ranks->size();
  }

  double seconds(const Kind& kind, std::size_t size, CollVariant variant) {
    const bool blocks = gathers(kind.op) || scatters(kind.op) || transposes(kind.op);
    const Collective collective{kind.op, size / sizeof(float) / (blocks ? call_.ranks : 1)};
    const std::size_t stride = std::max(size, cpu::probe_unit_bytes);
    const std::size_t calls = std::clamp<std::size_t>(batch_bytes / stride, 1, 16);
    std::byte* inputs = memory_.get();
    std::byte* outputs = kind.in_place() ? inputs : inputs + calls * stride;
    double least = INFINITY;
    // The first pass finds the lines where the last variant left them.
    for (int pass = 0; pass < 3; ++pass) {
      cpu::write_all({inputs, calls * stride}, std::bit_cast<std::uint32_t>(1.0F));
      run({CollOp::barrier}, nullptr, nullptr, {});
      const double seconds = seconds_for([&] {
        // Backwards, or each call would prefetch the next one's input.
        for (std::size_t i = calls; i-- > 0;)
          run(collective, inputs + i * stride, outputs + i * stride, variant);
      });
      cpu::read_all({outputs, calls * stride});
      if (pass > 0) least = std::min(least, seconds);
    }
    return least;
  }

 private:
  void run(const Collective& collective, const std::byte* input, std::byte* output,
           CollVariant variant) {
    call_.assign(collective, input, output, route_);
    collectives_.use(
        NodeCollectives::nearest(variant, call_.op, call_.size, call_.in_place, call_.ranks));
    collectives_.start(call_);
    collectives_.finish(call_);
  }

  NodeCollectives& collectives_;
  Buffer memory_;
  RouteInfo route_;
  Call call_;
};

CollectiveChoices::CollectiveChoices(const Tuner& tuner, const ShmNode& node, PeerBuffers& buffers,
                                     const std::function<NodeCollectives&()>& collectives) {
  std::vector<std::string> keys;
  keys.reserve(kinds.size() + 1);
  for (const Kind& kind : kinds) keys.emplace_back(kind.key);
  keys.emplace_back(lane_piece_key);
  tuner.check_given(keys);
  if (const auto text = tuner.known(lane_piece_key))
    piece_bytes_ = parse_piece(*text, lane_piece_key);
  if (piece_bytes_ == 0 && node.all.nodes() > 1) piece_bytes_ = measure_lane_piece(tuner, node);
  if (piece_bytes_ > 0) tuner.record(lane_piece_key, std::to_string(piece_bytes_));
  std::vector<std::size_t> unknown;
  for (std::size_t i = 0; i < kinds.size(); ++i) {
    if (const std::optional<std::string> text = tuner.known(keys[i])) {
      tables_[i] = SizeTable::parse(*text, collective_variant_names, keys[i]);
      tuner.record(keys[i], tables_[i].text(collective_variant_names));
    } else {
      unknown.push_back(i);
    }
  }
  if (unknown.empty()) return;

  const Machine machine = largest_machine(node);
  const auto nearest = [&](const Kind& kind, std::size_t size, CollVariant variant) {
    if (variant.method == Method::tree && !machine.has_tree) variant.method = Method::mailbox;
    if (variant.method == Method::levels && !machine.has_domains) variant.method = Method::push;
    return NodeCollectives::nearest(variant, kind.op, size, kind.in_place(), machine.ranks);
  };
  // Where nothing is measured, small calls take the fewest signals, and large ones the least
  // traffic.
  for (const std::size_t i : unknown) {
    tables_[i] = SizeTable(number_of(nearest(kinds[i], 0, {Method::tree})));
    tables_[i].set_from(4 * kib, number_of(nearest(kinds[i], 0, {Method::levels})));
  }

  const std::size_t largest = std::bit_floor(
      std::max(std::min(machine.cache_bytes, measuring_bytes / machine.ranks) / 2, batch_bytes));
  std::optional<Contest> contest;
  for (std::size_t size = smallest_size; size <= largest; size *= 2) {
    for (const std::size_t i : unknown) {
      const Kind& kind = kinds[i];
      // Only the commonest kind is worth the time for every size.
      const bool dense = i == 0;
      if (!dense && std::countr_zero(size) % 2 != 0) continue;
      if (kind.op == CollOp::barrier && size > smallest_size) continue;
      // By now the signals count for little, so the method that has led keeps its lead.
      const bool settled = size > 2 * batch_bytes;
      const Method leader = nearest(kind, size, collective_variants[tables_[i].at(size)]).method;
      std::vector<std::size_t> rivals;
      for (const CollVariant variant : collective_variants) {
        if (nearest(kind, size, variant) == variant && (!settled || variant.method == leader))
          rivals.push_back(number_of(variant));
      }
      if (!tuner.has_time(measuring_seconds)) break;
      if (!contest) contest.emplace(node, collectives(), buffers.allocate(2 * largest));
      const std::vector<double> times =
          tuner.compare(rivals, dense && !settled ? 3 : 1, [&](std::size_t rival) {
            return contest->seconds(kind, size, collective_variants[rival]);
          });
      tables_[i].set_from(size == smallest_size ? 0 : size / 4 * (dense ? 3 : 2),
                          rivals[std::ranges::min_element(times) - times.begin()]);
    }
  }

  for (const std::size_t i : unknown) {
    // Operands past the caches would only be fetched to be overwritten and evicted.
    const std::size_t past = std::bit_ceil(std::max(machine.cache_bytes / 2, 16 * kib) + 1) / 4 * 3;
    CollVariant last = collective_variants[tables_[i].at(past)];
    last.stores = cpu::Stores::streaming;
    if (is_mailed(last.method)) last.method = Method::levels;
    if (kinds[i].op != CollOp::barrier && !kinds[i].in_place())
      tables_[i].set_from(past, number_of(nearest(kinds[i], past, last)));
    tuner.record(keys[i], tables_[i].text(collective_variant_names));
  }
}

}  // namespace moebench
