#include "layer.hpp"

#include <numeric>

#include "base/blocks.hpp"

namespace moebench::test {

Batch::Batch(Communicator& comm, const MoeShape& shape, const std::vector<std::size_t>& counts,
             std::uint64_t seed,
             const std::function<void(int rank, std::vector<std::int32_t>& ids)>& route)
    : comm_(comm), shape_(shape), seed_(seed) {
  Random random(seed);
  std::vector<std::int32_t> experts(shape.experts);
  std::iota(experts.begin(), experts.end(), 0);
  for (int rank = 0; rank < comm.size(); ++rank) {
    Inputs& inputs = all_.emplace_back();
    inputs.tokens = random_values(shape.value_dtype(), counts[rank] * shape.hidden, random.next());
    for (std::size_t i = 0; i < counts[rank] * shape.topk; ++i) {
      const std::size_t slot = i % shape.topk;
      std::swap(experts[slot], experts[slot + random.below(shape.experts - slot)]);
      inputs.ids.push_back(random.below(6) == 0 ? -1 : experts[slot]);
      inputs.weights.push_back(static_cast<float>(random.unit()));
    }
    if (route) route(rank, inputs.ids);
  }
  const Inputs& mine = all_[comm.rank()];
  rows_ = uploaded(mine.tokens);
  ids_ = uploaded(mine.ids);
  weights_ = uploaded(mine.weights);
  sums_ = uploaded(mine.tokens);
}

MoeTokens Batch::tokens() const {
  return {all_[comm_.rank()].ids.size() / shape_.topk, rows_.get(),
          reinterpret_cast<std::int32_t*>(ids_.get()), reinterpret_cast<float*>(weights_.get())};
}

Bytes Batch::output_of(RowOrigin origin) const {
  return random_values(shape_.value_dtype(), shape_.hidden,
                       seed_from(seed_, origin.rank, origin.selection));
}

bool Batch::has_row(int rank, std::size_t selection) const {
  const std::vector<std::int32_t>& ids = all_[rank].ids;
  if (ids[selection] < 0 || layout == MoeLayout::expert) return ids[selection] >= 0;
  const Blocks experts(shape_.experts, comm_.size());
  return std::none_of(&ids[selection - selection % shape_.topk], &ids[selection], [&](auto id) {
    return id >= 0 && experts.owner(id) == experts.owner(ids[selection]);
  });
}

Batch::Held Batch::held_by_expert() const {
  const Blocks experts(shape_.experts, comm_.size());
  Held held{.expert_counts = std::vector<std::int32_t>(experts.size(comm_.rank()))};
  for (std::size_t local = 0; local < held.expert_counts.size(); ++local) {
    for (int source = 0; source < comm_.size(); ++source) {
      const std::vector<std::int32_t>& ids = all_[source].ids;
      for (std::size_t i = 0; i < ids.size(); ++i) {
        if (std::cmp_not_equal(ids[i], experts.first(comm_.rank()) + local)) continue;
        ++held.expert_counts[local];
        held.origins.push_back({source, static_cast<std::int32_t>(i)});
      }
    }
  }
  return held;
}

Batch::Held Batch::held_by_rank() const {
  const auto here = [&, experts = Blocks(shape_.experts, comm_.size())](std::int32_t id) {
    return id >= 0 && std::cmp_equal(experts.owner(id), comm_.rank());
  };
  Held held{.expert_counts = held_by_expert().expert_counts};
  for (int source = 0; source < comm_.size(); ++source) {
    const Inputs& theirs = all_[source];
    for (std::size_t i = 0; i < theirs.ids.size(); ++i) {
      if (!here(theirs.ids[i]) || !has_row(source, i)) continue;
      held.origins.push_back({source, static_cast<std::int32_t>(i)});
      for (std::size_t first = i - i % shape_.topk, j = first; j < first + shape_.topk; ++j) {
        held.ids.push_back(here(theirs.ids[j]) ? theirs.ids[j] : -1);
        held.weights.push_back(here(theirs.ids[j]) ? theirs.weights[j] : 0);
      }
    }
  }
  return held;
}

const std::byte* Batch::run_experts(const Dispatched& handle, bool own) {
  comm_.wait(own_stream());
  const Held held = layout == MoeLayout::rank ? held_by_rank() : held_by_expert();
  Bytes rows, outputs;
  for (const RowOrigin origin : held.origins) {
    const std::size_t at = origin.selection / shape_.topk * shape_.value_row_bytes();
    std::ranges::copy(as_dispatched(&all_[origin.rank].tokens[at], shape_),
                      std::back_inserter(rows));
    std::ranges::copy(output_of(origin), std::back_inserter(outputs));
  }
  EXPECT_EQ(handle.first_expert, Blocks(shape_.experts, comm_.size()).first(comm_.rank()));
  EXPECT_EQ(downloaded(handle.expert_counts, handle.experts), held.expert_counts);
  EXPECT_TRUE(downloaded(handle.origins, held.origins.size()) == held.origins);
  EXPECT_TRUE(downloaded(handle.rows, rows.size()) == rows);
  if (layout == MoeLayout::rank) {
    EXPECT_EQ(downloaded(handle.row_count, 1)[0], std::ssize(held.origins));
    EXPECT_EQ(downloaded(handle.ids, held.ids.size()), held.ids);
    EXPECT_EQ(downloaded(handle.weights, held.weights.size()), held.weights);
  }
  if (own) return (outputs_ = uploaded(outputs)).get();
  transfer(handle.outputs, outputs.data(), outputs.size());
  return handle.outputs;
}

// The tolerance is one rounding of the result, one of each partial sum, and FP32's own error.
void Batch::expect_sums(int nodes) const {
  comm_.wait(own_stream());
  const Inputs& mine = all_[comm_.rank()];
  const Dtype dtype = shape_.value_dtype();
  const Bytes found = downloaded(sums(), mine.tokens.size());
  const int partial_sums = gathered                    ? comm_.size()
                           : !comm_.info().peer_memory ? 0
                           : comm_.info().on_gpu       ? comm_.size()
                                                       : nodes - 1;
  for (std::size_t token = 0; token < mine.ids.size() / shape_.topk; ++token) {
    std::vector<double> exact(shape_.hidden), magnitude(shape_.hidden);
    for (std::size_t i = token * shape_.topk; i < (token + 1) * shape_.topk; ++i) {
      if (!has_row(comm_.rank(), i)) continue;
      const Bytes output = output_of({comm_.rank(), static_cast<std::int32_t>(i)});
      const double weight = layout == MoeLayout::rank ? 1 : mine.weights[i];
      for (std::size_t h = 0; h < shape_.hidden; ++h) {
        exact[h] += weight * load_element(dtype, output.data(), h);
        magnitude[h] += weight * std::abs(load_element(dtype, output.data(), h));
      }
    }
    for (std::size_t h = 0; h < shape_.hidden; ++h) {
      const double tolerance = rounding_error(dtype, std::abs(exact[h])) + 2e-6 * magnitude[h] +
                               1.01 * partial_sums * rounding_error(dtype, magnitude[h]);
      ASSERT_NEAR(load_element(dtype, found.data(), token * shape_.hidden + h), exact[h], tolerance)
          << "token " << token;
    }
  }
}

}  // namespace moebench::test
