#pragma once

#include <array>
#include <vector>

#include "bench/layer/bounded.hpp"
#include "bench/layer/experts.hpp"

namespace moebench {

/// With longer rows, the first product's sums of small whole numbers would not be exact in FP32.
inline constexpr std::size_t most_layer_width = 65536;

/// Experts whose results can be foreseen for a thousandth of their work. Tokens and weights repeat
/// with short prime periods under pseudo-random signs, and so then do all results. One period of
/// each is computed here.
class Miniature {
 public:
  static constexpr std::size_t hidden_period = 11;
  static constexpr std::size_t inner_period = 7;
  static constexpr std::uint32_t hidden_signs = 1;
  static constexpr std::uint32_t inner_signs = 2;

  using Row = std::array<Bounded, hidden_period>;
  using Inner = std::array<Bounded, inner_period>;
  /// One period of the gate, up and down matrices, row after row.
  template <class T>
  using Tables = std::array<std::array<T, hidden_period * inner_period>, 3>;
  using Entries = Tables<Periodic::Entry>;

  /// Of one row's backward pass.
  struct Gradients {
    Row token;
    Bounded weight;
  };

  /// It has the weights of `experts` over all ranks.
  Miniature(const ExpertsShape& shape, std::size_t experts, std::uint64_t seed);

  /// Elements that every format of rows holds exactly.
  Row token(std::uint64_t key) const;
  Row output_gradient(std::uint64_t key) const;

  const Entries& weights(std::size_t expert) const { return weights_[expert]; }
  Row forward(std::size_t expert, const Row& token) const;
  /// Adds to `of_weights` if that is not null.
  Gradients backward(std::size_t expert, const Row& token, const Row& of_output, double weight,
                     Tables<BoundedSum>* of_weights) const;

  /// The gate, up and down matrices, each with the pattern that its table gives it.
  static std::array<std::pair<Matrix, Periodic>, 3> patterns(const ExpertWeights& matrices,
                                                             const Entries& tables);

 private:
  enum Part { gate, up, down };

  /// The products along a token, which are exact.
  double project(const Entries& tables, Part part, std::size_t inner, const Row& row) const;

  ExpertsShape shape_;
  /// How often each place of a period comes up.
  std::array<double, hidden_period> hidden_counts_{};
  std::array<double, inner_period> inner_counts_{};
  std::vector<Entries> weights_;
};

/// Adds one period of a row to a table.
void append_row(std::vector<Periodic::Entry>& table, std::span<const Bounded> row);
Periodic::Entry entry_of(Bounded number);

}  // namespace moebench
