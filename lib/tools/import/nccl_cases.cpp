#include <algorithm>
#include <cmath>
#include <tuple>

#include "tools/import/nccl_log.hpp"

namespace moebench {
namespace {

/// Turns one test into sweeps.
class NcclConverter {
 public:
  NcclConverter(const NcclTest& test, const std::string& file, const LogHints& hints,
                Harvest& harvest)
      : test_(test),
        layout_(test.layout.value_or(NcclLayout())),
        harvest_(harvest),
        result_{
            .file = file, .line = test.line, .tool = "nccl-tests", .finished = test.finished()} {
    common_.key = {.benchmark = "coll", .backend = "nccl", .axes = test.axes};
    if (auto backend = common_.key.axes.extract("backend")) common_.key.backend = backend.mapped();
    count_devices(hints);
    call_ = identify_call(test, common_.key.ranks, result_.file, hints, harvest);
    common_.key.ranks = call_.ranks;
    common_.key.op = test.program.empty() ? "unknown" : test.program;
    if (!std::isnan(call_.bus_factor)) common_.facts["bus_factor"] = call_.bus_factor;
  }

  LoggedTest run() {
    for (const NcclRow& row : test_.rows) {
      for (const bool in_place : {false, true}) add(row, in_place);
    }
    if (result_.sweeps.empty()) {
      result_.sweeps.push_back({common_, {{0, no_value, Status::incomplete, why_incomplete()}}});
      if (call_.op != nullptr) result_.sweeps[0].common.key.op = call_.op->name;
      result_.finished = false;
    }
    if (test_.out_of_bounds.value_or(0) != 0 && !any_wrong_) blame_every_row();
    warn_of_losses();
    return std::move(result_);
  }

 private:
  /// With NCCL_TESTS_SPLIT a row is the mean over groups, which count as the first one does.
  void count_devices(const LogHints& hints) {
    std::set<std::string_view> hosts, of_first;
    for (const NcclTest::Device& device : test_.devices) {
      hosts.insert(device.host);
      if (device.group != test_.devices[0].group) {
        common_.key.axes.emplace("group", "all");
        continue;
      }
      of_first.insert(device.host);
      ++common_.key.ranks;
    }
    common_.key.nodes = of_first.empty() ? hints.nodes : static_cast<int>(of_first.size());
    result_.hosts.assign(hosts.begin(), hosts.end());
  }

  std::string why_incomplete() const {
    const char* what = test_.finished()     ? "the test has no readable row"
                       : test_.rows.empty() ? "the log ends before the test's first row"
                                            : "the log ends without the test's footer";
    return test_.failure.empty() ? what : fmt::format("{} ({})", what, test_.failure);
  }

  Sweep& sweep_of(const NcclRow& row, bool in_place) {
    const auto [entry, added] =
        indices_.emplace(std::tuple<std::string_view, std::string_view, int, bool>(
                             row.type, row.redop, row.root, in_place),
                         result_.sweeps.size());
    if (added) {
      CaseKey& key = result_.sweeps.emplace_back(Sweep{common_}).common.key;
      key.dtype = dtype_of(row.type);
      const std::string name = key.op;
      describe_call(key, call_.op != nullptr ? *call_.op : Operation{name, false, true, true},
                    row.redop, row.root, in_place);
    }
    return result_.sweeps[entry->second];
  }

  /// The time has as few as three digits, and a bandwidth can have five. This is the time nearest
  /// to the printed one that gives all three figures back.
  double time_of(const NcclRow& row, const NcclHalf& half) {
    const auto bytes = static_cast<double>(row.size_bytes);
    const Interval by_algbw = times_for(bytes, half.algbw);
    if (layout_.cpu_time) {
      return half.algbw.value > 0 ? bytes / half.algbw.value / 1e3 : no_value;
    }
    if (std::isnan(half.time_us.value)) return no_value;
    const auto allowed = overlap(half.time_us.range(), by_algbw);
    if (!allowed) {
      const double off = half.time_us.value / nearest_within(half.time_us.value, by_algbw);
      if (std::abs(off - 1) > 0.01 && odd_line_ == 0) odd_line_ = row.line;
      return half.time_us.value;
    }
    const auto both = overlap(*allowed, times_for(bytes * call_.bus_factor, half.busbw));
    return nearest_within(half.time_us.value, both.value_or(*allowed));
  }

