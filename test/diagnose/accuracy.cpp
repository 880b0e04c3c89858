// How often the health diagnosis is right on simulated clusters with 5% noise.
//
//   health_accuracy NODES RUNS
#include "base/error.hpp"
#include "base/units.hpp"
#include "cluster.hpp"

int main(int argc, char** argv) {
  using namespace moebench;
  return static_cast<int>(guarded([&] {
    if (argc != 3) throw InputError("usage: health_accuracy NODES RUNS");
    const auto nodes = static_cast<int>(parse_count(argv[1], "NODES", 4, 8192));
    const auto runs = static_cast<int>(parse_count(argv[2], "RUNS", 1, 1'000'000));
    const test::Accuracy accuracy = test::measure_accuracy(nodes, runs);
    fmt::print("{} nodes, {} runs: {} false alarms, {} slow links and {} slow nodes found\n", nodes,
               runs, accuracy.false_alarms, accuracy.links_found, accuracy.nodes_found);
    return ExitStatus::success;
  }));
}
