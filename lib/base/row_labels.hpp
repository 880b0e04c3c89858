#pragma once

#include <bit>
#include <cstddef>
#include <cstdint>

// The rank layout's work before and after the rows move, on arrays in a device's memory. The host
// and the GPU run this same code. A token's *label* travels beside its row, and is these words:
// its rank, its number there, its top-k ids, and their weights.

namespace moebench {

constexpr std::size_t label_words(std::size_t topk) { return 2 + 2 * topk; }

/// Writes the labels of a rank's tokens, and finds the ranks that each goes to.
struct Labelling {
  std::size_t tokens = 0;
  std::size_t topk = 0;
  const std::int32_t* ids = nullptr;
  const float* weights = nullptr;
  std::int32_t rank = 0;
  std::int32_t ranks = 1;
  /// The rank of each of all `experts`.
  const std::int32_t* owners = nullptr;
  std::size_t experts = 0;
  std::int32_t* labels = nullptr;
  /// `fanout` for each token: its distinct ranks, and then -1. An unknown expert becomes an unknown
  /// rank, so that the route refuses it.
  std::int32_t* targets = nullptr;
  std::size_t fanout = 0;
  /// To be zeroed, for LabelReading to count in.
  std::int32_t* expert_counts = nullptr;
  std::size_t own_experts = 0;

  constexpr void label(std::size_t token) const {
    std::int32_t* words = labels + token * label_words(topk);
    std::int32_t* found = targets + token * fanout;
    words[0] = rank;
    words[1] = static_cast<std::int32_t>(token);
    std::size_t count = 0;
    bool unknown = false;
    for (std::size_t slot = 0; slot < topk; ++slot) {
      const std::int32_t id = ids[token * topk + slot];
      words[2 + slot] = id;
      words[2 + topk + slot] = std::bit_cast<std::int32_t>(weights[token * topk + slot]);
      if (static_cast<std::uint32_t>(id) >= experts) {
        unknown = unknown || id != -1;
        continue;
      }
      const std::int32_t owner = owners[id];
      std::size_t repeats = 0;
      for (std::size_t i = 0; i < count; ++i) repeats += found[i] == owner ? 1 : 0;
      if (repeats == 0) found[count++] = owner;
    }
    while (count < fanout) found[count++] = -1;
    if (unknown) found[0] = ranks;
  }
};

/// Turns the labels that have arrived into what a handle shows.
struct LabelReading {
  const std::int32_t* labels = nullptr;
  const std::int32_t* row_count = nullptr;
  std::size_t most_rows = 0;
  std::size_t topk = 0;
  /// This rank's.
  std::uint32_t first_expert = 0;
  std::uint32_t experts = 0;
  /// Two words for each row, as in RowOrigin.
  std::int32_t* origins = nullptr;
  std::int32_t* ids = nullptr;
  float* weights = nullptr;
  std::int32_t* expert_counts = nullptr;

  /// Calls `count(expert, amount)` for each slot, with the expert's number on this rank and 1, or
  /// with 0 and 0. A branch there would be mispredicted for every other slot.
  template <class Count>
  constexpr void read(std::size_t row, Count count) const {
    const std::int32_t* words = labels + row * label_words(topk);
    std::size_t first_slot = 0;
    for (std::size_t slot = topk; slot-- > 0;) {
      const std::int32_t id = words[2 + slot];
      const std::uint32_t expert = static_cast<std::uint32_t>(id) - first_expert;
      const std::int32_t here = expert < experts ? 1 : 0;
      ids[row * topk + slot] = id | (here - 1);
      weights[row * topk + slot] = std::bit_cast<float>(here * words[2 + topk + slot]);
      first_slot = here != 0 ? slot : first_slot;
      count(here * expert, here);
    }
    origins[2 * row] = words[0];
    origins[2 * row + 1] = static_cast<std::int32_t>(words[1] * topk + first_slot);
  }
};

}  // namespace moebench
