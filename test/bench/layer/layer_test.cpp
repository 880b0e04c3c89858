#include <cmath>
#include <numeric>

#include "base/random.hpp"
#include "bench/layer/trial.hpp"
#include "measure/device/host_device.hpp"
#include "support/fixtures.hpp"
#ifdef SIMULATED_GPU
#include "measure/cuda/device.hpp"
#endif

namespace moebench::test {
namespace {

/// What MPI does wrong in the exchange of rows that has the number `call`.
struct Mishap {
  int call = -1;
  /// This row arrives as zeros. Without one, nothing arrives and the last sample's rows stay.
  std::optional<std::size_t> lost_row;
} mishap;

}  // namespace

extern "C" int MPI_Ialltoallv(const void* sendbuf, const int sendcounts[], const int sdispls[],
                              MPI_Datatype sendtype, void* recvbuf, const int recvcounts[],
                              const int rdispls[], MPI_Datatype recvtype, MPI_Comm comm,
                              MPI_Request* request) {
  const bool wrong = mishap.call-- == 0;
  if (wrong && !mishap.lost_row) return PMPI_Ibarrier(comm, request);
  const int code = PMPI_Ialltoallv(sendbuf, sendcounts, sdispls, sendtype, recvbuf, recvcounts,
                                   rdispls, recvtype, comm, request);
  if (!wrong) return code;
  int bytes = 0;
  PMPI_Type_size(recvtype, &bytes);
  PMPI_Wait(request, MPI_STATUS_IGNORE);
  std::fill_n(static_cast<char*>(recvbuf) + mishap.lost_row.value_or(0) * bytes, bytes, 0);
  return code;
}

namespace {

using Values = std::vector<double>;

/// A device's kernels with small tiles, and with a hook on each product.
struct HookedKernels final : LayerKernels {
  std::unique_ptr<LayerKernels> real;
  std::function<void(Product&)> hook;

  std::string library() const override { return real->library(); }
  bool multiplies(Dtype dtype) const override { return real->multiplies(dtype); }
  std::size_t tile_rows() const override { return 4; }
  void multiply(const Product& given) override {
    Product product = given;
    if (hook) hook(product);
    if (product.a.rows > 0) real->multiply(product);
  }
  void convert(const Matrix& to, const Matrix& from, bool add) override {
    real->convert(to, from, add);
  }
  void decode(const Matrix& to, const std::byte* rows, const MoeShape& shape) override {
    real->decode(to, rows, shape);
  }
  void swiglu(const Matrix& to, const Matrix& from) override { real->swiglu(to, from); }
  void swiglu_gradient(const SwigluGradient& rows) override { real->swiglu_gradient(rows); }
  void fill(const Matrix& matrix, const Periodic& periodic) override {
    real->fill(matrix, periodic);
  }
  std::optional<std::size_t> find_wrong(const Matrix& matrix, const Periodic& periodic) override {
    return real->find_wrong(matrix, periodic);
  }
};

/// The parameter is a back end.
struct OnBackend : testing::TestWithParam<std::string> {
  void SetUp() override {
    if (GetParam() == "mpi" || GetParam() == "shm") {
      if (!HAVE_ONEDNN) GTEST_SKIP() << "this build has no oneDNN";
      device = make_host_device({});
      kernels->real = make_host_layer_kernels(1, {});
    } else {
#ifdef SIMULATED_GPU
      check_cuda(cudaSetDevice(world->rank()), "cudaSetDevice");
      auto gpu = std::make_unique<CudaDevice>(poller, 1, 0);
      kernels->real = make_cuda_layer_kernels(*gpu);
      device = std::move(gpu);
#else
      GTEST_SKIP() << "this build has no cuBLAS";
#endif
    }
    comm.emplace(MPI_COMM_WORLD, CommOptions{.route = GetParam()});
  }

  LayerShape shape_for(const MoeShape& moe, FeedForward widths, std::size_t tokens) const {
    return {.moe = moe,
            .feed_forward = widths,
            .product = kernels->multiplies(moe.value_dtype()) ? moe.value_dtype() : Dtype::fp32,
            .training = true,
            .own_experts = Blocks(moe.experts, world->size()).size(world->rank()),
            .tokens = tokens,
            .micro_batches = 2,
            .rows = (tokens + 2) * moe.topk * world->size()};
  }

