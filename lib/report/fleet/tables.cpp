#include <algorithm>
#include <cmath>

#include "base/units.hpp"
#include "report/fleet/fleet.hpp"
#include "text/table.hpp"

namespace moebench {
namespace {

using Fields = std::vector<std::pair<std::string, Cell>>;

Cell exact(double value) { return figure(std::isfinite(value) ? fmt::format("{}", value) : ""); }

Cell memory_cell(const FleetNode& node) { return fixed(node.number(keys::mem_bytes) / gib, 0); }

double record_count(const FleetNode& node) {
  if (!node.fact(keys::n_bench_records).empty()) return node.number(keys::n_bench_records);
  if (node.status() == "no results") return no_value;
  std::size_t count = 0;
  for (const Case* one : node.cases) count += one->find(keys::time_us).values.size();
  return static_cast<double>(count);
}

Fields fields_of(const FleetNode& node, bool any_simulated) {
  std::map<std::string, Cell> sorted{{"status", node.status()},
                                     {"library", node.fact(keys::library)},
                                     {"n_bench_records", exact(record_count(node))}};
  for (const char* test : self_tests)
    sorted[test] = node.fact(test).empty() ? "?" : node.fact(test);
  for (const char* time : {"cold_compile_s", "cold_first_call_s", "warm_compile_s"})
    sorted[time] = exact(node.number(time));
  for (const auto& [kernel, shape] : reference_shapes) {
    const std::string prefix = fmt::format("{}@{}_", kernel, shape);
    const double threads_ms = node.median_us(kernel, shape, "cpu-mt") / 1e3;
    const double metal_ms = node.median_us(kernel, shape, "metal") / 1e3;
    sorted[prefix + "cpu1_ms"] = exact(node.median_us(kernel, shape, "cpu1") / 1e3);
    sorted[prefix + "cpuMT_ms"] = exact(threads_ms);
    sorted[prefix + "metal_ms"] = exact(metal_ms);
    sorted[prefix + "speedup_MT"] = exact(threads_ms / metal_ms);
  }
  if (any_simulated) sorted["simulated"] = node.facts.contains(keys::simulated) ? 1 : 0;
  Fields fields{{"chip", node.fact(keys::chip)},
                {"cpu_threads", exact(node.number(keys::cpu_threads))},
                {"gpu_cores", exact(node.number(keys::gpu_cores))},
                {"macos", node.fact(keys::os)},
                {"mem_gb", memory_cell(node)},
                {"node", node.name}};
  fields.insert(fields.end(), sorted.begin(), sorted.end());
  return fields;
}

void write_files(std::span<const FleetNode> nodes, Document& document) {
  const bool any_simulated = std::ranges::any_of(
      nodes, [](const FleetNode& node) { return node.facts.contains(keys::simulated); });
  std::string csv;
  std::vector<std::string> objects;
  for (const FleetNode& node : nodes) {
    std::vector<Cell> names;
    std::vector<Cell> row;
    std::vector<std::string> members;
    for (const auto& [name, cell] : fields_of(node, any_simulated)) {
      names.emplace_back(name);
      row.push_back(cell);
      const std::string value = cell.numeric ? cell.text : quote_json(cell.text);
      members.push_back(
          fmt::format("    {}: {}", quote_json(name), cell.text.empty() ? "null" : value));
    }
    csv += (csv.empty() ? csv_line(names) : "") + csv_line(row);
    objects.push_back(fmt::format("  {{\n{}\n  }}", join(members, ",\n")));
  }
  document.raw_file(fleet_csv_path, csv);
  document.raw_file(fleet_json_path, fmt::format("[\n{}\n]\n", join(objects, ",\n")));
}

void list_nodes(std::span<const FleetNode> nodes, Document& document) {
  Table machines({"node", "status", "chip", "CPU threads", "GPU cores", "GiB", "OS"});
  Table shaders({"node", "metallib test", "source test", "library", "cold compile",
                 "cold first call", "warm compile", "warm first call"});
  std::vector<std::string> notes;
  for (const FleetNode& node : nodes) {
    machines.add({node.name, node.status(), node.fact(keys::chip),
                  exact(node.number(keys::cpu_threads)), exact(node.number(keys::gpu_cores)),
                  memory_cell(node), node.fact(keys::os)});
    std::vector<Cell> row{node.name, node.fact(self_tests[0]), node.fact(self_tests[1]),
                          node.fact(keys::library)};
    for (const char* time :
         {"cold_compile_s", "cold_first_call_s", "warm_compile_s", "warm_first_call_s"}) {
      row.push_back(time_cell(1e6 * node.number(time)));
    }
    if (std::any_of(row.begin() + 1, row.end(), [](const Cell& c) { return !c.text.empty(); }))
      shaders.add(row);
    if (node.runs > 1) {
      notes.push_back(fmt::format(
          "{} is {} runs, of which the latest counts for each case. If they are different "
          "machines, name each with 'moebench-metal --node NAME'.",
          node.name, node.runs));
    }
  }
  document.table(machines.without_empty_columns());
  document.table(shaders.without_empty_columns());
  document.list(notes);
}

void compare_nodes(std::span<const FleetNode> nodes, Document& document) {
  Table table({"kernel", "shape", "node", "cpu1", "cpu-mt", "metal", "metal vs cpu-mt"});
  for (const auto& [kernel, shape] : reference_shapes) {
    for (const FleetNode& node : nodes) {
      const double one = node.median_us(kernel, shape, "cpu1");
      const double all = node.median_us(kernel, shape, "cpu-mt");
      const double metal = node.median_us(kernel, shape, "metal");
      if (std::isnan(one) && std::isnan(all) && std::isnan(metal)) continue;
      table.add({std::string(kernel), std::string(shape), node.name, time_cell(one), time_cell(all),
                 time_cell(metal), ratio_cell(all / metal)});
    }
  }
  document.table(table.without_empty_columns());
}

}  // namespace

void report_fleet(std::span<const Run> runs, Document& document) {
  const std::vector<FleetNode> nodes = fleet_nodes(runs);
  if (nodes.empty()) return;
  write_files(nodes, document);
  document.heading(1, nodes.size() > 1 ? "Fleet of " + counted(nodes.size(), "node") : "Node");
  list_nodes(nodes, document);
  // The run of a single node has shown its times already.
  if (runs.size() > 1 || !runs[0].environment.contains(keys::node_name))
    compare_nodes(nodes, document);
}

void report_primitives(const Run& run, const Cases& cases, Document& document) {
  // An import has many nodes, which the fleet's table compares.
  if (!run.environment.contains(keys::node_name)) return;
  Table times({"kernel", "shape", "reference", "cpu1", "cpu-mt", "metal wall", "metal GPU"});
  Table ratios({"kernel", "shape", "cpu1 vs reference", "cpu1 memory %", "cpu-mt vs cpu1",
                "metal vs cpu1", "metal vs cpu-mt"});
  for (const auto& [label, group] :
       group_by(cases, [](const Case& one) { return one.key.op + one.key.axis(keys::shape); })) {
    const CaseKey& key = group.front()->key;
    const Case& one = case_on(group, "cpu1");
    const double reference_us = one.values(keys::reference_us).median();
    const double threads_us = case_on(group, "cpu-mt").median_us();
    const Case& metal = case_on(group, "metal");
    times.add({key.op, key.axis(keys::shape), time_cell(reference_us), time_cell(one.median_us()),
               time_cell(threads_us), time_cell(metal.median_us()),
               time_cell(metal.values(keys::gpu_us).median())});
    ratios.add({key.op, key.axis(keys::shape), ratio_cell(reference_us / one.median_us()),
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
