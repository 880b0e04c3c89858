#include "bench/layer/checker.hpp"

#include "base/dtype.hpp"
#include "base/random.hpp"

namespace moebench {
namespace {

/// A table with one period of each row.
Periodic token_rows(const std::vector<Periodic::Entry>& table) {
  return {.table = table.data(),
          .rows = table.size() / Miniature::hidden_period,
          .columns = Miniature::hidden_period,
          .column_key = Miniature::hidden_signs};
}

/// A route may round the partial sums of ranks and then those of nodes, and each level adds up to
/// twice the largest, before the last rounding. A reduce-scatter may round at each rank's term.
double combine_roundings(const LayerShape& shape, std::size_t ranks) {
  const std::size_t terms =
      shape.route == MoeRoute::allgather ? std::min(shape.moe.topk, ranks) : 0;
  return static_cast<double>(std::max<std::size_t>(5, 2 + terms));
}

}  // namespace

Fault find_fault(Device& device, LayerKernels& kernels, const Matrix& matrix,
                 const Periodic& periodic, const std::function<std::string(std::size_t)>& place) {
  const std::optional<std::size_t> index = kernels.find_wrong(matrix, periodic);
  if (!index) return {};
  std::array<std::byte, sizeof(float)> found{};
  const std::size_t size = size_of(matrix.dtype);
  device.download({found.data(), size}, matrix.data + *index * size);
  const std::size_t row = *index / matrix.columns;
  const std::size_t column = *index % matrix.columns;
  const Periodic::Entry wanted = periodic.at(row, column);
  return describe({.element = column,
                   .expected = fmt::format("{:.7g} within {:.2g}", wanted.value, wanted.error),
                   .found = describe_element(matrix.dtype, found.data(), 0)},
                  place(row));
}

LayerChecker::LayerChecker(Device& device, LayerExperts& experts, const LayerShape& shape, int rank,
                           int ranks, std::uint64_t seed)
    : device_(device),
      experts_(experts),
      shape_(shape),
      rank_(rank),
      first_expert_(Blocks(shape.moe.experts, ranks).first(rank)),
      roundings_(combine_roundings(shape, ranks)),
      seed_(seed),
      routed_(shape.routed(), shape.moe.experts, seed_from(seed, 0)),
      shared_(shape.shared(), shape.shared().count, seed_from(seed, 1)) {}

std::uint64_t LayerChecker::key_of(const Sample& sample, Token token) const {
  return seed_from(seed_, sample.key, token.rank, token.batch, token.index);
}

double LayerChecker::weight_of(const Sample& sample, Token token, std::size_t slot) const {
  // None is so small that its term could go missing in the rounding of the others.
  const auto step = static_cast<float>(seed_from(key_of(sample, token), slot) % 8);
  return (1 + step / 8) / static_cast<float>(shape_.moe.topk);
}

Miniature::Row LayerChecker::input_of(const Sample& sample, Token token) const {
  const std::uint64_t key = key_of(sample, token);
  return sample.pass == Pass::backward ? routed_.output_gradient(key) : routed_.token(key);
}

Miniature::Gradients LayerChecker::result_of(const Sample& sample, const Miniature& experts,
                                             std::size_t expert, Token token, double weight,
                                             WeightSums* of_weights) const {
  Miniature::Row input = input_of(sample, token);
  for (Bounded& element : input) element.value *= sample.negates ? -1 : 1;
  if (sample.pass == Pass::exchange) return {input};
  if (sample.pass == Pass::forward) return {experts.forward(expert, input)};
  return experts.backward(expert, routed_.token(key_of(sample, token)), input, weight, of_weights);
}

template <class Visit>
void LayerChecker::for_each_token(const Visit& visit) const {
  for (std::size_t batch = 0; batch < shape_.micro_batches; ++batch) {
    for (std::size_t index = 0; index < shape_.batches().size(batch); ++index)
      visit(Token{rank_, batch, index});
  }
}

void LayerChecker::fill_weights() const {
  const auto fill = [&](const Experts& experts, const Miniature& miniature, std::size_t first) {
    for (std::size_t expert = 0; expert < experts.shape().count; ++expert) {
      for (const auto& [matrix, periodic] :
           Miniature::patterns(experts.weights(expert), miniature.weights(first + expert)))
        experts_.kernels.fill(matrix, periodic);
    }
  };
  fill(experts_.routed, routed_, first_expert_);
  fill(experts_.shared, shared_, 0);
}

void LayerChecker::fill_inputs(const Sample& sample, const MoeLayer::Operands& operands) const {
  Table rows;
  std::vector<std::int32_t> ids;
  std::vector<float> weights;
  for_each_token([&](Token token) {
    append_row(rows, input_of(sample, token));
    for (std::size_t slot = 0; slot < shape_.moe.topk; ++slot) {
      ids.push_back(sample.draws[token.batch].ids[token.index * shape_.moe.topk + slot]);
      weights.push_back(static_cast<float>(weight_of(sample, token, slot)));
    }
  });
  experts_.kernels.fill(operands.rows, token_rows(rows));
  device_.upload(reinterpret_cast<std::byte*>(operands.ids), std::as_bytes(std::span(ids)));
  device_.upload(reinterpret_cast<std::byte*>(operands.weights), std::as_bytes(std::span(weights)));
}

LayerChecker::Table LayerChecker::outputs_of(const Sample& sample, std::size_t batch,
                                             std::span<WeightSums> of_weights) const {
  const Draw& draw = sample.draws[batch];
  Table table;
  const RowOrigin* origin = draw.origins.data();
  for (std::size_t expert = 0; expert < shape_.own_experts; ++expert) {
    for (std::int32_t row = 0; row < draw.expert_counts[expert]; ++row, ++origin) {
      const Token token{origin->rank, batch, origin->selection / shape_.moe.topk};
      const double weight = weight_of(sample, token, origin->selection % shape_.moe.topk);
      WeightSums* sums = of_weights.empty() ? nullptr : &of_weights[expert];
      append_row(table,
                 result_of(sample, routed_, first_expert_ + expert, token, weight, sums).token);
    }
  }
  return table;
}

void LayerChecker::fill_outputs(const Sample& sample, const MoeLayer& layer) const {
  for (std::size_t batch = 0; batch < shape_.micro_batches; ++batch) {
    const Table table = outputs_of(sample, batch, {});
    const Periodic rows = token_rows(table);
    experts_.kernels.fill(
        {layer.exchange_outputs(batch), rows.rows, shape_.moe.hidden, shape_.moe.value_dtype()},
        rows);
  }
}

Fault LayerChecker::check_batch(const Sample& sample, std::size_t batch, const Dispatched& handle,
                                std::span<WeightSums> of_weights) const {
  const Draw& draw = sample.draws[batch];
  std::vector<std::int32_t> counts(shape_.own_experts);
  device_.download(std::as_writable_bytes(std::span(counts)),
                   reinterpret_cast<const std::byte*>(handle.expert_counts));
  for (std::size_t expert = 0; expert < counts.size(); ++expert) {
    if (counts[expert] == draw.expert_counts[expert]) continue;
    return fmt::format("the row count of expert {} in micro-batch {}: expected {}, found {}",
                       first_expert_ + expert, batch, draw.expert_counts[expert], counts[expert]);
  }
  const Matrix outputs{handle.outputs, draw.origins.size(), shape_.moe.hidden,
                       shape_.moe.value_dtype()};
  if (sample.pass == Pass::exchange && shape_.moe.casts())
    experts_.kernels.decode(outputs, handle.rows, shape_.moe);
  const Table table = outputs_of({sample.pass, sample.key, sample.draws}, batch, of_weights);
  return find_fault(device_, experts_.kernels, outputs, token_rows(table), [&](std::size_t row) {
    const RowOrigin origin = draw.origins[row];
    std::size_t expert = 0;
    for (; std::cmp_greater_equal(row, counts[expert]); ++expert) row -= counts[expert];
    return fmt::format("the row of expert {} for token {} of rank {} in micro-batch {}",
                       first_expert_ + expert, origin.selection / shape_.moe.topk, origin.rank,
                       batch);
  });
}

Fault LayerChecker::check_gradients(const ExpertWeights& gradients, const WeightSums& sums,
                                    std::size_t rows, const std::string& owner) const {
  Miniature::Entries tables;
  for (std::size_t part = 0; part < tables.size(); ++part) {
    std::ranges::transform(sums[part], tables[part].begin(),
                           [&](const BoundedSum& sum) { return entry_of(sum.of(rows)); });
  }
  const std::array names{"gate", "up", "down"};
  for (std::size_t part = 0;
       const auto& [matrix, wanted] : Miniature::patterns(gradients, tables)) {
    const char* name = names[part++];
    Fault fault = find_fault(device_, experts_.kernels, matrix, wanted, [&](std::size_t row) {
      return fmt::format("the gradient of {} row {} of {}", name, row, owner);
    });
    if (fault) return fault;
  }
  return {};
}

Fault LayerChecker::check_shared(const Sample& sample, const Matrix& outputs) const {
  if (outputs.rows == 0 || sample.pass == Pass::exchange) return {};
  WeightSums of_weights;
  Table table;
  for_each_token([&](Token token) {
    append_row(table, result_of(sample, shared_, 0, token, 1, &of_weights).token);
  });
  Fault fault =
      find_fault(device_, experts_.kernels, outputs, token_rows(table), [](std::size_t token) {
        return fmt::format("the row of the shared experts for token {}", token);
      });
  if (fault || sample.pass != Pass::backward) return fault;
  return check_gradients(experts_.shared.gradients(0), of_weights, shape_.tokens,
                         "the shared experts");
}

Fault LayerChecker::check_experts(const Sample& sample, const MoeLayer& layer) const {
  std::vector<WeightSums> of_weights(sample.pass == Pass::backward ? shape_.own_experts : 0);
  for (std::size_t batch = 0; batch < shape_.micro_batches; ++batch) {
    if (Fault fault = check_batch(sample, batch, layer.handle(batch), of_weights)) return fault;
  }
  for (std::size_t expert = 0; expert < of_weights.size(); ++expert) {
    std::size_t rows = 0;
    for (const Draw& draw : sample.draws) rows += draw.expert_counts[expert];
    if (Fault fault = check_gradients(experts_.routed.gradients(expert), of_weights[expert], rows,
                                      fmt::format("expert {}", first_expert_ + expert)))
      return fault;
  }
  return check_shared(sample, layer.shared_outputs());
}

Fault LayerChecker::check_sums(const Sample& sample, const MoeLayer::Operands& operands) const {
  const std::size_t topk = shape_.moe.topk;
  const Dtype dtype = shape_.moe.value_dtype();
  const bool backward = sample.pass == Pass::backward;
  const bool shares = sample.pass != Pass::exchange && shape_.feed_forward.shared_experts > 0;
  Table sums;
  Table of_weights;
  for_each_token([&](Token token) {
    std::array<BoundedSum, Miniature::hidden_period> terms;
    for (std::size_t slot = 0; slot < topk; ++slot) {
      const std::int32_t id = sample.draws[token.batch].ids[token.index * topk + slot];
      const double weight = weight_of(sample, token, slot);
      const Miniature::Gradients result =
          id < 0 ? Miniature::Gradients() : result_of(sample, routed_, id, token, weight, nullptr);
      for (std::size_t h = 0; h < terms.size(); ++h)
        terms[h].add(result.token[h], backward ? 1 : weight);
      of_weights.push_back(entry_of(result.weight));
    }
    const Miniature::Row own =
        shares ? result_of(sample, shared_, 0, token, 1, nullptr).token : Miniature::Row();
    for (std::size_t h = 0; h < terms.size(); ++h) {
      Bounded sum = terms[h].of(topk);
      sum.error += roundings_ * rounding_error(terms[h].largest_part(), dtype);
      sums.push_back(entry_of(shares ? stored(sum + own[h], dtype) : sum));
    }
  });
  const auto of_token = [&](const char* what) {
    return [this, what](std::size_t token) {
      const std::size_t batch = shape_.batches().owner(token);
      return fmt::format("the {} of token {} in micro-batch {}", what,
                         token - shape_.batches().first(batch), batch);
    };
  };
  Fault fault = find_fault(device_, experts_.kernels, operands.sums, token_rows(sums),
                           of_token(backward ? "gradient" : "sum"));
  if (fault || !backward) return fault;
  return find_fault(device_, experts_.kernels, operands.weight_gradients,
                    {of_weights.data(), shape_.tokens, topk}, of_token("gate weights' gradient"));
}

}  // namespace moebench
