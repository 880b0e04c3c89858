#include <algorithm>
#include <cmath>
#include <tuple>

#include "base/marks.hpp"
#include "tools/import/logs/nccl/test.hpp"

namespace moebench {
namespace {

/// The times in which `bytes` give the printed GB/s; all times if that is no number.
Interval times_for(double bytes, Printed gigabytes_a_second) {
  const auto [least, most] = gigabytes_a_second.range();
  if (!(bytes > 0 && most > 0)) return {0, INFINITY};
  return {bytes / most / 1e3, least > 0 ? bytes / least / 1e3 : INFINITY};
}

double nearest_within(double time_us, Interval allowed) {
  if (time_us > allowed.low && time_us < allowed.high) return time_us;
  // At an end itself, a bandwidth could round either way.
  const double margin = std::min((allowed.high - allowed.low) / 4, std::abs(allowed.low) / 100);
  return time_us <= allowed.low ? allowed.low + margin : allowed.high - margin;
}

std::optional<Interval> intersection(Interval one, Interval other) {
  const Interval both{std::max(one.low, other.low), std::min(one.high, other.high)};
  return both.low <= both.high ? std::optional(both) : std::nullopt;
}

/// Turns one test into sweeps.
class NcclConverter {
 public:
  NcclConverter(NcclTest& test, Log& log)
      : test_(test),
        log_(log),
        call_(identify_call(test, log)),
        result_(log.begin_test(test.line, call_.hosts)) {
    CaseKey& key = common_.key = {.benchmark = "coll", .backend = "nccl", .axes = test.axes};
    if (auto backend = key.axes.extract("backend")) key.backend = backend.mapped();
    for (const NcclDevice& device : test.devices) {
      if (device.group != test.devices[0].group) key.axes.emplace(keys::group, "all");
    }
    // A program that is not known keeps its reduction and its root.
    op_ = call_.op != nullptr
              ? *call_.op
              : Operation{test.program.empty() ? "unknown" : test.program, CollOp::reduce};
    key.op = op_.name;
    key.ranks = call_.ranks;
    key.nodes = call_.nodes;
    if (!std::isnan(call_.bus_factor)) common_.facts[keys::bus_factor] = call_.bus_factor;
  }

  void run() {
    for (const NcclRow& row : test_.rows) {
      for (std::size_t half = 0; half < test_.layout.halves; ++half) {
        const bool in_place = test_.layout.halves == 1 ? test_.layout.in_place : half == 1;
        sweep_of(row, in_place).readings.push_back(reading_of(row, half));
      }
    }
    if (test_.rows.empty())
      result_.sweeps.push_back({common_, {{0, no_value, Status::incomplete, why_incomplete()}}});
    result_.finished = test_.finished && !test_.rows.empty();
    if (test_.out_of_bounds.value_or(0) != 0 && !any_wrong_) {
      for (Sweep& sweep : result_.sweeps) {
        for (Reading& reading : sweep.readings) {
          reading.status = Status::wrong;
          reading.note = "the footer counts out-of-bounds values, and no row says where";
        }
      }
    }
    warn_of_losses();
  }

 private:
  std::string why_incomplete() const {
    const char* what = test_.finished       ? "the test has no readable row"
                       : test_.rows.empty() ? "the log ends before the test's first row"
                                            : "the log ends without the test's footer";
    return test_.failure.empty() ? what : fmt::format("{} ({})", what, test_.failure);
  }

  Sweep& sweep_of(const NcclRow& row, bool in_place) {
    const auto [entry, added] = indices_.insert({{row.type, row.redop, row.root, in_place}, 0});
    if (added) {
      CaseKey key = common_.key;
      key.dtype = dtype_of(row.type);
      op_.describe(key, row.redop, row.root, in_place);
      // Rows that differ only in what the operation ignores have one key.
      Sweep& sweep = log_.sweep(key);
      sweep.common.facts = common_.facts;
      entry->second = &sweep - result_.sweeps.data();
    }
    return result_.sweeps[entry->second];
  }

