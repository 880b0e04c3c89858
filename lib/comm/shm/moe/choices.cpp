#include "comm/shm/moe/choices.hpp"

#include <algorithm>
#include <array>
#include <bit>
#include <numeric>

#include "base/dtype.hpp"
#include "base/random.hpp"
#include "base/strings.hpp"
#include "base/units.hpp"

namespace moebench {
namespace {

constexpr std::array<std::string_view, 4> moe_method_names{"pull", "push", "push-plain",
                                                           "push-streaming"};
/// These serve every shape that has no key of its own.
constexpr const char* piece_key = "moe.piece";
constexpr const char* common_key = "moe.method";
/// No size is begun after this, and each takes about three times as long as all before it.
constexpr double moe_measuring_seconds = 0.04;
/// The most rows that a rank and a node write in a timed dispatch, and the most tokens.
constexpr std::size_t most_timed_rank_bytes = 32 * mib;
constexpr std::size_t most_timed_node_bytes = 256 * mib;
constexpr std::size_t most_timed_tokens = 1024;

constexpr std::size_t number_of(MoeMethod method) { return static_cast<std::size_t>(method); }

std::size_t bytes_a_token(const MoeShape& shape) {
  return std::max<std::size_t>(shape.topk * shape.value_row_bytes(), 1);
}

/// A power of two. Moes whose capacities round down to the same one share their choices.
std::size_t tried_tokens(const MpiRanks& all, const MoeRoom& room) {
  std::size_t bytes = most_timed_rank_bytes;
  for (int node = 0; node < all.nodes(); ++node)
    bytes = std::min(bytes, most_timed_node_bytes / all.members(node).size());
  return std::bit_floor(std::min(
      {std::ranges::max(room.tokens_of), most_timed_tokens, bytes / bytes_a_token(room.shape)}));
}

/// Times a layer as a program runs it: on tokens that it has just written, with a new routing, and
/// with experts that read their rows and write their outputs. Their time counts too, or a method
/// could win by leaving the rows far from them.
class LayerTrial {
 public:
  LayerTrial(MoeSlot& slot, const MoeRoom& room, const ShmNode& node, comm::Device& host)
      : slot_(slot),
        room_(room),
        node_(node),
        threads_(host.threads()),
        tokens_(host.allocate(tried_tokens(node.all, room) * room.shape.value_row_bytes())),
        weights_(tried_tokens(node.all, room) * room.shape.topk, 1),
        random_(node.all.rank()) {}

  /// The selections go round `holders`. Each rank must be in the lists of as many ranks as its own
  /// list has, at different places, so that none gets more rows than one rank makes.
  double seconds(std::size_t tokens, std::span<const int> holders) {
    tokens = std::min(tokens, room_.tokens);
    route(tokens, holders);
    std::fill_n(tokens_.get(), tokens * room_.shape.value_row_bytes(), std::byte{0});
    node_.ranks->barrier();
    return seconds_for([&] {
      slot_.start_dispatch({tokens, tokens_.get(), ids_.data(), weights_.data()}, nullptr, false);
      slot_.finish_dispatch(nullptr);
      const Dispatched handle = slot_.buffers();
      run_experts(handle);
      slot_.start_combine(handle.outputs, tokens_.get(), nullptr, false);
      slot_.finish_combine(nullptr);
    });
  }

 private:
  void route(std::size_t tokens, std::span<const int> holders) {
    const Blocks experts(room_.shape.experts, node_.all.size());
    ids_.assign(tokens * room_.shape.topk, -1);
    const std::size_t selections = std::min(ids_.size(), std::ranges::min(room_.rows_of));
    for (std::size_t i = 0; i < selections; ++i) {
      const int holder = holders[i % holders.size()];
      if (experts.size(holder) == 0) continue;
      ids_[i] =
          static_cast<std::int32_t>(experts.first(holder) + random_.below(experts.size(holder)));
    }
  }

  void run_experts(const Dispatched& handle) {
    const std::size_t row_bytes = room_.shape.dispatch_row_bytes();
    const std::size_t value_bytes = room_.shape.value_row_bytes();
    const std::size_t rows =
        std::reduce(handle.expert_counts, handle.expert_counts + room_.experts);
    threads_.run(rows, ceil_div(mib, value_bytes), [&](std::size_t first, std::size_t end) {
      // One byte of each line moves it as surely as all would.
      const std::byte* row = handle.rows + first * row_bytes;
      std::byte* const last = handle.outputs + end * value_bytes;
      const std::size_t step = cache_line_bytes * row_bytes / value_bytes;
      for (std::byte* at = handle.outputs + first * value_bytes; at < last;
           at += cache_line_bytes, row += step) {
        *at = *static_cast<const volatile std::byte*>(row) & std::byte{0};
      }
    });
  }

