#include "report/fleet.hpp"

namespace moebench {
namespace {

const Case& case_on(const Cases& cases, std::string_view backend) {
  static const Case none;
  for (const Case* one : cases) {
    if (one->key.backend == backend) return *one;
  }
  return none;
}

}  // namespace

void report_primitives(const Run& run, const Cases& cases, Document& document) {
  // An import has many nodes, which the fleet's table compares.
  if (!run.environment.contains("node_name")) return;
  Table times({"kernel", "shape", "reference", "cpu1", "cpu-mt", "metal wall", "metal GPU"});
  Table ratios({"kernel", "shape", "cpu1 vs reference", "cpu1 memory %", "cpu-mt vs cpu1",
                "metal vs cpu1", "metal vs cpu-mt"});
  for (const auto& [label, group] :
       group_by(cases, [](const Case& one) { return one.key.op + one.key.axis("shape"); })) {
    const CaseKey& key = group.front()->key;
    const Case& one = case_on(group, "cpu1");
    const double reference_us = one.values("reference_us").median();
    const double threads_us = case_on(group, "cpu-mt").median_us();
    const Case& metal = case_on(group, "metal");
    times.add({key.op, key.axis("shape"), time_cell(reference_us), time_cell(one.median_us()),
               time_cell(threads_us), time_cell(metal.median_us()),
               time_cell(metal.values("gpu_us").median())});
    ratios.add({key.op, key.axis("shape"), ratio_cell(reference_us / one.median_us()),
                fixed(one.limit_percent(), 0), ratio_cell(one.median_us() / threads_us),
                ratio_cell(one.median_us() / metal.median_us()),
                ratio_cell(threads_us / metal.median_us())});
  }
  document.heading(2, "Primitives");
  document.table(times.without_empty_columns());
  if (by_backend(cases).size() == 1 && cases.front()->key.backend != "cpu1") return;
  document.table(ratios.without_empty_columns());
  document.paragraph(
      "Times are medians, and speed-ups compare wall times. The reference is the plain FP64 loop, "
      "timed on a part of the input and scaled up. Memory % is of the bandwidth that one thread "
      "reached in this run on as many bytes.");
}

}  // namespace moebench
