// DeepEP's test_low_latency.py, test_intranode.py and test_internode.py.

#include <algorithm>
#include <bit>
#include <cmath>

#include "base/dtype.hpp"
#include "tools/import/logs/log.hpp"

namespace moebench {
namespace {

constexpr int deepep_gpus_per_node = 8;

/// One rank's line about one operation. Rates are in GB/s, and NaN where it has none.
struct DeepEpFigure {
  double time_us = no_value;
  double rate = no_value;
  double rdma_rate = no_value;
};

struct DeepEpRun {
  std::size_t line = 0;
  bool low_latency = false;
  /// What the log tells, by the name of the option that gives it otherwise.
  std::map<std::string, double> told;
  double buffer_bytes = no_value;
  /// By op and dtype, and then by rank; in the normal mode, a line of each node.
  std::map<std::pair<std::string, std::string>, std::map<int, DeepEpFigure>> figures;
};

/// The number that follows `mark`, or that ends where it starts; NaN if there is none.
double number_after(std::string_view text, std::string_view mark) {
  const std::size_t at = text.find(mark);
  if (at == text.npos) return no_value;
  text = trim(text.substr(at + mark.size()));
  return to_finite(text.substr(0, text.find_first_not_of("0123456789."))).value_or(no_value);
}
double number_before(std::string_view text, std::string_view mark) {
  if (text.find(mark) == text.npos) return no_value;
  text = text.substr(0, text.find(mark));
  return to_finite(text.substr(text.find_last_not_of("0123456789.") + 1)).value_or(no_value);
}

/// How many of `parts` equal parts of the experts a token's uniform choice reaches.
double parts_reached(double parts, const MoeShape& shape) {
  const auto experts = static_cast<double>(shape.experts);
  double missed = 1;
  for (std::size_t i = 0; i < shape.topk; ++i)
    missed *= std::max(0.0, 1 - experts / parts / std::max(experts - static_cast<double>(i), 1.0));
  return parts * (1 - missed);
}

/// Works out what a log does not tell, and makes the cases.
class DeepEpConverter {
 public:
  DeepEpConverter(Log& log, const DeepEpRun& run) : log_(log), run_(run) {
    // A combine can be compressed, so its bytes tell least.
    auto first = run.figures.lower_bound({"dispatch", ""});
    if (first == run.figures.end()) first = run.figures.begin();
    first_test_ = first->first;
    first_ = first->second.begin()->second;
    shape_.hidden = setting("--hidden", 7168, most_logged_hidden);
    shape_.topk = setting("--topk", 8, most_logged_topk);
    run.low_latency ? size_low_latency() : size_normal();
  }

  void add() {
    log_.begin_test(run_.line);
    bool only_rates = false;
    for (const auto& [test, ranks] : run_.figures) {
      const auto& [op, dtype] = test;
      const std::size_t row = row_bytes(op, dtype);
      Sweep& sweep = log_.sweep({"moe", op, "deepep", ranks_, nodes_, dtype, 0, axes()});
      Facts& facts = sweep.common.facts;
      facts = {{keys::gpu_memory, 1},
               {keys::element_bytes, op == "dispatch" && dtype == "fp8" ? 1 : 2}};
      if (ranks_ > 0)
        facts[keys::experts_per_rank] = std::ceil(static_cast<double>(shape_.experts) / ranks_);
      const auto time_of = [&](const auto& entry) { return time_us(entry.second, row); };
      const auto slowest = std::ranges::max_element(ranks, {}, time_of);
      only_rates = only_rates || std::isnan(slowest->second.time_us);
      if (run_.low_latency) facts[keys::slowest_rank] = slowest->first;
      const bool by_rank = !run_.low_latency && ranks_ > 0;
      const std::size_t copies = by_rank ? std::min<std::size_t>(shape_.topk, ranks_) : shape_.topk;
      sweep.readings = {{tokens_ * copies * row, time_of(*slowest)}};
      if (run_.low_latency && std::ssize(ranks) < ranks_)
        log_.warn(run_.line, "{} has the times of {} of {} ranks, so the slowest may be missing",
                  op, ranks.size(), ranks_);
    }
    if (only_rates)
      log_.warn(run_.line,
                "the log has only rates, so the times come from the bytes that its routing sends "
                "on average");
    if (!guesses_.empty())
      log_.warn(run_.line,
                "the log does not tell its workload, which is taken for {}; give any that differs",
                join(guesses_, " "));
  }

