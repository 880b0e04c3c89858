#pragma once

#include "bench/layer/miniature.hpp"
#include "bench/layer/moe_layer.hpp"
#include "bench/moe/draw.hpp"
#include "measure/trial.hpp"

namespace moebench {

/// The first element of `matrix` that is out of bounds, in words. `place` names a row.
Fault find_fault(Device& device, LayerKernels& kernels, const Matrix& matrix,
                 const Periodic& periodic, const std::function<std::string(std::size_t)>& place);

/// Makes a layer's inputs, and checks all that a pass leaves on this rank.
class LayerChecker {
 public:
  using Pass = MoeLayer::Pass;
  struct Sample {
    Pass pass = Pass::forward;
    /// Chooses the tokens and weights. A backward pass has that of its forward pass.
    std::uint64_t key = 0;
    /// For each micro-batch.
    std::span<const Draw> draws;
    /// Whether an exchange returns each row negated, and not as it came.
    bool negates = false;
  };

  LayerChecker(Device& device, LayerExperts& experts, const LayerShape& shape, int rank, int ranks,
               std::uint64_t seed);

  void fill_weights() const;
  void fill_inputs(const Sample& sample, const MoeLayer::Operands& operands) const;
  /// For an exchange that negates.
  void fill_outputs(const Sample& sample, const MoeLayer& layer) const;

  /// The experts' outputs, and after a backward pass the gradients of their weights.
  Fault check_experts(const Sample& sample, const MoeLayer& layer) const;
  /// What came back to this rank's tokens.
  Fault check_sums(const Sample& sample, const MoeLayer::Operands& operands) const;

 private:
  using Table = std::vector<Periodic::Entry>;
  using WeightSums = Miniature::Tables<BoundedSum>;
  /// A token of any rank.
  struct Token {
    int rank;
    std::size_t batch;
    std::size_t index;
  };

  std::uint64_t key_of(const Sample& sample, Token token) const;
  double weight_of(const Sample& sample, Token token, std::size_t slot) const;
  /// What the pass sends for a token.
  Miniature::Row input_of(const Sample& sample, Token token) const;
  /// What an expert returns for it, and in a backward pass the gradient of `weight`.
  Miniature::Gradients result_of(const Sample& sample, const Miniature& experts, std::size_t expert,
                                 Token token, double weight, WeightSums* of_weights) const;
  /// Of all rows of a micro-batch on this rank.
  Table outputs_of(const Sample& sample, std::size_t batch, std::span<WeightSums> of_weights) const;
  template <class Visit>
  void for_each_token(const Visit& visit) const;

  Fault check_batch(const Sample& sample, std::size_t batch, const Dispatched& handle,
                    std::span<WeightSums> of_weights) const;
  Fault check_shared(const Sample& sample, const Matrix& outputs) const;
  Fault check_gradients(const ExpertWeights& gradients, const WeightSums& sums, std::size_t rows,
                        const std::string& owner) const;

  Device& device_;
  LayerExperts& experts_;
  LayerShape shape_;
  int rank_;
  std::size_t first_expert_;
  /// How many times the largest partial sum a combine's roundings can add up to.
  double roundings_;
  std::uint64_t seed_;
  Miniature routed_;
  Miniature shared_;
};

}  // namespace moebench
