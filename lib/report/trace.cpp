#include "report/trace.hpp"

#include <algorithm>

#include "base/strings.hpp"
#include "text/table.hpp"

namespace moebench {
namespace {

/// The start and end of each call, by the name of its phase.
using RankTimeline = std::map<std::string, std::span<const double>>;

std::map<int, RankTimeline> timelines_of(const Case& pass) {
  const std::string_view prefix = keys::timeline;
  std::map<int, RankTimeline> timelines;
  for (const auto& [name, series] : pass.series) {
    if (!name.starts_with(prefix)) continue;
    for (std::size_t first = 0; const auto& [rank, count] : series.ranks) {
      timelines[rank][name.substr(prefix.size())] = std::span(series.values).subspan(first, count);
      first += count;
    }
  }
  return timelines;
}

class TraceEvents {
 public:
  void name(const char* what, int rank, std::size_t track, const std::string& text) {
    events_.push_back(
        fmt::format(R"({{"ph":"M","name":"{}_name","pid":{},"tid":{},"args":{{"name":{}}}}})", what,
                    rank + 1, id_of(rank, track), quote_json(text)));
  }

  void span(int rank, std::size_t track, const std::string& text, double start, double end) {
    if (!std::isfinite(end - start)) return;
    // Rounded alike, so that a span that starts where another ends does not overlap it.
    const auto nanoseconds = [](double us) { return std::round(us * 1e3); };
    events_.push_back(
        fmt::format(R"({{"ph":"X","name":{},"pid":{},"tid":{},"ts":{:.3f},"dur":{:.3f}}})",
                    quote_json(text), rank + 1, id_of(rank, track), nanoseconds(start) / 1e3,
                    (nanoseconds(end) - nanoseconds(start)) / 1e3));
  }

  std::string text(const std::string& title) const {
    return fmt::format("{{\"otherData\":{{\"title\":{}}},\"traceEvents\":[\n{}\n]}}\n",
                       quote_json(title), join(events_, ",\n"));
  }

 private:
  /// Perfetto takes 0 for the idle task, and a thread's id as the whole machine's.
  static std::size_t id_of(int rank, std::size_t track) { return 100 * (rank + 1UL) + track; }

  std::vector<std::string> events_;
};

/// Returns when the rank's pass ends.
double add_pass(TraceEvents& events, int rank, const RankTimeline& timeline, const std::string& op,
                double origin) {
  double end = origin;
  for (const auto& [phase, times] : timeline) {
    std::string call = phase.substr(0, phase.rfind("_us"));
    std::ranges::replace(call, '_', ' ');
    for (std::size_t i = 0; i + 1 < times.size(); i += 2) {
      const std::string batch = phase == keys::shared_experts_us ? "" : fmt::format(" {}", i / 2);
      events.span(rank, 0, fmt::format("{}: {}{}", op, call, batch), origin + times[i],
                  origin + times[i + 1]);
      end = std::max(end, origin + times[i + 1]);
    }
  }
  for (const auto& [leg, start, finish] :
       {std::tuple("dispatch", keys::start_dispatch_us, keys::finish_dispatch_us),
        {"combine", keys::start_combine_us, keys::finish_combine_us}}) {
    const std::span<const double> starts = value_or(timeline, start);
    const std::span<const double> finishes = value_or(timeline, finish);
    for (std::size_t i = 0; i + 1 < std::min(starts.size(), finishes.size()); i += 2) {
      events.name("thread", rank, 1 + i / 2, fmt::format("micro-batch {}", i / 2));
      events.span(rank, 1 + i / 2, fmt::format("{}: {} under way", op, leg), origin + starts[i],
                  origin + finishes[i + 1]);
    }
  }
  return end;
}

}  // namespace

std::string chrome_trace(const Run& run, const Cases& passes, const std::string& title) {
  std::string marks;
  for (const Mark* mark : run.marks()) marks += " " + mark->sentence();
  TraceEvents events;
  double end = 0;
  for (const Case* pass : passes) {
    const double origin = end;
    for (const auto& [rank, timeline] : timelines_of(*pass)) {
      const auto place = run.places.find(rank);
      const std::string host = place == run.places.end() ? "" : " on " + place->second.host;
      events.name("process", rank, 0, fmt::format("rank {}{}{}", rank, host, marks));
      events.name("thread", rank, 0, "calls");
      end = std::max(end, add_pass(events, rank, timeline, pass->key.op, origin));
    }
  }
  return events.text(title + marks);
}

}  // namespace moebench