 private:
  std::size_t setting(const std::string& option, double guess, std::int64_t most) {
    const auto sound = [&](double value) {
      return value >= 1 && value <= static_cast<double>(most);
    };
    if (const double told = value_or(run_.told, option); sound(told)) return std::llround(told);
    if (const std::int64_t given = log_.hinted(option); given > 0) return given;
    const std::size_t value = sound(guess) ? std::llround(guess) : 1;
    guesses_.push_back(fmt::format("{} {}", option, value));
    return value;
  }

  std::size_t row_bytes(const std::string& op, const std::string& dtype) const {
    const MoeShape own{shape_.hidden, 0, 0, dtype == "fp8" ? Dtype::fp8 : Dtype::bf16};
    return (op == "combine" ? 0 : own.dispatch_row_bytes()) +
           (op == "dispatch" ? 0 : own.value_row_bytes());
  }
  /// Those behind the first figure's rate.
  double first_rows(double rate, std::size_t header) const {
    const auto& [op, dtype] = first_test_;
    return rate * first_.time_us * 1e3 /
           static_cast<double>(row_bytes(op, dtype) + (op == "combine" ? 0 : header));
  }

  void size_low_latency() {
    // The test drops up to 10 selections. Of the token counts that fit, the roundest is likeliest.
    const double rows = first_rows(first_.rate, 16), slack = 1 + rows * 0.005 / first_.rate;
    const auto tokens_of = [&](double count) {
      return static_cast<std::uint64_t>(
          std::clamp(count / static_cast<double>(shape_.topk), 1.0, 1e9));
    };
    std::uint64_t tokens = tokens_of(rows + 10 + slack);
    while (!std::has_single_bit(tokens) && (tokens & (tokens - 1)) > tokens_of(rows - slack))
      tokens &= tokens - 1;
    tokens_ = setting("--tokens", static_cast<double>(tokens), most_logged_tokens);
    // The buffer has four BF16 rows for each token and expert, in later versions with 1/64 more.
    const double slots =
        run_.buffer_bytes / static_cast<double>(4 * tokens_ * shape_.value_row_bytes());
    const double later = slots * 64 / 65;
    const double experts = later - std::floor(later) < 0.01 ? later : slots;
    shape_.experts =
        setting("--experts", std::isnan(experts) ? 288 : std::floor(experts), most_logged_experts);
    for (const auto& [test, ranks] : run_.figures)
      ranks_ = std::max(ranks_, ranks.rbegin()->first + 1);
    if (log_.hinted_ranks() == 0) {
      // An excerpt may lack the last ranks of a node.
      if (ranks_ > deepep_gpus_per_node && std::ssize(run_.figures.at(first_test_)) < ranks_)
        ranks_ = (ranks_ + deepep_gpus_per_node - 1) / deepep_gpus_per_node * deepep_gpus_per_node;
      guesses_.push_back(fmt::format("--ranks {}", ranks_));
    }
    ranks_ = std::max(ranks_, log_.hinted_ranks());
    nodes_ = log_.hinted_nodes();
  }

