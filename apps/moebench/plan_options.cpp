#include "plan_options.hpp"

#include <algorithm>
#include <cmath>
#include <filesystem>

#include "base/coll_op.hpp"
#include "base/units.hpp"
#include "predict/run_curves.hpp"
#include "predict/words.hpp"
#include "record/case.hpp"
#include "record/ranges.hpp"
#include "workload/moe_route.hpp"
#include "workload/workload.hpp"

namespace moebench {
namespace {

std::vector<Option> deployment_options() {
  return {{"--weight-dtype", "NAME",
           "The experts' weights: bf16, fp16, fp32, fp8, int8, mxfp8, mxfp4, nvfp4, int4 [the "
           "model's]"},
          {"--intermediate", "N", "The inner width of an expert, in place of the model's"},
          {"--moe-layers", "N", "The layers that have experts, in place of the model's"},
          {"--reserve", "SIZE",
           "A GPU's memory for attention, its cache and the rest, as 30GB or 20%", "20%"}};
}

std::vector<Option> moe_plan_options() {
  std::vector<Option> options = workload_options();
  options.push_back(route_option());
  options.push_back({"--seed", "N", "Seed of the routing", "1"});
  for (Option& option : deployment_options()) options.push_back(std::move(option));
  return options;
}

void refuse_any_of(const Arguments& arguments, const std::vector<Option>& options,
                   std::string_view fix) {
  for (const Option& option : options) {
    if (arguments.given(option.name)) throw InputError("{} {}", option.name, fix);
  }
}

}  // namespace

std::vector<Option> plan_options() {
  std::vector<Option> options{
      {"--system", "NAME|FILE|RUN",
       fmt::format("Predict times for {}, a JSON file, or a run of your own", system_names())},
      {"--library", "NAME",
       "Whose kernels: deepep-ll, deepep-normal, nvl72, a back end of the run, or best", "best"},
      {"--ranks", "LIST", "Expert-parallel sizes to compare", "8:64"},
      {"--ranks-per-node", "N", "Ranks that share the fast link; the last node may have fewer",
       "8"},
      {"--intra-node", "RATE", "The link inside a node, for each rank and direction", "200GB/s"},
      {"--inter-node", "RATE", "The network, for each rank and direction", "400Gb/s"}};
  for (Option& option : moe_plan_options()) options.push_back(std::move(option));
  options.insert(options.end(),
                 {{"--op", "LIST", "Predict these collectives, or all, in place of an MoE layer"},
                  {"--sizes", "LIST", "Their bytes, as nccl-tests counts them", "8:8G"},
                  {"--json", "", "Print a JSON list in place of the tables"},
                  {"--out", "DIR", "Also store the plan there, for moebench-plot"}});
  return options;
}

void refuse_idle_options(const Arguments& arguments) {
  if (arguments.given("--op")) {
    refuse_any_of(arguments, moe_plan_options(), "is for an MoE layer; leave it or --op out");
  } else {
    refuse_any_of(arguments, {{"--sizes"}},
                  "is for collectives; add --op allreduce, or give --tokens");
  }
  if (arguments.given("--system")) return;
  std::vector<Option> predicting = deployment_options();
  predicting.insert(predicting.end(), {{"--library"}, {"--op"}});
  refuse_any_of(arguments, predicting,
                "needs hardware to predict for; add --system with one of " + system_names());
}

System read_planned_system(const Arguments& arguments) {
  const std::string& name = arguments.text("--system");
  const bool given = arguments.given("--system");
  std::error_code ignored;
  System system = !given ? System()
                  : find_system(name) == nullptr && std::filesystem::is_directory(name, ignored)
                      ? fit_to_run(name)
                      : load_system(name);
  for (const auto& [option, rate] :
       {std::pair("--intra-node", &system.nvlink_GBps), {"--inter-node", &system.network_GBps}}) {
    if (arguments.given(option) || std::isnan(*rate))
      *rate = parse_rate(arguments.text(option), option) / 1e9;
  }
  if (arguments.given("--ranks-per-node") || !given) {
    system.gpus_per_node = system.gpus_per_nvlink_domain =
        static_cast<double>(arguments.count("--ranks-per-node", 1, most_planned_ranks));
  }
  return system;
}

std::vector<CollOp> read_planned_ops(const Arguments& arguments, const System& system) {
  const auto lacks = [&](CollOp op) {
    return op == CollOp::barrier ||
           (system.curves && system.curves->backends(name_in(coll_op_names, op)).empty());
  };
  std::vector<CollOp> known = values_in(coll_op_names);
  std::erase_if(known, lacks);
  if (known.empty())
    throw InputError("--system: {} has no collectives; give a run of 'moebench coll'", system.name);
  if (lower(trim(arguments.text("--op"))) == "all") return known;
  const std::vector<CollOp> ops = parse_names(coll_op_names, arguments.list("--op"), "--op");
  if (ops.empty() || std::ranges::any_of(ops, lacks)) {
    throw InputError(
        "--op: {} has no times for '{}'; choose from {}", system.name,
        excerpt(arguments.text("--op")),
        join(mapped(known, [](CollOp op) { return name_in(coll_op_names, op); }), ", "));
  }
  return ops;
}

std::string read_library(const Arguments& arguments, const System& system,
                         std::span<const CollOp> ops) {
  const std::string library = lower(trim(arguments.text("--library")));
  const auto require_among = [&](std::vector<std::string> names) {
    names.emplace_back(best_library);
    if (std::ranges::count(names, library) > 0) return;
    throw InputError("--library: {} has no times for '{}'; choose from {}", system.name,
                     excerpt(library), join(names, ", "));
  };
  if (ops.empty()) require_among(libraries_of(system));
  if (ops.empty() && library != best_library && !system.curves &&
      read_moe_routes(arguments) == std::vector{MoeRoute::allgather}) {
    throw InputError("--library has no effect on --route allgather, which is NCCL's; leave it out");
  }
  for (const CollOp op : ops) {
    require_among(system.curves ? system.curves->backends(name_in(coll_op_names, op))
                                : std::vector<std::string>{"nccl"});
  }
  return library;
}

double read_reserve(const Arguments& arguments, const System& system) {
  const std::string text = lower(trim(arguments.text("--reserve")));
  const std::size_t end = std::min(text.find_first_not_of("0123456789."), text.size());
  const double number = to_finite(text.substr(0, end)).value_or(no_value);
  // A bare number is bytes only where it cannot be meant as gigabytes or percent.
  const double bare = number == 0 || number >= mib ? 1 : no_value;
  const std::map<std::string, double> units{{"%", system.memory_bytes / 100},
                                            {"", bare},
                                            {"gb", 1e9},
                                            {"gib", gib},
                                            {"g", gib},
                                            {"mb", 1e6},
                                            {"mib", mib},
                                            {"m", mib}};
  if (std::isnan(system.memory_bytes) && !arguments.given("--reserve")) return 0;
  const double bytes = number * value_or(units, std::string(trim(text.substr(end))), no_value);
  if (std::isnan(system.memory_bytes))
    throw InputError("--reserve: {} does not tell its GPU's memory; leave it out", system.name);
  if (std::isnan(bytes) || bytes >= system.memory_bytes) {
    throw InputError(
        "--reserve: '{}' is not a part of the GPU's {}; write it as 30GB, 30GiB or 20%",
        excerpt(arguments.text("--reserve")), gigabytes(system.memory_bytes));
  }
  return bytes;
}

void override_feed_forward(const Arguments& arguments, FeedForward& feed_forward) {
  constexpr std::size_t most_layers = 65536;
  if (arguments.given("--intermediate"))
    feed_forward.intermediate = arguments.count("--intermediate", 1, most_hidden);
  if (arguments.given("--moe-layers"))
    feed_forward.layers = arguments.count("--moe-layers", 1, most_layers);
  if (arguments.given("--weight-dtype")) {
    feed_forward.format =
        parse_name(weight_format_names, arguments.text("--weight-dtype"), "--weight-dtype");
  }
  if (feed_forward.intermediate == 0) {
    refuse_any_of(arguments, deployment_options(),
                  "has no effect while the experts' width is not known; add --intermediate");
  }
  if (feed_forward.layers == 0) {
    refuse_any_of(arguments, {{"--reserve"}},
                  "has no effect while the number of layers is not known; add --moe-layers");
  }
}

}  // namespace moebench
