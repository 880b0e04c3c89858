#pragma once

#include <bit>
#include <cstdint>

#include "base/blocks.hpp"

// The all-gather route's work on ids and weights, on arrays in a device's memory. The host and the
// GPU run this same code. A token's *record* is its top-k ids, their weights, and any label.

namespace moebench {

/// From each rank's records to the places of this rank's rows. The steps are pack(), the gather,
/// unpack(), a SelectionSort of all `ids`, and pick().
struct Picking {
  std::size_t topk = 0;
  std::size_t label_words = 0;
  std::size_t experts = 0;
  std::int32_t rank = 0;
  std::int32_t ranks = 1;
  /// The rows that each rank has room for.
  const std::int32_t* room = nullptr;
  /// The tokens that every rank is padded to, and this rank's own.
  std::size_t padded = 0;
  std::size_t own_tokens = 0;
  const std::int32_t* own_ids = nullptr;
  const float* own_weights = nullptr;
  const std::int32_t* own_labels = nullptr;
  /// Of all gathered tokens.
  std::int32_t* records = nullptr;
  std::int32_t* ids = nullptr;
  float* weights = nullptr;
  /// As the sort leaves them. pick() turns the places into this rank's rows, or -1.
  std::int32_t* counts = nullptr;
  std::int32_t* places = nullptr;
  std::int32_t* expert_counts = nullptr;
  /// For each row its label, or without labels two words as in RowOrigin.
  std::int32_t* origins = nullptr;

  constexpr std::size_t record_words() const { return 2 * topk + label_words; }
  constexpr std::size_t gathered() const { return padded * ranks; }
  constexpr Blocks dealt() const { return {experts, static_cast<std::size_t>(ranks)}; }

  /// For this rank's tokens and their padding, which selects nothing.
  constexpr void pack(std::size_t token) const {
    std::int32_t* words = records + (rank * padded + token) * record_words();
    const bool real = token < own_tokens;
    for (std::size_t slot = 0; slot < topk; ++slot) {
      words[slot] = real ? own_ids[token * topk + slot] : -1;
      words[topk + slot] = real ? std::bit_cast<std::int32_t>(own_weights[token * topk + slot]) : 0;
    }
    for (std::size_t i = 0; real && i < label_words; ++i)
      words[2 * topk + i] = own_labels[token * label_words + i];
  }

  constexpr void unpack(std::size_t token) const {
    const std::int32_t* words = records + token * record_words();
    for (std::size_t slot = 0; slot < topk; ++slot) {
      ids[token * topk + slot] = words[slot];
      weights[token * topk + slot] = std::bit_cast<float>(words[topk + slot]);
    }
  }

  constexpr std::int32_t rows_of(std::int32_t holder) const {
    const std::int32_t* first = counts + dealt().first(holder);
    std::int32_t rows = 0;
    for (std::size_t i = 0, size = dealt().size(holder); i < size; ++i) rows += first[i];
    return rows;
  }

  /// Every rank sees all ids, so all come to the same refusal without a message.
  constexpr bool has_unknown_expert() const { return counts[experts] != 0; }
  /// The first rank that names an unknown expert, or else that lacks room; -1 if there is none.
  constexpr std::int32_t culprit() const {
    for (std::size_t i = 0; has_unknown_expert() && i < gathered() * topk; ++i) {
      if (static_cast<std::uint32_t>(ids[i]) + 1 > experts)
        return static_cast<std::int32_t>(i / (padded * topk));
    }
    for (std::int32_t holder = 0; holder < ranks; ++holder) {
      if (rows_of(holder) > room[holder]) return holder;
    }
    return -1;
  }

  /// This rank has the sorted rows from `first` on, and takes `rows` of them.
  constexpr void pick(std::size_t token, std::uint32_t first, std::uint32_t rows) const {
    const std::size_t source = token / padded;
    const std::int32_t* label = records + token * record_words() + 2 * topk;
    for (std::size_t i = token * topk; i < (token + 1) * topk; ++i) {
      const std::size_t row = static_cast<std::uint32_t>(places[i]) - first;
      places[i] = row < rows ? static_cast<std::int32_t>(row) : -1;
      if (row >= rows) continue;
      for (std::size_t word = 0; word < label_words; ++word)
        origins[row * label_words + word] = label[word];
      if (label_words > 0) continue;
      origins[2 * row] = static_cast<std::int32_t>(source);
      origins[2 * row + 1] = static_cast<std::int32_t>(i - source * padded * topk);
    }
  }
};

}  // namespace moebench