  MoeSlot& slot_;
  const MoeRoom& room_;
  const ShmNode& node_;
  ThreadPool& threads_;
  Buffer tokens_;
  std::vector<float> weights_;
  std::vector<std::int32_t> ids_;
  Random random_;
};

SizeTable measure_methods(MoeChoices& choices, MoeSlot& slot, const MoeRoom& room,
                          const ShmNode& node, const Tuner& tuner, comm::Device& host,
                          std::size_t most_pulled) {
  const std::size_t largest = tried_tokens(node.all, room);
  const std::size_t cached =
      std::ranges::min(node.all.all_gather(node.cache_bytes)) / bytes_a_token(room.shape);
  // Where nothing is measured, pulling pays if a token has several rows on each rank.
  const bool merges = most_pulled > 0 && room.shape.topk >= 2 * node.all.neighbours().size();
  SizeTable table(number_of(merges ? MoeMethod::pull : MoeMethod::push_prefetched));

  std::vector<int> holders(node.all.neighbours().begin(), node.all.neighbours().end());
  std::ranges::rotate(holders, holders.begin() + node.ranks->rank());
  std::optional<LayerTrial> trial;
  std::size_t measured = 0;
  for (std::size_t tokens = std::countr_zero(largest) % 2 == 0 ? 1 : 2;
       tokens <= largest && tuner.has_time(moe_measuring_seconds); tokens *= 4) {
    if (!trial) trial.emplace(slot, room, node, host);
    std::vector<std::size_t> rivals(moe_method_names.size() - (tokens <= most_pulled ? 0 : 1));
    std::iota(rivals.begin(), rivals.end(), moe_method_names.size() - rivals.size());
    // Of two that tie, the one that leaves the caches alone is better for rows that do not fit.
    if (tokens > cached) std::ranges::reverse(rivals);
    const std::vector<double> times =
        tuner.compare(rivals, tokens <= cached / 8 ? 5 : 3, [&](std::size_t rival) {
          choices.methods = SizeTable(rival);
          // The caches must be as this method leaves them.
          if (tokens <= cached) trial->seconds(tokens, holders);
          return trial->seconds(tokens, holders);
        });
    table.set_from(measured == 0 ? 0 : tokens / 2, rivals[winner_of(times)]);
    measured = tokens;
  }

  // Rows that pass the caches would only be fetched to be overwritten and evicted. The last winner
  // knows better only if its rows did so by far.
  const std::size_t past = std::max(2 * cached, measured) + 1;
  if (measured <= 4 * cached && past < 2 * std::bit_floor(std::ranges::max(room.tokens_of)))
    table.set_from(past, number_of(MoeMethod::push_streaming));
  return table;
}

/// Times a layer whose tokens go to another node.
std::size_t measure_piece(MoeChoices& choices, MoeSlot& slot, const MoeRoom& room,
                          const ShmNode& node, const Tuner& tuner, comm::Device& host) {
  const MpiRanks& all = node.all;
  const std::size_t row_bytes = room.shape.value_row_bytes();
  const std::size_t tokens =
      std::min(tried_tokens(all, room), ceil_div(2 * piece_sizes.back(), row_bytes));
  std::vector<std::size_t> rivals{piece_sizes[0]};
  while (rivals.size() < piece_sizes.size() && rivals.back() < tokens * row_bytes)
    rivals.push_back(piece_sizes[rivals.size()]);

  int shift = 1;
  while (all.node_of()[shift] == all.node_of()[0]) ++shift;
  const std::array holders{(all.rank() + shift) % all.size(), all.rank()};
  LayerTrial trial(slot, room, node, host);
  return tuner.fastest_piece(rivals, [&](std::size_t piece_bytes) {
    choices.piece_bytes = piece_bytes;
    return trial.seconds(tokens, holders);
  });
}

/// What the caller fixed for this shape or for all, or else what was recorded for this shape.
/// Nothing unless every rank has the same, since a subset's records reach only its ranks.
/// Collective.
std::optional<std::string> known_to_all(MpiRanks& ranks, const CommOptions& options,
                                        const Tuner& tuner, const std::string& key,
                                        const std::string& common) {
  const bool is_common = options.choices.contains(common) && !options.choices.contains(key);
  const std::optional<std::string> text = tuner.known(is_common ? common : key);
  return ranks.agree(text == ranks.broadcast(text.value_or(""), 0)) ? text : std::nullopt;
}

}  // namespace

void check_moe_choices(const CommOptions& options) {
  for (const auto& [key, value] : options.choices) {
    if (key == piece_key || (key.starts_with("moe.") && key.ends_with(".piece"))) {
      parse_piece(value, key);
    } else if (key == common_key || (key.starts_with("moe.") && key.find(".hidden") != key.npos)) {
      SizeTable::parse(value, moe_method_names, key);
    } else if (key.starts_with("moe.")) {
      throw std::invalid_argument(
          fmt::format("'{}' is not known; choose from {}, {} or a name that a run has recorded",
                      excerpt(key), common_key, piece_key));
    }
  }
}

std::size_t moe_trial_bytes(const MpiRanks& all, const MoeRoom& room) {
  return tried_tokens(all, room) * (room.shape.value_row_bytes() + 8 * room.shape.topk);
}

void choose_for_moe(MoeChoices& choices, MoeSlot& slot, const MoeRoom& room, const ShmNode& node,
                    const CommOptions& options, comm::Device& host, std::size_t most_pulled) {
  MpiRanks& ranks = node.all;
  const MoeShape& shape = room.shape;
  const Tuner tuner(ranks, options, host);
  const std::string key = fmt::format(
      "moe.{}.hidden{}.top{}of{}.ranks{}.tokens{}", name_of(shape.dtype), shape.hidden, shape.topk,
      shape.experts, ranks.size(), std::bit_floor(std::ranges::max(room.tokens_of)));

  const auto methods = known_to_all(ranks, options, tuner, key, common_key);
  choices.methods = methods ? SizeTable::parse(*methods, moe_method_names, key)
                            : measure_methods(choices, slot, room, node, tuner, host, most_pulled);
  tuner.record(key, choices.methods.text(moe_method_names));
  if (ranks.nodes() == 1) return;

  const auto piece = known_to_all(ranks, options, tuner, key + ".piece", piece_key);
  choices.piece_bytes = piece ? parse_piece(*piece, piece_key)
                              : measure_piece(choices, slot, room, node, tuner, host);
  tuner.record(key + ".piece", std::to_string(choices.piece_bytes));
}

}  // namespace moebench
