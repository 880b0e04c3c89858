// p2pBandwidthLatencyTest of the CUDA samples.

#include <algorithm>
#include <climits>

#include "tools/import/logs/gpu_matrix.hpp"

namespace moebench {
namespace {

struct P2pSampleRun {
  /// From a command line above the output.
  std::int64_t bytes = 0;
  bool by_kernel = false;
  std::vector<GpuMatrix> matrices;

  const GpuMatrix* find(std::string_view title) const {
    const auto found = std::ranges::find_if(
        matrices, [&](const GpuMatrix& matrix) { return matrix.title.starts_with(title); });
    return found == matrices.end() ? nullptr : &*found;
  }
};

void add_p2p_sample(Log& log, const P2pSampleRun& run) {
  if (run.matrices.empty()) return;
  const GpuMatrix* access = run.find("P2P Connectivity");
  // Before it told writes from reads, it copied less, and to the row's GPU.
  const bool old = run.find("Unidirectional P2P=Enabled Bandwidth Matrix") != nullptr;
  log.begin_test(run.matrices[0].line);
  std::uint64_t size = 0;
  for (const GpuMatrix& matrix : run.matrices) {
    const auto says = [&](const char* word) {
      return matrix.title.find(word) != std::string::npos;
    };
    if (&matrix == access) continue;
    if (matrix.title == "CPU") {
      log.leave_out(matrix.line, "moebench has no cases for the CPU's time to queue a copy");
      continue;
    }
    const bool staged = says("Disabled"), latency = says("Latency");
    MatrixTest test{.route = run.by_kernel && !staged ? "kernel" : "engine",
                    .both_ways = says("Bidirectional"),
                    .latency_unit = latency ? 1.0 : 0.0,
                    .peer_access = staged ? nullptr : access,
                    .note = unchecked_note};
    if (says("Reads") || (old && !latency)) test.cells = MatrixTest::Cells::column_to_row;
    if (staged || says("Reads")) test.mode = {staged ? "staged" : "read"};
    if (!latency && size == 0)
      size = size_of_copies(log, matrix.line, run.bytes, old ? 40'000'000 : 160'000'000);
    add_matrix(log, matrix, test, {.nodes = 1, .size_bytes = !latency ? size : old ? 1 : 16});
  }
}

void read_p2p_sample(Log& log) {
  P2pSampleRun run;
  const auto finish = [&] { add_p2p_sample(log, std::exchange(run, {})); };
  bool open = false;
  while (log.next()) {
    const LogWords words = log.words();
    const std::string_view text = log.from(0);
    const bool titled = text.find("P2P=") != text.npos && text.find(" Matrix") != text.npos;
    if (titled || text.starts_with("P2P Connectivity Matrix")) {
      const std::string title(text.substr(0, text.find(" Matrix") + 7));
      if (run.find(title) != nullptr) finish();
      run.matrices.push_back({log.line(), title});
      open = true;
    } else if (open && words[0] == "CPU" &&
               run.matrices.back().title.find("Latency") != text.npos) {
      run.matrices.push_back({log.line(), "CPU"});
      run.matrices.back().take_line(log);
    } else if (open && run.matrices.back().take_line(log)) {
      continue;
    } else if (const bool command = text.find("p2pBandwidthLatencyTest") != text.npos;
               command || text.starts_with("[P2P (Peer")) {
      if (!run.matrices.empty()) finish();
      open = false;
      for (const std::string_view word : command ? words : LogWords()) {
        run.by_kernel = run.by_kernel || word == "--sm_copy";
        if (word.starts_with("--numElems="))
          run.bytes =
              4 * std::clamp<std::int64_t>(to_integer(word.substr(11)).value_or(0), 0, INT_MAX);
      }
    } else if (words[0] == "Device:" && text.find(", pciBusID") != text.npos) {
      const std::string_view name = log.from(2);
      log.imported.environment[keys::device].insert(excerpt(name.substr(0, name.find(','))));
    }
  }
  finish();
}

}  // namespace

LogFormat p2p_sample_format() {
  return {"p2pBandwidthLatencyTest",
          {"[P2P (Peer-to-Peer) GPU", "P2P Connectivity Matrix", "Unidirectional P2P=",
           "Bidirectional P2P=", "P2P=Disabled Latency", "P2P=Enabled Latency"},
          read_p2p_sample};
}

}  // namespace moebench