  /// The rates count a token once for each rank, or node, that it reaches. That shows their number.
  void size_normal() {
    tokens_ = setting("--tokens", 4096, most_logged_tokens);
    shape_.experts = setting("--experts", 256, most_logged_experts);
    const auto tokens = static_cast<double>(tokens_);
    const auto near = [](double one, double other) { return !(std::abs(one / other - 1) > 0.03); };
    const bool internode = !std::isnan(first_.rdma_rate);
    ranks_ = log_.hinted_ranks();
    nodes_ = internode ? log_.hinted_nodes() : 1;
    if (ranks_ == 0 && internode) ranks_ = std::min(nodes_, 1 << 20) * deepep_gpus_per_node;
    for (const int ranks : internode ? std::array{16, 24, 32} : std::array{8, 4, 2}) {
      const double reached = parts_reached(ranks, shape_);
      const double nodes = parts_reached(1.0 * ranks / deepep_gpus_per_node, shape_);
      if (ranks_ > 0 || !near(first_rows(first_.rate, 0) / tokens, reached) ||
          !near(first_.rate / first_.rdma_rate, reached / nodes))
        continue;
      ranks_ = ranks;
      guesses_.push_back(fmt::format("--ranks {}", ranks));
    }
    if (nodes_ == 0) nodes_ = ranks_ / deepep_gpus_per_node;
    if (ranks_ == 0)
      log_.warn(run_.line, "the log does not tell the number of ranks; give --ranks");
  }

  /// Whether tokens choose among the experts of only some nodes, by default 4.
  double kept_nodes() const { return value_or(run_.told, "groups", 4); }
  bool limits_nodes() const {
    return !std::isnan(first_.rdma_rate) && (nodes_ == 0 || nodes_ > kept_nodes());
  }

  double time_us(const DeepEpFigure& figure, std::size_t row) const {
    if (!std::isnan(figure.time_us)) return figure.time_us;
    const bool internode = !std::isnan(figure.rdma_rate);
    const double copies = limits_nodes()
                              ? std::min(kept_nodes(), static_cast<double>(shape_.topk))
                              : parts_reached(std::max(internode ? nodes_ : ranks_, 1), shape_);
    return copies * static_cast<double>(tokens_ * row) /
           (internode ? figure.rdma_rate : figure.rate) / 1e3;
  }

  Texts axes() const {
    Texts all{{keys::tokens, std::to_string(tokens_)},
              {keys::hidden, std::to_string(shape_.hidden)},
              {keys::experts, std::to_string(shape_.experts)},
              {keys::topk, std::to_string(shape_.topk)},
              {keys::routing, limits_nodes() ? "gate" : "uniform"},
              {keys::redundant_experts, "0"}};
    if (!run_.low_latency) all[keys::layout] = "rank";
    return all;
  }

  Log& log_;
  const DeepEpRun& run_;
  /// The op, dtype and figure from which the workload is told.
  std::pair<std::string, std::string> first_test_;
  DeepEpFigure first_;
  MoeShape shape_;
  std::size_t tokens_ = 0;
  int ranks_ = 0, nodes_ = 0;
  std::vector<std::string> guesses_;
};

class DeepEpReader {
 public:
  explicit DeepEpReader(Log& log) : log_(log) {}

  void read() {
    while (log_.next()) {
      // Processes that print at once glue their lines together.
      for (std::string_view rest = log_.from(0); !rest.empty();) {
        const std::string_view piece = rest.substr(0, rest.find('[', 1));
        rest.remove_prefix(piece.size());
        read_piece(piece);
      }
    }
    finish();
    if (trials_ != 0)
      log_.leave_out(trials_, "these tuning trials end without the line about the best one");
    for (const auto& [why, line] : unread_) log_.leave_out(line, why);
  }

 private:
  void finish() {
    if (!run_.figures.empty()) DeepEpConverter(log_, std::exchange(run_, {})).add();
  }

