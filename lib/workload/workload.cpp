#include "workload/workload.hpp"

#include <algorithm>
#include <cmath>
#include <limits>
#include <set>

#include "base/error.hpp"
#include "base/strings.hpp"
#include "base/units.hpp"
#include "workload/balance.hpp"
#include "workload/routing.hpp"

namespace moebench {

struct Workload::State {
  RouterPtr router;
  /// Where each rank's tokens start among those of all ranks, and then their total.
  std::vector<std::size_t> first_token;
  double dropped_percent = 0;
  std::uint64_t seed = 0;
  /// Null while each expert has the slot of its own number.
  std::shared_ptr<const Replicas> replicas;
};

namespace {

constexpr std::size_t most_selections = std::numeric_limits<std::int32_t>::max();
constexpr std::size_t most_workloads = 4096;

/// Each use of the seed has its own stream, so that one option does not change another's draws.
enum class Stream { gate, token_counts, experts, dropped, replicas };

double percent(const Arguments& arguments, std::string_view name) {
  std::string_view text = trim(arguments.text(name));
  if (text.ends_with('%')) text.remove_suffix(1);
  const double value = to_finite(text).value_or(-1);
  if (value < 0 || value >= 100) {
    throw InputError("{}: '{}' is not a percentage from 0 to below 100", name,
                     excerpt(arguments.text(name)));
  }
  return value;
}

std::vector<std::uint64_t> override_or(const Arguments& arguments, std::string_view name,
                                       std::size_t most, std::size_t fallback) {
  if (arguments.given(name)) return arguments.counts(name, 1, most);
  return {fallback};
}

std::vector<Dtype> chosen_dtypes(const Arguments& arguments) {
  constexpr std::array allowed{Dtype::bf16, Dtype::fp16,  Dtype::fp32,  Dtype::int32,
                               Dtype::fp8,  Dtype::mxfp8, Dtype::mxfp4, Dtype::nvfp4};
  std::vector<Dtype> dtypes;
  for (const std::string& item : arguments.list("--dtype")) {
    const auto* name = std::ranges::find_if(
        dtype_names, [&](const auto& known) { return known.text == lower(item); });
    if (name == dtype_names.end() || std::ranges::count(allowed, name->value) == 0) {
      throw InputError(
          "--dtype: '{}' is not a type for tokens; choose from bf16, fp16, fp32, "
          "int32, fp8, mxfp8, mxfp4, nvfp4",
          excerpt(item));
    }
    if (std::ranges::count(dtypes, name->value) == 0) dtypes.push_back(name->value);
  }
  return dtypes;
}

StatedModel stated_model(const Arguments& arguments) {
  const auto first = [&](std::string_view name, std::size_t most) {
    return override_or(arguments, name, most, 0).front();
  };
  return {first("--hidden", most_hidden), first("--experts", most_experts),
          first("--topk", most_topk),
          arguments.given("--routing") && lower(trim(arguments.text("--routing"))) != "gate",
          arguments.given("--dropped")};
}

/// The model once for each expert count and top-k.
std::vector<Model> model_variants(const Arguments& arguments) {
  const bool custom = !arguments.given("--model") && arguments.given("--hidden") &&
                      arguments.given("--experts") && arguments.given("--topk");
  const Model base = custom ? Model{std::string(custom_model)}
                            : load_model(arguments.text("--model"), stated_model(arguments));
  std::vector<Model> variants;
  for (const auto experts : override_or(arguments, "--experts", most_experts, base.experts)) {
    for (const auto topk : override_or(arguments, "--topk", most_topk, base.topk)) {
      if (topk > experts) {
        throw InputError("top-k {} is above the expert count {}; lower --topk or raise --experts",
                         topk, experts);
      }
      Model& variant = variants.emplace_back(base);
      variant.experts = experts;
      variant.topk = topk;
      // A model that is scaled down keeps the share of its selections that travel.
      if (base.identity_experts > 0)
        variant.identity_experts =
            (base.identity_experts * experts + base.experts / 2) / base.experts;
    }
  }
  return variants;
}

/// Each rank's token count. Those of the ranks that are not empty fall in equal steps from `tokens`
/// to `uneven_percent` fewer, in a seeded order.
std::vector<std::size_t> token_counts(std::size_t tokens, std::size_t ranks, double uneven_percent,
                                      std::span<const int> empty_ranks, std::uint64_t seed) {
  std::vector<std::size_t> order;
  for (std::size_t rank = 0; rank < ranks; ++rank) {
    if (!std::ranges::binary_search(empty_ranks, static_cast<int>(rank))) {
      order.push_back(rank);
    }
  }
  Random random(seed);
  shuffle_front(order, order.size(), random);
  const double step = static_cast<double>(tokens) * uneven_percent / 100 /
                      static_cast<double>(std::max<std::size_t>(order.size() - 1, 1));
  std::vector<std::size_t> counts(ranks);
  for (std::size_t i = 0; i < order.size(); ++i) {
    counts[order[i]] = tokens - std::llround(step * static_cast<double>(i));
  }
  return counts;
}

/// Everything that does not depend on the cluster, checked.
struct Request {
  explicit Request(const Arguments& arguments)
      : models(model_variants(arguments)),
        tokens(arguments.counts("--tokens", 1, most_selections)),
        hiddens(override_or(arguments, "--hidden", most_hidden, models[0].hidden)),
        dtypes(chosen_dtypes(arguments)),
        redundant(arguments.count("--redundant-experts", 0, most_experts)),
        uneven_percent(percent(arguments, "--uneven-tokens")),
        dropped_percent(percent(arguments, "--dropped")),
        empty_ranks(arguments.list("--empty-ranks")),
        routing(arguments) {
    if (models.size() * tokens.size() * hiddens.size() * dtypes.size() * routing.choices() >
        most_workloads) {
      throw InputError("the lists{} make over {} cases; shorten them",
                       routing.choices() > 1 ? " and the file's layers" : "", most_workloads);
    }
    const std::size_t largest = *std::ranges::max_element(tokens);
    for (const Model& model : models) {
      if (largest * model.topk <= most_selections) continue;
      throw InputError(
          "{} tokens x top-{} is over the limit of {} selections a rank; lower --tokens", largest,
          model.topk, most_selections);
    }
  }

