// A Mixture-of-Experts layer whose expert e multiplies a token by e + 1. It runs on all ranks, and
// then on the even and the odd ones apart, and checks every sum.
#include <cmath>
#include <cstdio>
#include <moebench/moe.hpp>
#include <random>

namespace {

constexpr std::size_t hidden = 256, experts = 16, topk = 4, most_tokens = 64, steps = 5;

/// Returns the number of wrong elements on all ranks.
std::int64_t run_layer(MPI_Comm ranks) {
  moebench::Communicator comm(ranks, {.route = "shm"});
  moebench::Moe moe(comm, {hidden, experts, topk, moebench::Dtype::fp32}, {.tokens = most_tokens});
  std::mt19937 random(comm.rank());
  std::uniform_real_distribution<float> unit;
  std::int64_t wrong = 0;

  for (std::size_t step = 0; step < steps; ++step) {
    // Each rank has a token count and a routing of its own, and new ones at every step.
    const std::size_t count = random() % (most_tokens + 1);
    std::vector<float> tokens(count * hidden), weights(count * topk), sums(count * hidden);
    std::vector<std::int32_t> ids(count * topk);
    for (float& value : tokens) value = unit(random);
    for (float& weight : weights) weight = unit(random);
    for (std::size_t i = 0; i < ids.size(); ++i) {
      const std::size_t id = i % topk == 0 ? random() : ids[i - 1] + 1 + random() % 3;
      ids[i] = static_cast<std::int32_t>(id % experts);
    }

    const moebench::Dispatched got =
        moe.dispatch({count, tokens.data(), ids.data(), weights.data()});

    // The rows lie expert by expert. Here the outputs replace them, which saves a copy.
    auto* value = reinterpret_cast<float*>(got.rows);
    for (std::size_t expert = 0; expert < got.experts; ++expert) {
      const auto factor = static_cast<float>(got.first_expert + expert + 1);
      for (std::size_t i = 0; i < got.expert_counts[expert] * hidden; ++i) *value++ *= factor;
    }

    moe.combine(got, got.outputs, sums.data());

    for (std::size_t i = 0; i < sums.size(); ++i) {
      double exact = 0;
      for (std::size_t k = i / hidden * topk; k < (i / hidden + 1) * topk; ++k)
        exact += double{weights[k]} * (ids[k] + 1) * tokens[i];
      if (!(std::abs(sums[i] - exact) <= 1e-5 * exact)) ++wrong;
    }
  }
  comm.run({moebench::CollOp::allreduce, 1, moebench::Dtype::int64}, &wrong, &wrong);
  return wrong;
}

}  // namespace

int main() {
  MPI_Init(nullptr, nullptr);
  int rank = 0;
  MPI_Comm_rank(MPI_COMM_WORLD, &rank);
  MPI_Comm half = MPI_COMM_NULL;
  MPI_Comm_split(MPI_COMM_WORLD, rank % 2, rank, &half);

  std::int64_t wrong = 0;
  try {
    wrong = run_layer(MPI_COMM_WORLD);
    wrong += run_layer(half);
  } catch (const std::exception& failure) {
    std::fprintf(stderr, "moe_layer: rank %d: %s\n", rank, failure.what());
    MPI_Abort(MPI_COMM_WORLD, 1);
  }
  if (rank == 0 || wrong > 0)
    std::printf("%zu steps on all ranks and on half of them: %s\n", steps,
                wrong == 0 ? "every sum is right" : "some sums are WRONG");

  MPI_Comm_free(&half);
  MPI_Finalize();
  return wrong == 0 ? 0 : 1;
}
