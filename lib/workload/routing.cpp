#include "workload/routing.hpp"

#include <algorithm>

#include "base/error.hpp"
#include "base/strings.hpp"
#include "base/units.hpp"
#include "text/table_reader.hpp"
#include "workload/traffic.hpp"

namespace moebench {
namespace {

Selection parse_selection(const Arguments& arguments) {
  Selection selection;
  if (arguments.given("--layer")) {
    const std::string& text = arguments.text("--layer");
    selection.worst = lower(trim(text)) == "worst";
    selection.all = lower(trim(text)) == "all";
    selection.layer = to_integer(text);
    if (!selection.worst && !selection.all && selection.layer.value_or(-1) < 0) {
      throw InputError("--layer: '{}' is neither a layer number nor 'worst' nor 'all'",
                       excerpt(text));
    }
  }
  for (const std::string& item : arguments.list("--select")) {
    const std::size_t equals = item.find('=');
    if (equals == std::string::npos || equals == 0) {
      throw InputError("--select: '{}' is not COLUMN=VALUE, as in domain=arxiv", excerpt(item));
    }
    const Label label{std::string(trim(item.substr(0, equals))),
                      std::string(trim(item.substr(equals + 1)))};
    if (column_key(label.name) == "layer") {
      throw InputError("--select: choose the layer with --layer {}", excerpt(label.value));
    }
    for (const Label& earlier : selection.labels) {
      if (column_key(earlier.name) != column_key(label.name)) continue;
      throw InputError("--select names '{}' twice; give it one value", excerpt(label.name));
    }
    selection.labels.push_back(label);
  }
  return selection;
}

/// The options that give a model this many experts; `topk` is zero if it is not known.
std::string options_for(std::size_t experts, std::size_t topk) {
  std::string advice;
  for (const Model& preset : model_presets()) {
    if (preset.experts == experts && (topk == 0 || preset.topk == topk)) {
      advice += fmt::format("--model {}, ", preset.name);
    }
  }
  return fmt::format("give the model it came from ({}--model FILE), or --experts {} --topk {}",
                     advice, experts, topk == 0 ? "K" : std::to_string(topk));
}

/// The chance that `named` of that many experts, taken at random, are all among the `first`.
double chance_among_first(std::size_t named, std::size_t first, std::size_t experts) {
  double chance = 1;
  for (std::size_t i = 0; i < named; ++i)
    chance *= static_cast<double>(first - i) / static_cast<double>(experts - i);
  return chance;
}

}  // namespace

Routing::Routing(const Arguments& arguments)
    : experts_are_stated_(arguments.given("--experts")),
      experts_are_default_(!arguments.given("--model") && !experts_are_stated_),
      dropped_is_stated_(arguments.given("--dropped")) {
  const std::string& text = arguments.text("--routing");
  const std::string word = lower(trim(text));
  const Selection selection = parse_selection(arguments);
  std::error_code ignored;
  if (!arguments.given("--routing") || word == "uniform" || word == "gate") {
    mode_ = word;
  } else if (word.starts_with("skew:")) {
    skew_ = to_finite(word.substr(5));
    if (skew_.value_or(0) < 1) {
      throw InputError("--routing: '{}' needs a ratio of at least 1, as in skew:1.5",
                       excerpt(text));
    }
  } else if (std::filesystem::status(text, ignored).type() ==
             std::filesystem::file_type::not_found) {
    throw InputError("--routing: '{}' is not uniform, gate, skew:R or a file that exists", text);
  } else {
    file_ = std::make_shared<const RoutingFile>(read_routing_file(text, selection));
    takes_all_ = selection.all;
  }
  if (!file_ && (arguments.given("--layer") || arguments.given("--select"))) {
    throw InputError("--layer and --select choose from a routing file; add --routing FILE");
  }
}

std::size_t Routing::experts_in_file(const Model& model) const {
  const std::size_t named = file_->lists_all_experts ? file_->layers[0].counts.size()
                                                     : file_->new_highs.back().expert + 1;
  return model.experts + (named > model.experts ? model.identity_experts : 0);
}

std::string Routing::check_file(const Model& model) const {
  const std::string owner = model.name == custom_model ? "the model"
                            : experts_are_default_     ? "the default model " + model.name
                                                       : model.name;
  const std::string identity =
      model.identity_experts > 0 ? fmt::format(" and {} identity", model.identity_experts) : "";
  const auto mismatch = [&](std::size_t line, const std::string& cause, std::size_t experts) {
    return fmt::format("{}, line {}: {}, but {} is set to top-{} of {}{} experts; {}", file_->name,
                       line, cause, owner, model.topk, model.experts, identity,
                       options_for(experts, file_->topk));
  };
  const auto counts_for = [&](std::size_t line, std::size_t experts) {
    return mismatch(line, "the file has counts for " + counted(experts, "expert"), experts);
  };
  const std::size_t experts = experts_in_file(model);
  if (file_->lists_all_experts) {
    for (const RoutingLayer& layer : file_->layers) {
      if (layer.counts.size() != experts)
        throw InputError("{}", counts_for(layer.line, layer.counts.size()));
    }
    return {};
  }
  const auto [largest, largest_line] = file_->new_highs.back();
  const bool is_trace = file_->topk != 0;
  if (is_trace && file_->topk != model.topk) {
    throw InputError(
        "{}", mismatch(file_->layers[0].line, fmt::format("the trace is top-{}", file_->topk),
                       experts_are_default_ ? largest + 1 : std::max(largest + 1, model.experts)));
  }
  for (const auto& [expert, line] : file_->new_highs) {
    if (expert < experts) continue;
    throw InputError(
        "{}", mismatch(line, fmt::format("the expert id {} is out of range", expert), largest + 1));
  }
  // Ids do not state the expert count, and a smaller model's would leave ranks idle. Counts that
  // skip no id are taken to be complete.
  constexpr double least_chance = 1e-3;
  const bool seems_smaller =
      (!is_trace && file_->named_experts == largest + 1 && largest + 1 < experts) ||
      (experts_are_default_ && largest < experts * 3 / 4) ||
      chance_among_first(file_->named_experts, largest + 1, experts) < least_chance;
  if (!seems_smaller) return {};
  if (!is_trace) {
    throw InputError("{}; if the others were idle, add a count of 0 for expert {}",
                     counts_for(largest_line, largest + 1), experts - 1);
  }
  const std::string doubt =
      mismatch(largest_line, fmt::format("the largest expert id is {}", largest), largest + 1);
  if (experts_are_stated_) return one_line(doubt);
  throw InputError("{}; if the others were idle, add --experts {}", doubt, model.experts);
}

Routing::Choice Routing::replay(const Model& model, const RoutingLayer& layer) const {
  std::string label = std::filesystem::path(file_->name).filename();
  if (!layer.label.empty()) label += " " + layer.label;
  const std::size_t experts = experts_in_file(model);
  if (file_->topk != 0) return {trace_router({file_, &layer}, experts, model.topk), label};

  const std::vector<double> loads = layer.loads(experts);
  const auto used = std::ranges::count_if(loads, [](double n) { return n > 0; });
  if (std::cmp_less(used, model.topk)) {
    throw InputError(
        "{}, line {}: only {} of the counts are above zero, too few for top-{}; lower "
        "--topk or choose another --layer",
        file_->name, layer.line, used, model.topk);
  }
  const auto picks = static_cast<double>(model.topk);
  const double hottest_chance = skew(loads) / static_cast<double>(experts) * picks;
  if (hottest_chance > 1.001) label += " capped";
  return {chance_router(inclusion_chances(loads, picks), model.topk), label};
}

std::vector<Routing::Choice> Routing::choose_routers(const Model& model, std::size_t ranks,
                                                     std::uint64_t seed) const {
  if (skew_) {
    return {
        {skew_router(*skew_, model.experts, model.topk, ranks), fmt::format("skew:{}", *skew_)}};
  }
  if (!file_) {
    if (mode_ == "gate" || (mode_.empty() && model.has_groups()))
      return {{gate_router(model, seed), "gate"}};
    return {{uniform_router(model.experts, model.topk), "uniform"}};
  }
  const auto badness = [&](const RoutingLayer& layer) {
    const std::vector<double> loads = layer.loads(model.experts);
    return std::pair(skew(rank_loads(loads, ranks)), skew(loads));
  };
  if (!takes_all_) return {replay(model, *std::ranges::max_element(file_->layers, {}, badness))};
  std::vector<Choice> choices;
  for (const RoutingLayer& layer : file_->layers) choices.push_back(replay(model, layer));
  return choices;
}

std::vector<Routing::Choice> Routing::choose(const Model& model, std::size_t ranks,
                                             std::uint64_t seed) const {
  const std::string warning = file_ ? check_file(model) : "";
  std::vector<Choice> choices = choose_routers(model, ranks, seed);
  choices[0].warning = warning;
  // A trace has all of a token's choices, so one without identity experts chose none.
  const bool in_file = file_ && (file_->topk != 0 || experts_in_file(model) > model.experts);
  if (model.identity_experts == 0 || (dropped_is_stated_ && !in_file)) return choices;
  for (Choice& choice : choices) {
    choice.router = identity_router(choice.router, model.experts, model.topk,
                                    in_file ? 0 : model.identity_experts);
    choice.label += fmt::format(" identity={}", model.identity_experts);
  }
  return choices;
}

}  // namespace moebench
