// nvbandwidth's text and JSON.

#include <algorithm>
#include <cctype>

#include "tools/import/logs/gpu_matrix.hpp"

namespace moebench {
namespace {

struct NvbandwidthMatrix : GpuMatrix {
  /// The test's, as "device_to_device_memcpy_read_ce"; empty in an excerpt without it.
  std::string name;
  bool wrong_data = false;
};

struct NvbandwidthRun {
  std::string version;
  /// From a command line above the output.
  std::int64_t bytes = 0;
  std::set<std::string> hosts;
  std::vector<NvbandwidthMatrix> matrices;
};

/// The test that a matrix of that title usually is.
std::string name_by_title(const GpuMatrix& matrix) {
  const auto says = [&](const char* part) { return matrix.title.find(part) != std::string::npos; };
  const bool both_ways = says("<->"), host = says("CPU(row)") && matrix.rows.size() < 2;
  if (!says("(row)") || !says("(GB/s)") || (!host && matrix.rows.size() < 2)) return "";
  const bool read = says(" -> ") || says("Read");
  return fmt::format("{}_{}memcpy_{}{}",
                     !host          ? "device_to_device"
                     : says(" <- ") ? "device_to_host"
                                    : "host_to_device",
                     both_ways ? "bidirectional_" : "",
                     host   ? ""
                     : read ? "read_"
                            : "write_",
                     says(" SM ") ? "sm" : "ce");
}

/// Only the name tells the direction. In the titles of tests between GPUs, the arrow points
/// against the data.
std::optional<MatrixTest> test_named(const std::string& name, const std::string& title) {
  using Cells = MatrixTest::Cells;
  const auto says = [&](const char* part) { return name.find(part) != std::string::npos; };
  const auto titled = [&](const char* part) { return title.find(part) != std::string::npos; };
  const bool read = says("_read_") || says("latency"), both_ways = says("bidirectional");
  MatrixTest test{.route = name.ends_with("_sm") ? "kernel" : "engine"};
  if (read) test.mode.emplace_back("read");
  if (says("broadcast") || says("host_device_latency")) return std::nullopt;
  if (says("all_to_one") || says("one_to_all") || says("all_from_one")) {
    // "all_to_one_read" has all GPUs read from the one.
    test.cells = says("all_from_one") || says("all_to_one") == read ? Cells::fanout : Cells::fanin;
  } else if (says("host_to_") || says("_to_host")) {
    test.cells = says("host_to_") ? Cells::host_to_gpu : Cells::gpu_to_host;
    if (test.route == "kernel") test.mode.emplace_back("kernel");
    if (says("all_")) test.mode.emplace_back("all at once");
  } else if (says("device_to_device")) {
    const bool second = titled("Read2") || titled("Write2");
    test.both_ways = both_ways && titled("Total");
    const bool first = titled("Read1") || titled("Write1");
    if ((read || first) && !second && !test.both_ways) test.cells = Cells::column_to_row;
    if (second) test.mode.emplace_back("second of");
    if (says("latency")) test.latency_unit = 1e-3;
  } else {
    return std::nullopt;
  }
  if (both_ways && !test.both_ways) test.mode.emplace_back("both ways");
  return test;
}

void add_nvbandwidth(Log& log, const NvbandwidthRun& run) {
  if (run.matrices.empty()) return;
  const std::vector<std::string> version = split(run.version, '.');
  const bool old = version.size() > 1 && version[0] == "v0" && to_integer(version[1]) < 7;
  LoggedTest& logged = log.begin_test(run.matrices[0].line, run.hosts);
  const std::uint64_t size = size_of_copies(log, logged.line, run.bytes, (old ? 64 : 512) * mib);
  for (const NvbandwidthMatrix& matrix : run.matrices) {
    const std::string name = matrix.name.empty() ? name_by_title(matrix) : matrix.name;
    const auto test = test_named(name, matrix.title);
    CaseKey key{.nodes = 1, .size_bytes = test && test->latency_unit > 0 ? 8 : size};
    if (name.starts_with("multinode"))
      key.nodes = run.hosts.size() > 1 ? static_cast<int>(run.hosts.size()) : log.hinted_nodes();
    if (run.hosts.size() == 1 && key.nodes == 1) key.axes[keys::node] = *run.hosts.begin();
    if (matrix.wrong_data || matrix.rows.empty()) {
      const char* why = matrix.wrong_data ? "found wrong data" : "has no results";
      logged.finished = false;
      log.warn(matrix.line, "the test {} {}", name, why);
      log.sweep({"p2p", "copy", "ipc", 0, key.nodes, "uint8", 0, {{keys::mode, name}}}).readings = {
          {size, no_value, matrix.wrong_data ? Status::wrong : Status::incomplete,
           fmt::format("the test {}", why)}};
    } else if (!test) {
      log.leave_out(matrix.line, fmt::format("moebench has no cases like nvbandwidth's '{}'",
                                             name.empty() ? matrix.title : name));
    } else {
      if (matrix.name.empty()) log.warn(matrix.line, "the test is not named; taken for {}", name);
      add_matrix(log, matrix, *test, key);
    }
  }
}

/// From "NVIDIA H100 (00000000:10:00)", and whatever follows it.
void note_gpu(Log& log, std::string_view text) {
  log.imported.environment[keys::device].insert(excerpt(text.substr(0, text.find(" ("))));
}

/// What the last brackets hold.
std::string host_within(std::string_view text) {
  text.remove_prefix(text.rfind('(') + 1);
  return excerpt(text.substr(0, text.find(')')));
}

void read_nvbandwidth(Log& log) {
  NvbandwidthRun run;
  std::vector<NvbandwidthMatrix>& all = run.matrices;
  const auto finish = [&] {
    if (!all.empty()) add_nvbandwidth(log, std::exchange(run, {}));
  };
  // The line above the list of GPUs names the host from version 0.8 on.
  std::string lone_word, running;
  bool open = false;
  while (log.next()) {
    const LogWords words = log.words();
    const std::string_view text = log.from(0), second = words.size() > 1 ? words[1] : "";
    const std::string above = std::exchange(lone_word, words.size() == 1 ? excerpt(text) : "");
    if (open && all.back().take_line(log)) continue;
    if (words[0] == "Running" && words.size() == 2 && second.ends_with('.') &&
        second.find('_') != text.npos) {
      running = excerpt(second.substr(0, second.size() - 1));
      if (std::ranges::count(all, running, &NvbandwidthMatrix::name) > 0)
        add_nvbandwidth(log, std::exchange(run, {run.version, run.bytes, run.hosts}));
      all.push_back({{log.line()}, running});
      open = false;
    } else if (contains_any(
                   text, std::to_array<std::string_view>({"(column)", "All Gpus", "Bisect b"}))) {
      if (all.empty() || !all.back().title.empty()) all.push_back({{log.line()}, running});
      all.back().title = text.substr(0, 100);
      open = true;
    } else if (words[0] == "SUM" && !all.empty()) {
      if (all.back().name.empty()) all.back().name = excerpt(second);
      // The three matrices of a test in both directions each have a sum.
      if (!second.ends_with('1') && !second.ends_with('2')) running.clear();
      open = false;
    } else if (text.starts_with("Invalid value when checking") && !all.empty()) {
      all.back().wrong_data = true;
    } else if (words[0] == "Device" && second.ends_with(':') && is_digit(second[0])) {
      if (second == "0:" && !above.empty() && std::isalpha(above[0] & 0x7f) != 0)
        run.hosts = {above};
      note_gpu(log, log.from(2));
    } else if (words[0] == "Process" && words.size() > 5 && words[3] == "device") {
      run.hosts.insert(host_within(words[2]));
      note_gpu(log, log.from(5));
    } else if (text.starts_with("nvbandwidth Version:") ||
               text.find("nvbandwidth -") != text.npos) {
      finish();
      running.clear();
      open = false;
      if (second == "Version:") run.version = word_after(words, second);
      for (const char* flag : {"-b", "--bufferSize"}) {
        if (const auto mebibytes = to_integer(word_after(words, flag)))
          run.bytes = std::clamp<std::int64_t>(*mebibytes, 0, 1 << 30) * std::int64_t{mib};
      }
    }
  }
  if (all.empty() && !run.version.empty()) log.leave_out(log.line(), "nvbandwidth ran no test");
  finish();
}

void read_nvbandwidth_json(Log& log) {
  const auto document = log.json();
  if (!document) return;
  const Json* root = json_member(document->root(), {"nvbandwidth"});
  if (root == nullptr) return;
  const auto member = [](const Json& object, const char* key) -> const Json& {
    static const Json none = Json::array();
    const Json* found = json_member(object, {key});
    return found != nullptr ? *found : none;
  };
  NvbandwidthRun run{json_text(member(*root, "version"))};
  for (const Json& gpu : member(*root, "GPU Device list")) {
    const std::string text = json_text(gpu);
    note_gpu(log, trim(std::string_view(text).substr(text.find(':') + 1)));
    if (text.find("): (") != std::string::npos) run.hosts.insert(host_within(text));
  }
  for (const Json& test : member(*root, "testcases")) {
    if (member(test, "status") == "Waived") continue;
    const NvbandwidthMatrix blank{
        {document->line_of(test), json_text(member(test, "bandwidth_description"))},
        excerpt(json_text(member(test, "name")))};
    run.matrices.push_back(blank);
    // A test in both directions has the rows of its three matrices in one list.
    const Json& rows = member(test, "bandwidth_matrix");
    std::size_t parts = 0;
    for (const Json& row : rows) {
      if (const GpuMatrix& last = run.matrices.back();
          rows.size() == 3 * last.columns && last.rows.size() == last.columns) {
        run.matrices.back().title = ++parts == 1 ? "Read1" : "Read2";
        run.matrices.push_back(blank);
      }
      GpuMatrix& matrix = run.matrices.back();
      if (matrix.rows.empty()) matrix.columns = row.size();
      if (row.size() != matrix.columns) break;
      std::vector<Printed>& cells = matrix.rows[matrix.rows.size()];
      for (const Json& cell : row) cells.push_back({json_number(cell).value_or(no_value)});
    }
  }
  if (run.matrices.empty()) log.leave_out(document->line_of(*root), "nvbandwidth ran no test");
  add_nvbandwidth(log, run);
}

}  // namespace

LogFormat nvbandwidth_format() {
  return {"nvbandwidth",
          {"nvbandwidth Version:", "Running device_to_", "Running host_to_", "Running multinode_"},
          read_nvbandwidth,
          {"(column) bandwidth (GB/s) ", "(column) Total bandwidth (GB/s) ", "(column) (ns) "}};
}

LogFormat nvbandwidth_json_format() {
  return {"nvbandwidth", {}, read_nvbandwidth_json, {"\"nvbandwidth\" :", "\"nvbandwidth\":"}};
}

}  // namespace moebench