  std::unique_ptr<MpiRanks> world = MpiRanks::world();
#ifdef SIMULATED_GPU
  Poller poller{.timeout_seconds = 60, .cores_shared = true};
#endif
  std::unique_ptr<Device> device;
  std::shared_ptr<HookedKernels> kernels = std::make_shared<HookedKernels>();
  std::optional<Communicator> comm;
};

TEST(MicroBatches, TheEndsAreHalfAsLargeAndNoneIsEmpty) {
  const auto sizes = [](std::size_t tokens, std::size_t count) {
    std::vector<std::size_t> all(count);
    for (std::size_t token = 0; token < tokens; ++token)
      ++all.at(MicroBatches(tokens, count).owner(token));
    return all;
  };
  EXPECT_THAT(sizes(12, 1), ElementsAre(12));
  EXPECT_THAT(sizes(12, 2), ElementsAre(6, 6));
  EXPECT_THAT(sizes(12, 4), ElementsAre(2, 4, 4, 2));
  for (std::size_t count = 1; count <= 16; ++count)
    EXPECT_THAT(sizes(count, count), testing::Each(1));
}

/// A layer of random numbers in FP64, straight from its definition. Every rank has all of it.
struct Definition {
  static constexpr std::size_t hidden = 9, inner = 18, experts = 3, topk = 2, tokens = 9;
  struct Expert {
    Values gate_up, down;
  };

  /// They have few bits, so that every type holds them.
  Values draw(std::size_t count) {
    Values values(count);
    for (double& value : values) value = (random.below(128) - 63.5) / 64;
    return values;
  }
  Expert draw_expert() { return {draw(2 * inner * hidden), draw(hidden * inner)}; }

  static void add(double* sum, const Expert& expert, const double* token, double weight) {
    for (std::size_t i = 0; i < inner; ++i) {
      const double gate =
          std::inner_product(token, token + hidden, &expert.gate_up[i * hidden], 0.);
      const double up =
          std::inner_product(token, token + hidden, &expert.gate_up[(inner + i) * hidden], 0.);
      for (std::size_t h = 0; h < hidden; ++h)
        sum[h] += weight * expert.down[h * inner + i] * gate / (1 + std::exp(-gate)) * up;
    }
  }
  Values output(std::size_t token) const {
    Values sum(hidden);
    add(sum.data(), shared, &rows[token * hidden], 1);
    for (std::size_t i = token * topk; i < (token + 1) * topk; ++i) {
      if (ids[i] >= 0) add(sum.data(), routed[ids[i]], &rows[token * hidden], weights[i]);
    }
    return sum;
  }
  /// Of the outputs of some tokens times their gradients, by central differences.
  Values gradient(std::span<double> parameters, std::size_t first, std::size_t end) {
    const auto loss = [&] {
      double total = 0;
      for (std::size_t token = first; token < end; ++token) {
        const Values sum = output(token);
        total += std::inner_product(sum.begin(), sum.end(), &of_outputs[token * hidden], 0.);
      }
      return total;
    };
    Values slopes;
    for (double& parameter : parameters) {
      constexpr double step = 0x1p-20;
      parameter += step;
      const double above = loss();
      parameter -= 2 * step;
      slopes.push_back((above - loss()) / (2 * step));
      parameter += step;
    }
    return slopes;
  }

  Random random{7};
  std::vector<Expert> routed{draw_expert(), draw_expert(), draw_expert()};
  Expert shared = draw_expert();
  Values rows = draw(tokens * hidden), of_outputs = draw(tokens * hidden);
  Values weights = draw(tokens * topk);
  std::vector<std::int32_t> ids{0, 2, 1, 0, -1, 0, 2, 0, 0, 1, 0, 2, -1, -1, 2, 0, 0, 1};
};

/// The results of a rank, by name.
using Results = std::map<std::string, Values>;

struct AgainstFp64 : OnBackend {
  Results expected() {
    Results results;
    for (std::size_t token = first; token < end; ++token)
      std::ranges::copy(layer.output(token), std::back_inserter(results["outputs"]));
    results["tokens"] = layer.gradient(own(layer.rows), first, end);
    results["gate weights"] = layer.gradient(own(layer.weights), first, end);
    results["shared gate_up"] = layer.gradient(layer.shared.gate_up, first, end);
    results["shared down"] = layer.gradient(layer.shared.down, first, end);
    for (std::size_t i = 0; i < dealt.size(world->rank()); ++i) {
      Definition::Expert& expert = layer.routed[dealt.first(world->rank()) + i];
      results[fmt::format("gate_up {}", i)] = layer.gradient(expert.gate_up, 0, layer.tokens);
      results[fmt::format("down {}", i)] = layer.gradient(expert.down, 0, layer.tokens);
    }
    return results;
  }