  void add(const NcclRow& row, bool in_place) {
    Reading reading{row.size_bytes};
    const NcclHalf& half = row.halves.at(in_place ? 1 : 0);
    if (row.halves_read <= (in_place ? 1U : 0U)) {
      reading.status = Status::incomplete;
      reading.note = test_.finished() ? "its row is damaged" : why_incomplete();
    } else {
      reading.time_us = time_of(row, half);
      busbw_sum_ += half.busbw.value;
      busbw_slack_ = std::max(busbw_slack_, half.busbw.slack);
      ++halves_;
      if (layout_.counts_wrong && half.wrong > 0) {
        any_wrong_ = true;
        reading.status = Status::wrong;
        reading.note = fmt::format("#wrong is {}", half.wrong);
      } else if (!test_.finished()) {
        reading.status = Status::incomplete;
        reading.note = why_incomplete();
      } else if (std::isnan(half.wrong)) {
        reading.note = unchecked_note;
      }
    }
    sweep_of(row, in_place).readings.push_back(std::move(reading));
  }

  void blame_every_row() {
    for (Sweep& sweep : result_.sweeps) {
      for (Reading& reading : sweep.readings) {
        reading.status = Status::wrong;
        reading.note = "the footer counts out-of-bounds values, and no row says where";
      }
    }
  }

  void warn_at(std::size_t line, const std::string& text) {
    harvest_.warn("{}, line {}: {}", result_.file.string(), line, text);
  }

  void warn_of_losses() {
    if (!result_.finished) {
      const std::string where =
          result_.hosts.size() == 2 ? " on " + join(result_.hosts, " and ") : "";
      warn_at(test_.line, fmt::format("{}{} is incomplete: {}", result_.sweeps[0].common.key.op,
                                      where, why_incomplete()));
    }
    std::vector<std::size_t> damaged = test_.damaged_lines;
    for (const NcclRow& row : test_.rows) {
      if (!row.whole() && (test_.finished() || &row != &test_.rows.back()))
        damaged.push_back(row.line);
    }
    if (!damaged.empty()) {
      warn_at(*std::min_element(damaged.begin(), damaged.end()),
              fmt::format("a row cannot be read ({} in all); keep other output out of the log",
                          counted(damaged.size(), "line")));
    }
    if (odd_line_ != 0)
      warn_at(odd_line_, "algbw is not size / time; the time is kept, and bandwidths follow it");
    if (layout_.cpu_time)
      warn_at(test_.line, "the log has launch times (-C 1), so times are taken from algbw");
    const double mean = busbw_sum_ / static_cast<double>(halves_);
    const double stated = test_.average_busbw.value_or(no_value);
    if (damaged.empty() && std::abs(mean - stated) > busbw_slack_ + 1e-4 * stated) {
      warn_at(test_.line, fmt::format("the footer's mean bus bandwidth is {} but the rows' is "
                                      "{:.6g}; rows may be missing",
                                      stated, mean));
    }
  }

  const NcclTest& test_;
  NcclLayout layout_;
  Harvest& harvest_;
  LoggedTest result_;
  CaseRecord common_;
  NcclCall call_;
  std::map<std::tuple<std::string_view, std::string_view, int, bool>, std::size_t> indices_;
  double busbw_sum_ = 0;
  double busbw_slack_ = 0;
  std::size_t halves_ = 0;
  std::size_t odd_line_ = 0;
  bool any_wrong_ = false;
};

}  // namespace

bool read_nccl_log(LineReader& lines, const LogHints& hints, Harvest& harvest) {
  const std::vector<NcclTest> tests = parse_nccl_log(lines);
  for (const NcclTest& test : tests) {
    harvest.tests.push_back(NcclConverter(test, lines.name(), hints, harvest).run());
    for (const auto& [name, value] : test.environment) harvest.seen[name].insert(value);
    if (test.axes.contains("simulated")) harvest.environment["simulated"] = "1";
  }
  return !tests.empty();
}

}  // namespace moebench