  void read_piece(std::string_view text) {
    const auto says = [&](const char* part) { return text.find(part) != text.npos; };
    if (says("Allocating buffer size:")) {
      buffer_bytes_ = 1e6 * number_after(text, "size:");
    } else if (text.starts_with("[config]")) {
      finish();
      for (const auto& [name, mark] : {std::pair("--tokens", "num_tokens="),
                                       {"--hidden", "hidden="},
                                       {"--topk", "num_topk="},
                                       {"groups", "num_topk_groups="}}) {
        if (number_after(text, mark) >= 1) run_.told[name] = number_after(text, mark);
      }
    } else if (text.starts_with("[tuning] SMs")) {
      if (trials_ == 0) trials_ = log_.line();
    } else if (text.starts_with("[tuning] Best")) {
      trials_ = 0;
      // "437 + 2412 us" is the wait for the other ranks, and then the exchange.
      const double time_us = says(" + ") ? number_after(text, " + ") : number_before(text, " us");
      if (says(", t:") && std::isnan(time_us))
        return log_.leave_out(log_.line(), "the line's time is cut off");
      const DeepEpFigure best{time_us, number_before(text, " GB/s (NVL)"),
                              number_before(text, " GB/s (RDMA)")};
      add(says("combine") ? "combine" : "dispatch", says("FP8") ? "fp8" : "bf16", -1, best);
    } else if (text.starts_with("[rank ") && says(" bandwidth: ")) {
      read_rank(text);
    } else if (says("send/recv time")) {
      unread_.emplace("moebench has no cases like the send/recv times, here and below",
                      log_.line());
    } else if (says("GB/s (SU)")) {
      unread_.emplace("import reads DeepEP's low-latency and normal tests, but not test_ep.py",
                      log_.line());
    }
  }

  void read_rank(std::string_view text) {
    const double rank = number_after(text, "[rank ");
    for (const auto& [op, mark] : {std::pair("roundtrip", "+ combine bandwidth:"),
                                   {"dispatch", "Dispatch bandwidth:"},
                                   {"combine", "Combine bandwidth:"}}) {
      if (text.find(mark) == text.npos || !(rank < most_imported_ranks)) continue;
      const std::string_view own = text.substr(text.find(mark));
      add(op, "fp8", static_cast<int>(rank), {number_before(own, " us"), number_after(own, mark)});
    }
  }

  /// The normal mode's lines have no rank.
  void add(const std::string& op, const std::string& dtype, int rank, const DeepEpFigure& figure) {
    const bool low_latency = rank >= 0, internode = !std::isnan(figure.rdma_rate);
    if (!(figure.rate > 0) || figure.rdma_rate == 0 || (low_latency && !(figure.time_us > 0)))
      return log_.leave_out(log_.line(), "the line's figures are cut off or zero");
    const std::pair test(op, dtype);
    const auto known = run_.figures.find(test);
    // In the normal mode each node prints its line, and all do so before the next operation's.
    const bool again = known != run_.figures.end() &&
                       (low_latency ? known->second.contains(rank) : !internode || test != last_);
    if (again || low_latency != run_.low_latency || internode != internode_) finish();
    if (run_.figures.empty())
      run_ = {log_.line(), low_latency, low_latency ? Facts() : run_.told, buffer_bytes_};
    std::map<int, DeepEpFigure>& ranks = run_.figures[test];
    ranks.emplace(low_latency ? rank : static_cast<int>(ranks.size()), figure);
    last_ = test;
    internode_ = internode;
  }

  Log& log_;
  DeepEpRun run_;
  std::pair<std::string, std::string> last_;
  bool internode_ = false;
  double buffer_bytes_ = no_value;
  /// The first trial that no best one has followed yet, or 0.
  std::size_t trials_ = 0;
  /// Each reason with its first line.
  std::map<std::string, std::size_t> unread_;
};

}  // namespace

LogFormat deepep_format() {
  return {"DeepEP",
          {},
          [](Log& log) { DeepEpReader(log).read(); },
          {"] Dispatch + combine bandwidth:", "] Dispatch bandwidth:", "[tuning] Best ",
           "[tuning] SMs ", "GB/s (SU)"}};
}

}  // namespace moebench