  Results computed(Dtype dtype, MoeRoute route) {
    LayerShape shape =
        shape_for({layer.hidden, layer.experts, layer.topk, dtype}, {layer.inner, 1}, end - first);
    shape.route = route;
    LayerExperts experts(*device, *kernels, shape);
    const auto give = [&](const ExpertWeights& to, const Definition::Expert& from) {
      upload(to.gate_up, from.gate_up);
      upload(to.down, from.down);
    };
    give(experts.shared.weights(0), layer.shared);
    for (std::size_t i = 0; i < shape.own_experts; ++i)
      give(experts.routed.weights(i), layer.routed[dealt.first(world->rank()) + i]);
    Values ids(layer.ids.begin(), layer.ids.end());
    const MoeLayer::Operands operands{
        matrix(layer.rows, dtype), reinterpret_cast<std::int32_t*>(matrix(ids, Dtype::int32).data),
        reinterpret_cast<float*>(matrix(layer.weights, Dtype::fp32).data),
        matrix(layer.rows, dtype), matrix(layer.weights, Dtype::fp32)};
    MoeLayer moe(*comm, *device, experts, shape);
    moe.run(MoeLayer::Pass::forward, operands, {});
    Results results{{"outputs", download(operands.sums)}};
    upload(operands.rows, own(layer.of_outputs));
    moe.run(MoeLayer::Pass::backward, operands, {});
    results["tokens"] = download(operands.sums);
    results["gate weights"] = download(operands.weight_gradients);
    results["shared gate_up"] = download(experts.shared.gradients(0).gate_up);
    results["shared down"] = download(experts.shared.gradients(0).down);
    for (std::size_t i = 0; i < shape.own_experts; ++i) {
      results[fmt::format("gate_up {}", i)] = download(experts.routed.gradients(i).gate_up);
      results[fmt::format("down {}", i)] = download(experts.routed.gradients(i).down);
    }
    world->barrier();
    return results;
  }

  /// The part that belongs to this rank's tokens.
  std::span<double> own(Values& all) const {
    const std::size_t width = all.size() / layer.tokens;
    return std::span(all).subspan(first * width, (end - first) * width);
  }
  Matrix matrix(Values& all, Dtype dtype) {
    Matrix made{nullptr, end - first, all.size() / layer.tokens, dtype};
    made.data = buffers.emplace_back(device->allocate(made.bytes())).get();
    upload(made, own(all));
    return made;
  }
  void upload(const Matrix& to, std::span<const double> values) {
    std::vector<std::byte> bytes(to.bytes());
    for (std::size_t i = 0; i < values.size(); ++i)
      store_element(to.dtype, bytes.data(), i, values[i]);
    device->upload(to.data, bytes);
  }
  Values download(const Matrix& from) {
    std::vector<std::byte> bytes(from.bytes());
    device->download(bytes, from.data);
    Values values(from.rows * from.columns);
    for (std::size_t i = 0; i < values.size(); ++i)
      values[i] = load_element(from.dtype, bytes.data(), i);
    return values;
  }

  Definition layer;
  Blocks dealt{layer.experts, static_cast<std::size_t>(world->size())};
  std::size_t first = Blocks(layer.tokens, world->size()).first(world->rank());
  std::size_t end = Blocks(layer.tokens, world->size()).first(world->rank() + 1);
  std::vector<Buffer> buffers;
};

TEST_P(AgainstFp64, OutputsAndAllGradientsAgree) {
  static const Results wanted = expected();
  // A few roundings of the type, as a share of the largest element.
  for (const auto& [dtype, route, tolerance] :
       {std::tuple(Dtype::fp32, MoeRoute::alltoall, 0x1p-20),
        {Dtype::bf16, MoeRoute::alltoall, 0x1p-6},
        {Dtype::fp16, MoeRoute::allgather, 0x1p-9}}) {
    const Results found = computed(dtype, route);
    for (const auto& [name, values] : wanted) {
      const auto [low, high] = std::ranges::minmax(values);
      const double largest = std::max(-low, high);
      EXPECT_GT(largest, 0.1) << name;
      EXPECT_THAT(found.at(name),
                  testing::Pointwise(testing::DoubleNear(tolerance * largest), values))
          << name << " in " << name_of(dtype);
    }
  }
}

INSTANTIATE_TEST_SUITE_P(Layer, AgainstFp64, testing::Values("mpi", "shm", "nccl", "ipc"));

/// The benchmark's own checks, on a layer in BF16 with top-8.
struct Planted : OnBackend {
  static constexpr std::size_t tokens = 6, topk = 8;

  void SetUp() override {
    OnBackend::SetUp();
    if (IsSkipped()) return;
    const auto options = workload_options();
    Arguments arguments(options);
    arguments.add("--tokens", "6").add("--hidden", "40").add("--experts", "12").add("--topk", "8");
    const Workload workload = make_workloads(arguments, world->node_of(), 1).at(0);
    const LayerShape shape = shape_for(workload.shape, {24, 1}, tokens);
    compute =
        std::make_shared<LayerCompute>(*device, kernels, shape, DenseShape(1e4, shape.product));
    trial = make_layer_trial(*world, {*comm, {}, *device}, workload, shape, compute, 1);
  }

