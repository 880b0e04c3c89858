#include "base/strings.hpp"
#include "bench/benchmarks.hpp"
#include "bench/layer/miniature.hpp"
#include "bench/layer/sizing.hpp"
#include "record/keys.hpp"
#include "record/ranges.hpp"
#include "run/launch/mpi_session.hpp"

namespace moebench {
namespace {

/// Each has buffers of its own, and on `shm` a window.
constexpr std::size_t most_micro_batches = 16;

/// Collective.
LayerLibraries load_libraries(const Context& context) {
  LayerLibraries libraries;
  for (const Backend& backend : context.backends.present) {
    const auto [entry, added] = libraries.try_emplace(&backend.device);
    if (!added) continue;
    LayerLibrary& library = entry->second;
    try {
      agree_on_input(context.world, [&] {
        library.kernels =
            backend.make_gpu_kernels
                ? backend.make_gpu_kernels()
                : make_host_layer_kernels(backend.options.threads, backend.options.on_thread_start);
      });
    } catch (const InputError& error) {
      library = {nullptr, error.what()};
    }
  }
  return libraries;
}

std::vector<PlannedCase> layer_steps(const Context& context, const LayerVariant& variant,
                                     const LayerShape& shape, const LayerKernels* kernels) {
  const MoeShape& moe = variant.shape;
  std::size_t all_tokens = 0;
  for (int rank = 0; rank < context.world.size(); ++rank) all_tokens += variant.tokens_of(rank);
  std::vector<PlannedCase> steps;
  for (const LayerOp op : layer_ops(shape)) {
    const bool moves_only = op == LayerOp::exchange;
    CaseRecord record = moe_case(context, variant, "layer", name_in(layer_op_names, op).c_str(),
                                 moves_only ? moe.dispatch_row_bytes() + moe.value_row_bytes() : 0);
    record.key.axes.insert(
        {{keys::intermediate, std::to_string(variant.feed_forward.intermediate)},
         {keys::shared_experts, std::to_string(variant.feed_forward.shared_experts)},
         {keys::micro_batches, std::to_string(variant.micro_batches)}});
    record.facts[keys::all_tokens] = static_cast<double>(all_tokens);
    if (op == LayerOp::experts)
      record.facts[keys::dense_flops] = dense_for(shape, variant.tokens).flops();
    if (kernels != nullptr && !moves_only) {
      record.note = fmt::format("{} multiplies in {}", kernels->library(), name_of(shape.product));
      if (shape.product != moe.value_dtype())
        record.note +=
            ", as it has no " + name_of(moe.value_dtype()) + " products on this processor";
    }
    steps.push_back({std::move(record)});
  }
  return steps;
}

Experiment plan_layer_variant(const Context& context, const LayerLibraries& libraries,
                              const LayerVariant& variant) {
  MpiRanks& world = context.world;
  Experiment experiment{.title = variant.title("layer")};
  if (variant.micro_batches > 1)
    experiment.title += fmt::format(" in {} micro-batches", variant.micro_batches);
  LayerShape given = variant.shape_on(world);
  // The routing sizes the buffers, but a hopeless layer may not even leave room for the routing.
  if (all_fit(context, layer_needs(context, libraries, given, variant.tokens))) {
    given.rows =
        most_rows(world, variant, draw_micro_batches(variant, world.rank(), variant.micro_batches));
  } else {
    given.rows = MicroBatches(variant.tokens, variant.micro_batches).largest() * variant.shape.topk;
  }
  const std::vector<MemoryNeed> needs = layer_needs(context, libraries, given, variant.tokens);
  if (!all_fit(context, needs))
    experiment.size_options = sizes_that_fit(context, libraries, variant, given);

  const auto computes = std::make_shared<std::map<const Device*, std::weak_ptr<LayerCompute>>>();
  for (auto need = needs.begin(); const Backend& backend : context.backends.present) {
    const auto [kernels, problem] = libraries.at(&backend.device);
    const LayerShape shape = kernels ? with_products(given, *kernels, world) : given;
    Candidate candidate{.steps = layer_steps(context, variant, shape, kernels.get()),
                        .skip_reason = problem,
                        .memory = *need++};
    if (!backend.dispatches(shape.moe.dtype))
      candidate.skip_reason = "the route does not dispatch " + name_of(shape.moe.dtype);
    candidate.make = [&context, &backend, variant, shape, computes, library = kernels](Ranks&) {
      std::shared_ptr<LayerCompute> compute = (*computes)[&backend.device].lock();
      if (!compute) {
        compute = std::make_shared<LayerCompute>(backend.device, library, shape,
                                                 dense_for(shape, variant.tokens));
        (*computes)[&backend.device] = compute;
      }
      return make_layer_trial(context.world, backend, variant, shape, compute, context.seed);
    };
    context.add_candidate(experiment, backend, std::move(candidate), {Work::layer});
  }
  return experiment;
}

void require_layer(const LayerVariant& variant) {
  const std::size_t intermediate = variant.feed_forward.intermediate;
  const std::size_t shared = variant.feed_forward.shared_experts;
  if (intermediate == 0)
    throw InputError("the model does not say how wide its experts are; add --intermediate");
  if (variant.shape.dtype == Dtype::int32)
    throw InputError("--dtype: experts cannot compute in int32; choose a floating-point type");
  if (std::max({variant.shape.hidden, intermediate, intermediate * shared}) > most_layer_width) {
    throw InputError(
        "a token, an expert and all shared experts together may each be at most {} wide; lower "
        "--hidden, --intermediate or --shared-experts",
        most_layer_width);
  }
  if (variant.micro_batches > variant.tokens) {
    throw InputError("{} cannot make {} micro-batches; raise --tokens or lower --micro-batches",
                     counted(variant.tokens, "token"), variant.micro_batches);
  }
}

std::vector<LayerVariant> read_layer_variants(const Arguments& arguments, const Context& context) {
  const std::vector<MoeVariant> workloads = read_moe_variants(arguments, context);
  const auto batches = arguments.counts("--micro-batches", 1, most_micro_batches);
  std::vector<LayerVariant> variants;
  for (const MoeVariant& workload : workloads) {
    LayerVariant variant{workload, 1, arguments.given("--backward")};
    if (arguments.given("--shared-experts"))
      variant.feed_forward.shared_experts = arguments.count("--shared-experts", 0, most_experts);
    for (const std::size_t intermediate :
         arguments.given("--intermediate")
             ? arguments.counts("--intermediate", 1, most_layer_width)
             : std::vector<std::uint64_t>{workload.feed_forward.intermediate}) {
      variant.feed_forward.intermediate = intermediate;
      for (const std::size_t count : batches) {
        variant.micro_batches = count;
        require_layer(variant);
        variants.push_back(variant);
      }
      constexpr std::size_t most_variants = 4096;
      if (variants.size() > most_variants)
        throw InputError("the lists make over {} cases; shorten them", most_variants);
    }
  }
  return variants;
}

std::vector<Experiment> plan_layer(const Arguments& arguments, const Context& context) {
  const std::vector<LayerVariant> variants = read_layer_variants(arguments, context);
  const LayerLibraries libraries = load_libraries(context);
  return mapped(variants, [&](const LayerVariant& variant) {
    return plan_layer_variant(context, libraries, variant);
  });
}

}  // namespace

Benchmark layer_benchmark() {
  std::vector<Option> options = workload_options();
  // On CPUs, thousands of tokens take a minute a sample.
  std::ranges::find(options, "--tokens", &Option::name)->fallback = "128";
  options.insert(
      options.end(),
      {route_option(),
       {"--intermediate", "LIST", "The inner width of an expert, in place of the model's"},
       {"--shared-experts", "N", "Experts that every token also gets, in place of the model's"},
       {"--micro-batches", "LIST",
        "Cut the tokens into parts, of which one moves while another computes", "1"},
       {"--backward", "", "Also time the gradients of tokens, gate weights and expert weights"}});
  return {
      .name = "layer",
      .summary = "A whole Mixture-of-Experts layer: dispatch, the experts' products, and combine",
      .examples = {"mpirun -np 2 moebench layer --model olmoe --tokens 128 --out run",
                   "mpirun -np 8 moebench layer --tokens 4096 --micro-batches 1,2,4 --backward",
                   "mpirun -np 8 moebench layer --dtype fp8,nvfp4 --route alltoall,allgather",
                   "mpirun -np 2 moebench layer --model deepseek-v3 --experts 16 --routing skew:2"},
      .options = std::move(options),
      .plan = plan_layer,
      .in_suite = false};
}

}  // namespace moebench
