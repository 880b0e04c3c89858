#include "report/nccl_tests_layout.hpp"

#include <algorithm>
#include <cmath>
#include <set>

#include "base/dtype.hpp"
#include "record/run_directory.hpp"

namespace moebench {
namespace {

// Scripts match these lines to the space.
constexpr const char* column_names =
    "#\n"
    "#                                                              out-of-place                   "
    "    in-place          \n"
    "#       size         count      type   redop    root     time   algbw   busbw  #wrong     time"
    "   algbw   busbw  #wrong \n"
    "#        (B)    (elements)                               (us)  (GB/s)  (GB/s)             (us)"
    "  (GB/s)  (GB/s)         \n";

std::string renamed(const std::string& name, const Texts& names) {
  return value_or(names, name, name);
}

std::string program_of(const std::string& op) {
  return renamed(op, {{"allreduce", "all_reduce"}, {"allgather", "all_gather"}}) + "_perf";
}

/// Never with an exponent, which parsers refuse; a number too wide even without decimals widens
/// its column.
std::string in_column(double value, std::size_t width, int decimals) {
  std::string text = fmt::format("{:{}.{}f}", value, width, decimals);
  return text.size() <= width || decimals == 0 ? text : in_column(value, width, decimals - 1);
}

std::string six_digits(double value) {
  const int whole = value > 0 ? static_cast<int>(std::floor(std::log10(value))) + 1 : 6;
  return fmt::format("{:.{}f}", value, std::max(6 - whole, 0));
}

NcclTestsRow empty_row(const CaseKey& key) {
  const std::set<std::string> whole_buffer{"allreduce", "broadcast", "reduce", "sendrecv"};
  const std::size_t elements = key.size_bytes / size_of(parse_name(dtype_names, key.dtype, "type"));
  const Texts types{{"fp16", "half"}, {"bf16", "bfloat16"}, {"fp32", "float"}, {"fp64", "double"}};
  return {key.size_bytes, whole_buffer.contains(key.op) ? elements : elements / key.ranks,
          renamed(key.dtype, types),
          renamed(key.axis(keys::redop), {{"", key.op == "sendrecv" ? "sum" : "none"}}),
          renamed(key.axis(keys::root), {{"", "-1"}})};
}

std::string row_start(const NcclTestsRow& row) {
  return fmt::format("{:12}  {:12}  {:>8}  {:>6}  {:>6}", row.size, row.count, row.type, row.redop,
                     row.root);
}

/// The rest of the cases' keys, so that an import can restore them.
std::string key_line(const CaseKey& key) {
  std::string line = "# moebench backend=" + key.backend;
  for (const auto& [name, value] : key.axes) {
    if (name != keys::in_place && name != keys::redop && name != keys::root)
      line += fmt::format(" {}={}", name, value);
  }
  return line + '\n';
}

std::uint64_t fewest_samples(const Cases& cases) {
  std::uint64_t fewest = 0;
  for (const Case* one : cases) {
    const std::uint64_t samples = one->find(keys::time_us).values.size();
    if (samples > 0 && (fewest == 0 || samples < fewest)) fewest = samples;
  }
  return fewest;
}

std::string sweep_lines(const NcclTestsSweep& sweep) {
  constexpr std::array waits{"each operation is awaited, and a barrier follows it",
                             "each operation is awaited",
                             "each operation is awaited, and an untimed barrier follows it"};
  const bool grows = sweep.step_factor > 1;
  return fmt::format(
      "# nThread {} nGpus {} minBytes {} maxBytes {} step: {}({}) warmup iters: {} iters: {} agg "
      "iters: {} validation: {} graph: {}\n{}",
      sweep.threads, sweep.gpus, sweep.first_bytes, sweep.last_bytes,
      grows ? sweep.step_factor : sweep.step_bytes, grows ? "factor" : "bytes", sweep.warmup,
      sweep.samples, sweep.grouped, sweep.validation, sweep.graph_launches,
      sweep.blocking > 0 ? fmt::format("# Blocking Enabled: {}\n", waits.at(sweep.blocking - 1))
                         : "");
}

}  // namespace

std::vector<LoggedDevice> logged_devices(std::span<const LoggedRank> ranks, const Case& any) {
  const bool on_host = !any.traits.gpu_memory;
  const std::string group = any.key.axis(keys::group);
  std::map<std::string, int> seen_on;
  std::vector<LoggedDevice> devices;
  for (const LoggedRank& one : ranks) {
    Texts about = one.environment;
    const int position = seen_on[about[keys::host]]++;
    if (!group.empty() && one.group != group) continue;
    devices.push_back(
        {one.rank, renamed(one.group, {{"", "0"}}), about[keys::pid], about[keys::host],
         on_host || about[keys::gpu].empty() ? std::to_string(position) : about[keys::gpu],
         on_host ? "cpu" : split(about[keys::gpu_bus_id], '.')[0],
         one_line(on_host ? split(about[keys::machine], ',')[0] : about[keys::gpu_name])});
  }
  return devices;
}

std::string NcclTestsTable::header(std::span<const LoggedRank> ranks) const {
  std::string text = fmt::format("{}# Collective test starting: {}\n{}#\n# Using devices\n",
                                 key_line(any_.key), program_of(any_.key.op), sweep_lines(sweep_));
  for (const LoggedDevice& one : logged_devices(ranks, any_)) {
    text += fmt::format("#  Rank {:2} Group {:>2} Pid {:>6} on {:>10} device {:>2} [{}] {}\n",
                        one.rank, one.group, one.pid, one.host, one.device, one.bus_id, one.name);
  }
  return text + column_names;
}

double NcclTestsTable::time_us(const Case& one) const {
  return sweep_.mean_time ? one.mean_per_rank(keys::time_us) : one.median_us();
}

std::optional<NcclTestsRow> NcclTestsTable::add(Cases placements) {
  std::erase_if(placements, [&](const Case* one) {
    if (one->status == Status::wrong) ++wrong_;
    const bool timed = one->status != Status::incomplete && time_us(*one) > 0;
    finished_ = finished_ && timed;
    return !timed;
  });
  if (placements.size() != 2) return std::nullopt;
  NcclTestsRow row = empty_row(placements[0]->key);
  for (const Case* one : placements) {
    const double rate = one->bytes() / time_us(*one) / 1e3;
    const double bus_rate = rate * one->fact(keys::bus_factor);
    row.placements[one->key.axis(keys::in_place) == "1" ? 1 : 0] = {time_us(*one), rate, bus_rate,
                                                                    one->status == Status::wrong};
    bus_sum_ += bus_rate;
    ++columns_;
  }
  return row;
}

std::string NcclTestsTable::line(const NcclTestsRow& row) const {
  std::string text = row_start(row);
  const char* passed = sweep_.validation > 0 ? "0" : "N/A";
  for (const auto& [time, algbw, busbw, wrong] : row.placements) {
    // Shared memory takes well under a microsecond, of which two decimals would say too little.
    const int decimals = 2 + (time < 10 ? 1 : 0) + (time < 1 ? 1 : 0);
    text += fmt::format("  {}  {}  {}  {:>6}", in_column(time, 7, decimals), in_column(algbw, 6, 2),
                        in_column(busbw, 6, 2), wrong ? "1" : passed);
  }
  return text + '\n';
}

bool NcclTestsTable::too_slow() const {
  // nccl-tests allows this much less than was expected.
  constexpr double allowed = 0.9;
  return sweep_.expected_busbw && !(mean_busbw() >= allowed * *sweep_.expected_busbw);
}

std::string NcclTestsTable::footer() const {
  if (!finished_ || columns_ == 0) return "";
  const char* speed = too_slow() ? "FAILED" : "OK";
  return fmt::format(
      "# Out of bounds values : {} {}\n# Avg bus bandwidth    : {} {}\n#\n"
      "# Collective test concluded: {}\n#\n\n",
      wrong_, wrong_ > 0 ? "FAILED" : "OK", six_digits(mean_busbw()),
      sweep_.expected_busbw ? speed : "", program_of(any_.key.op));
}

std::vector<LoggedRank> logged_ranks(const std::filesystem::path& run) {
  std::vector<LoggedRank> ranks;
  for_each_rank(run, [&](RankRecord&& record) {
    ranks.push_back({record.rank, std::move(record.environment),
                     record.cases.empty() ? "" : record.cases[0].key.axis(keys::group)});
  });
  return ranks;
}

std::string nccl_tests_log(const Run& run, std::span<const LoggedRank> ranks,
                           const NcclTestsSweep& sweep) {
  const Cases all = pointers_to(run.cases, [](const Case& one) {
    return one.key.benchmark == "coll" && one.status != Status::skipped;
  });
  std::string log;
  for (const auto& [label, cases] :
       group_by(all, [](const Case& one) { return key_line(one.key) + one.key.op; })) {
    NcclTestsSweep own = sweep;
    if (own.samples == 0) own.samples = fewest_samples(cases);
    NcclTestsTable table(own, *cases.front());
    log += table.header(ranks);
    for (const auto& size :
         group_by(cases, [](const Case& one) { return row_start(empty_row(one.key)); })) {
      if (const auto row = table.add(size.second)) log += table.line(*row);
    }
    log += table.footer();
  }
  return log;
}

}  // namespace moebench
