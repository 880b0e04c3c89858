// How often the drain list is right on simulated clusters with mixed faults and 5% noise.
//
//   drain_accuracy NODES RUNS [FIRST_RUN]
#include "base/error.hpp"
#include "base/units.hpp"
#include "mixed_faults.hpp"

int main(int argc, char** argv) {
  using namespace moebench;
  return static_cast<int>(guarded([&] {
    if (argc != 3 && argc != 4) throw InputError("usage: drain_accuracy NODES RUNS [FIRST_RUN]");
    const auto nodes = static_cast<int>(parse_count(argv[1], "NODES", 16, 4096));
    const auto runs = static_cast<int>(parse_count(argv[2], "RUNS", 1, 1'000'000));
    const auto first =
        static_cast<int>(argc == 4 ? parse_count(argv[3], "FIRST_RUN", 0, 1'000'000'000) : 0);
    const test::DrainAccuracy accuracy = test::measure_drain_accuracy(nodes, runs, first);
    fmt::print(
        "{} nodes, {} runs: {} healthy clusters got a list, {} lists were right, {} named their "
        "switches and rails rightly, and {} of {} other faults were hidden\n",
        nodes, runs, accuracy.false_lists, accuracy.right_lists, accuracy.right_fabrics,
        accuracy.hidden_faults, accuracy.faults);
    return ExitStatus::success;
  }));
}