  /// The fault of one op of a new sample, or "". `plant` sets up what goes wrong in it.
  std::string fault_of(LayerOp op, const std::function<void()>& plant) {
    Timer timer(device->main_queue());
    Fault fault;
    Turn turn{.variant = samples++};
    for (; turn.step <= static_cast<std::size_t>(op); ++turn.step) {
      EXPECT_EQ(fault.value_or(""), "");
      trial->prepare(turn);
      if (turn.step == static_cast<std::size_t>(op)) plant();
      trial->run(turn, timer);
      device->synchronize();
      world->barrier();
      trial->annotate(turn, timer);
      kernels->hook = nullptr;
      fault = trial->check(turn);
    }
    return fault.value_or("");
  }

  /// Changes the products whose result or weights are `matrix`.
  std::function<void()> at(const Matrix& matrix, const std::function<void(Product&)>& change) {
    return [=, this] {
      kernels->hook = [=](Product& product) {
        if (product.b.data == matrix.data || product.out.data == matrix.data) change(product);
      };
    };
  }
  std::string first_expert() const { return fmt::format("expert {}", 6 * world->rank()); }

  std::shared_ptr<LayerCompute> compute;
  std::unique_ptr<Trial> trial;
  std::uint64_t samples = 0;
};

TEST_P(Planted, AWrongExpertIsNamed) {
  EXPECT_EQ(fault_of(LayerOp::exchange, [] {}), "");
  const Experts& experts = compute->experts.routed;
  for (const LayerOp op : {LayerOp::forward, LayerOp::backward, LayerOp::experts}) {
    EXPECT_THAT(fault_of(op, at(experts.weights(0).gate_up,
                                [&](Product& product) { product.b = experts.weights(1).gate_up; })),
                HasSubstr("the row of " + first_expert() + " for token"));
  }
  EXPECT_THAT(
      fault_of(LayerOp::forward, at(compute->experts.shared.weights(0).down,
                                    [&](Product& one) { one.b = experts.weights(0).down; })),
      HasSubstr("the row of the shared experts for token 0"));
}

TEST_P(Planted, ARowThatAProductDropsIsNamed) {
  const Experts& experts = compute->experts.routed;
  EXPECT_THAT(fault_of(LayerOp::forward, at(experts.weights(0).down,
                                            [](Product& one) { one.out.rows = --one.a.rows; })),
              HasSubstr("the row of " + first_expert()));
  EXPECT_THAT(fault_of(LayerOp::backward, at(experts.gradients(0).down,
                                             [](Product& one) { one.b.rows = --one.a.rows; })),
              HasSubstr("the gradient of down row 0 of " + first_expert()));
  const auto shorten_dense = [&] {
    kernels->hook = [](Product& one) { one.a.rows = one.fixed_rows ? 0 : one.a.rows; };
  };
  EXPECT_THAT(fault_of(LayerOp::experts, shorten_dense), HasSubstr("of the dense product"));
}

INSTANTIATE_TEST_SUITE_P(Layer, Planted, testing::Values("shm", "nccl"));

/// A forward pass exchanges two dispatches and then two combines. A backward pass sends the gate's
/// weights before each.
struct PlantedInMpi : Planted {};

TEST_P(PlantedInMpi, EachRowThatACombineDropsIsMissedInItsSum) {
  for (std::size_t row = 0; row < tokens / 2 * topk; ++row) {
    EXPECT_THAT(fault_of(LayerOp::forward, [&] { mishap = {3, row}; }),
                testing::ContainsRegex("the sum of token . in micro-batch 1"));
  }
}

TEST_P(PlantedInMpi, AStaleMicroBatchIsNamed) {
  EXPECT_EQ(fault_of(LayerOp::exchange, [] {}), "");
  for (const auto& [op, call, place] :
       {std::tuple(LayerOp::forward, 1, "the row of expert .* in micro-batch 1"),
        {LayerOp::forward, 3, "the sum of token 0 in micro-batch 1"},
        {LayerOp::exchange, 0, "the row of expert .* in micro-batch 0"},
        {LayerOp::exchange, 2, "the sum of token 0 in micro-batch 0"},
        {LayerOp::backward, 6, "the gate weights' gradient of token 0 in micro-batch 1"},
        {LayerOp::backward, 7, "the gradient of token 0 in micro-batch 1"}}) {
    EXPECT_THAT(fault_of(op, [stale = call] { mishap = {stale}; }), testing::ContainsRegex(place));
  }
}

INSTANTIATE_TEST_SUITE_P(Layer, PlantedInMpi, testing::Values("mpi"));

}  // namespace
}  // namespace moebench::test