  std::vector<Model> models;
  std::vector<std::uint64_t> tokens;
  std::vector<std::uint64_t> hiddens;
  std::vector<Dtype> dtypes;
  std::size_t redundant;
  double uneven_percent;
  double dropped_percent;
  std::vector<std::string> empty_ranks;
  Routing routing;
};

std::vector<Workload> expand(const Request& request, std::span<const int> node_of,
                             std::uint64_t seed, Warnings& warnings) {
  const std::size_t ranks = node_of.size();
  const std::vector<int> empty = parse_empty_ranks(request.empty_ranks, ranks);
  std::string suffix;
  if (request.uneven_percent > 0) suffix += fmt::format(" uneven={}%", request.uneven_percent);
  if (!empty.empty()) suffix += " empty=" + format_ranges(empty);
  if (request.dropped_percent > 0) suffix += fmt::format(" dropped={}%", request.dropped_percent);

  std::vector<std::pair<const Model&, Routing::Choice>> routed;
  for (const Model& model : request.models) {
    for (auto& choice : request.routing.choose(model, ranks, seed_from(seed, Stream::gate)))
      routed.emplace_back(model, std::move(choice));
  }
  std::vector<Workload> workloads;
  for (const auto& [model, choice] : routed) {
    const auto& [router, label, warning] = choice;
    warnings.insert({model.warning, warning});
    std::shared_ptr<const Replicas> replicas;
    if (request.redundant > 0) {
      replicas = std::make_shared<const Replicas>(balance_experts(
          router->loads(), request.redundant, node_of, model.has_groups() ? model.gate.groups : 1));
    }
    for (const std::size_t tokens : request.tokens) {
      Workload::State state{router, {0}, request.dropped_percent, seed};
      for (const std::size_t count : token_counts(tokens, ranks, request.uneven_percent, empty,
                                                  seed_from(seed, Stream::token_counts))) {
        state.first_token.push_back(state.first_token.back() + count);
      }
      const auto unbalanced = std::make_shared<const Workload::State>(state);
      state.replicas = replicas;
      const auto balanced = std::make_shared<const Workload::State>(std::move(state));
      for (const std::size_t hidden : request.hiddens) {
        for (const Dtype dtype : request.dtypes) {
          Workload workload{.shape = {hidden, model.experts, model.topk, dtype},
                            .model_experts = model.experts,
                            .tokens = tokens,
                            .model = model.name,
                            .routing = label + suffix,
                            .feed_forward = model.feed_forward,
                            .state = unbalanced};
          workloads.push_back(workload);
          if (!replicas) continue;
          workload.shape.experts += request.redundant;
          workload.redundant_experts = request.redundant;
          workload.state = balanced;
          workloads.push_back(workload);
        }
      }
    }
  }
  return workloads;
}

/// Whether --uneven-tokens takes a token from any rank of the cluster.
bool is_uneven(const Request& request, std::size_t ranks) {
  const auto most = static_cast<double>(std::ranges::max(request.tokens));
  return ranks - parse_empty_ranks(request.empty_ranks, ranks).size() > 1 &&
         most * request.uneven_percent / 100 >= 0.5;
}

}  // namespace

std::vector<Option> workload_options() {
  return {
      {"--model", "NAME|FILE",
       "A config.json or params.json, its folder, or one of " + preset_names(), "deepseek-v3"},
      {"--tokens", "LIST", "Tokens on each rank", "128,4096"},
      {"--hidden", "LIST", "Elements in a token, in place of the model's"},
      {"--experts", "LIST", "Experts over all ranks, in place of the model's"},
      {"--topk", "LIST", "Experts for each token, in place of the model's"},
      {"--dtype", "LIST",
       "bf16, fp16, fp32, int32; or fp8, mxfp8, mxfp4, nvfp4 with a bf16 combine", "bf16"},
      {"--routing", "MODE|FILE",
       "uniform, gate, skew:R, or a file of per-expert counts or per-token ids [gate if the model "
       "has groups, else uniform]"},
      {"--layer", "N|worst|all", "The routing file's layer, or its row if it numbers no layers"},
      {"--select", "COLUMN=VALUE", "Keep only the routing file's rows with these labels"},
      {"--redundant-experts", "N", "Also run with N spare slots for copies of hot experts", "0"},
      {"--uneven-tokens", "PERCENT", "Ranks have from --tokens down to this much fewer", "0"},
      {"--empty-ranks", "LIST", "Ranks that have no tokens, as in 1,4-7"},
      {"--dropped", "PERCENT",
       "The share of selections that become -1, in place of a model's identity experts", "0"},
  };
}

std::vector<int> parse_empty_ranks(std::span<const std::string> items, std::size_t ranks) {
  std::set<int> empty;
  for (const std::string& item : items) {
    const std::vector<std::string> ends = split(item, '-');
    const std::int64_t first = to_integer(ends.front()).value_or(-1);
    const std::int64_t last = to_integer(ends.back()).value_or(-1);
    if (ends.size() > 2 || first < 0 || last < first || std::cmp_greater_equal(last, ranks)) {
      throw InputError("--empty-ranks: '{}' is not a rank from 0 to {} or a range of them, as 2-3",
                       excerpt(item), ranks - 1);
    }
    for (std::int64_t rank = first; rank <= last; ++rank) empty.insert(static_cast<int>(rank));
  }
  if (empty.size() == ranks) {
    throw InputError("--empty-ranks leaves no rank with tokens; name fewer ranks");
  }
  return {empty.begin(), empty.end()};
}

std::size_t Workload::tokens_of(std::size_t rank) const {
  return state->first_token.at(rank + 1) - state->first_token[rank];
}

std::size_t Workload::all_tokens() const { return state->first_token.back(); }

Workload Workload::repeated(std::size_t times) const {
  State longer = *state;
  for (std::size_t& first : longer.first_token) first *= times;
  Workload workload = *this;
  workload.tokens *= times;
  workload.state = std::make_shared<const State>(std::move(longer));
  return workload;
}

std::vector<std::int32_t> Workload::route(std::size_t rank, std::size_t draw) const {
  std::vector<std::int32_t> ids(tokens_of(rank) * shape.topk);
  const auto batch = [&](Stream stream) {
    return Batch{seed_from(state->seed, stream, draw), state->first_token[rank]};
  };
  state->router->fill(ids, batch(Stream::experts));
  if (state->replicas) {
    Random random = batch(Stream::replicas).random();
    for (std::int32_t& id : ids) {
      if (id < 0) continue;
      const std::vector<std::int32_t>& slots = (*state->replicas)[id];
      id = slots[random.below(slots.size())];
    }
  }
  if (const double share = state->dropped_percent / 100; share > 0) {
    Random random = batch(Stream::dropped).random();
    for (std::int32_t& id : ids) id = random.unit() < share ? -1 : id;
  }
  return ids;
}

std::vector<Workload> make_workloads(const Arguments& arguments, std::span<const int> node_of,
                                     std::uint64_t seed, Warnings* warnings) {
  const std::vector<int> cluster(node_of.begin(), node_of.end());
  return make_workloads_for_each(arguments, {&cluster, 1}, seed, warnings).front();
}

std::vector<std::vector<Workload>> make_workloads_for_each(
    const Arguments& arguments, std::span<const std::vector<int>> clusters, std::uint64_t seed,
    Warnings* warnings) {
  const Request request(arguments);
  Warnings found;
  std::vector<std::vector<Workload>> workloads;
  for (const auto& node_of : clusters) workloads.push_back(expand(request, node_of, seed, found));
  const auto uneven = [&](const auto& node_of) { return is_uneven(request, node_of.size()); };
  if (request.uneven_percent > 0 && std::ranges::none_of(clusters, uneven)) {
    throw InputError(
        "--uneven-tokens has no effect: it needs two ranks with tokens, and a share of --tokens "
        "that is a whole token; raise those, or leave it out");
  }
  found.erase("");
  if (warnings != nullptr) warnings->merge(found);
  return workloads;
}

}  // namespace moebench