  /// The time has as few as three digits, and a bandwidth can have five. This is the time nearest
  /// to the printed one that gives all three figures back.
  double time_of(const NcclRow& row, const NcclHalf& half) {
    const auto bytes = static_cast<double>(row.size_bytes);
    if (test_.layout.cpu_time)
      return half.algbw.value > 0 ? bytes / half.algbw.value / 1e3 : no_value;
    if (std::isnan(half.time_us.value)) return no_value;
    const Interval by_algbw = times_for(bytes, half.algbw);
    if (const auto allowed = intersection(half.time_us.range(), by_algbw)) {
      const auto both = intersection(*allowed, times_for(bytes * call_.bus_factor, half.busbw));
      return nearest_within(half.time_us.value, both.value_or(*allowed));
    }
    const double off = half.time_us.value / nearest_within(half.time_us.value, by_algbw);
    if (std::abs(off - 1) > 0.01 && odd_line_ == 0) odd_line_ = row.line;
    return half.time_us.value;
  }

  Reading reading_of(const NcclRow& row, std::size_t index) {
    if (index >= row.halves_read) {
      return {row.size_bytes, no_value, Status::incomplete,
              test_.finished ? "its row is damaged" : why_incomplete()};
    }
    const NcclHalf& half = row.halves.at(index);
    const double time_us = time_of(row, half);
    busbw_sum_ += half.busbw.value;
    busbw_slack_ = std::max(busbw_slack_, half.busbw.slack);
    ++halves_;
    if (test_.layout.counts_wrong && half.wrong > 0) {
      any_wrong_ = true;
      return {row.size_bytes, time_us, Status::wrong, fmt::format("#wrong is {}", half.wrong)};
    }
    if (!test_.finished) return {row.size_bytes, time_us, Status::incomplete, why_incomplete()};
    return {row.size_bytes, time_us, Status::ok, std::isnan(half.wrong) ? unchecked_note : ""};
  }

  void warn_of_losses() {
    if (!result_.finished) {
      log_.warn(test_.line, "{}{} is incomplete: {}", op_.name,
                result_.hosts.size() == 2 ? " on " + join(result_.hosts, " and ") : "",
                why_incomplete());
    }
    std::vector<std::size_t> damaged = test_.damaged_lines;
    for (const NcclRow& row : test_.rows) {
      if (!test_.whole(row) && (test_.finished || &row != &test_.rows.back()))
        damaged.push_back(row.line);
    }
    if (!damaged.empty()) {
      log_.warn(std::ranges::min(damaged),
                "a row cannot be read ({} in all); keep other output out of the log",
                counted(damaged.size(), "line"));
    }
    if (odd_line_ != 0)
      log_.warn(odd_line_, "algbw is not size / time; the time is kept, and bandwidths follow it");
    if (test_.layout.cpu_time)
      log_.warn(test_.line, "the log has launch times (-C 1), so times are taken from algbw");
    const double mean = busbw_sum_ / static_cast<double>(halves_);
    const double stated = test_.average_busbw.value_or(no_value);
    if (damaged.empty() && std::abs(mean - stated) > busbw_slack_ + 1e-4 * stated) {
      log_.warn(
          test_.line,
          "the footer's mean bus bandwidth is {} but the rows' is {:.6g}; rows may be missing",
          stated, mean);
    }
  }

  const NcclTest& test_;
  Log& log_;
  NcclCall call_;
  LoggedTest& result_;
  CaseRecord common_;
  Operation op_{};
  std::map<std::tuple<std::string_view, std::string_view, int, bool>, std::size_t> indices_;
  double busbw_sum_ = 0, busbw_slack_ = 0;
  std::size_t halves_ = 0, odd_line_ = 0;
  bool any_wrong_ = false;
};

}  // namespace

void add_nccl_test(NcclTest& test, Log& log) {
  NcclConverter(test, log).run();
  for (const auto& [name, value] : test.environment) log.imported.environment[name].insert(value);
  for (const Mark* mark : marks_in(test.axes)) log.imported.environment[mark->key] = {"1"};
}

}  // namespace moebench
