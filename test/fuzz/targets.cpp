#include "targets.hpp"

#include <algorithm>
#include <array>
#include <cmath>
#include <cstring>
#include <fstream>
#include <set>

#include "base/files.hpp"
#include "record/journal.hpp"
#include "record/keys.hpp"
#include "record/run.hpp"
#include "record/salvage.hpp"
#include "report/report.hpp"
#include "series/primitives/user_table.hpp"
#include "text/host_names.hpp"
#include "text/json.hpp"
#include "text/table_reader.hpp"
#include "tools/ab/ab.hpp"
#include "tools/ab/protocol.hpp"
#include "tools/import/import.hpp"
#include "tools/import/raw/node_links.hpp"
#include "tools/nccl_tests/flags.hpp"
#include "topology/sources.hpp"
#include "topology/switch_tree.hpp"
#include "workload/model.hpp"
#include "workload/routing_file.hpp"
#include "workload/workload.hpp"

namespace moebench::fuzz {
namespace fs = std::filesystem;
namespace {

void require(bool holds, const char* promise) {
  if (!holds) throw std::logic_error(promise);
}

fs::path put(const fs::path& file, std::string_view bytes) {
  fs::create_directories(file.parent_path());
  std::ofstream(file, std::ios::binary) << bytes;
  return file;
}

/// Runs each, and refuses only what all of them refuse.
template <class... Parsers>
void any_of(Parsers... parsers) {
  const auto takes = [](auto parser) {
    try {
      parser();
      return 1;
    } catch (const InputError&) {
      return 0;
    }
  };
  if ((takes(parsers) + ...) == 0) throw InputError("refused");
}

void units(std::string_view text, const fs::path& /*folder*/) {
  any_of(
      [&] {
        for (const auto count : parse_counts(text, "x", 2, 1ULL << 40U))
          require(count >= 2 && count <= 1ULL << 40U, "a count is within its limits");
      },
      [&] { require(parse_seconds(text, "x") > 0, "a time is positive"); },
      [&] { require(std::isfinite(parse_rate(text, "x")), "a rate is finite"); },
      [&] {
        const auto number = to_local_number(text, ',');
        if (!number) throw InputError("no number");
        require(std::isfinite(*number), "a number is finite");
      });
}

void table(std::string_view bytes, const fs::path& folder) {
  const auto is_header = [](std::span<const std::string> keys) {
    return !keys.empty() && keys[0] == "layer";
  };
  TableReader reader(LineReader(put(folder / "table", bytes), mib), is_header, "layer");
  while (reader.next()) {
    for (std::size_t i = 0; i < reader.names().size(); ++i) {
      require(reader.text(i).find('\x1b') == std::string_view::npos, "colour codes are gone");
      any_of([&] { require(std::isfinite(reader.number(i)), "a number is finite"); },
             [&] { reader.integer(i); }, [] {});
    }
  }
}

void series(std::string_view bytes, const fs::path& folder) {
  any_of([&] { parse_rows(bytes); },
         [&] {
           UserColumns columns = read_columns(put(folder / "series", bytes), {}, {});
           require(columns.values.at(0).size() == columns.lines.size(), "each value has its line");
           take_log_returns(columns);
         });
}

void json(std::string_view bytes, const fs::path& folder) {
  any_of(
      [&] {
        const JsonDocument document(bytes, "x");
        const std::size_t last = 1 + std::ranges::count(bytes, '\n');
        for (const Json& value : document.root())
          require(document.line_of(value) <= last, "a value's line is in the text");
      },
      [&] {
        const Model model = load_model(put(folder / "config.json", bytes).string());
        require(model.hidden > 0 && model.topk > 0, "a model has a shape");
      },
      [&] {
        const System system = load_system(put(folder / "system.json", bytes).string());
        require(from_stored_form(stored_form(system)).network_GBps == system.network_GBps,
                "a run keeps its system");
      });
}

void routing(std::string_view bytes, const fs::path& folder) {
  const RoutingFile file = read_routing_file(put(folder / "routing", bytes), {.worst = true});
  for (const RoutingLayer& layer : file.layers) {
    require(file.topk == 0 || layer.ids.size() % file.topk == 0, "a trace has whole tokens");
    for (const double count : layer.counts)
      require(count >= 0 && std::isfinite(count), "a count is a count");
  }
}

void nccl_xml(std::string_view bytes, const fs::path& /*folder*/) {
  topo_text(read_topology({.nccl_xml = TopologyText{"x", std::string(bytes)}}), {});
}

void link_file(std::string_view bytes, const fs::path& /*folder*/) {
  any_of(
      [&] {
        TopologySources sources;
        add_source(sources, {"x", std::string(bytes)}, nullptr);
        topo_text(read_topology(sources), {});
      },
      [&] {
        const auto kind = recognise_link_file(bytes, "x");
        if (!kind) throw InputError("unknown");
        node_links({{*kind, std::string(bytes)}}).pair_gbs(0, 1);
      });
}

void switch_tree(std::string_view bytes, const fs::path& folder) {
  std::vector<std::string> hosts;
  for (const auto& [host, switches] : read_switch_tree(put(folder / "topology.conf", bytes))) {
    require(!switches.empty(), "a host has a switch");
    hosts.push_back(host);
  }
  std::vector<std::string> again = expand_host_list(slurm_host_list(hosts));
  std::ranges::sort(again);
  require(again == hosts, "a host list gives back its hosts");
}

void words(std::string_view text, const fs::path& /*folder*/) {
  if (const auto line = parse_kernel_line(text))
    require(std::isfinite(line->best_ms) && !line->checksum.empty(), "a kernel's line is whole");
  std::vector<std::string> flags = split_words(text, "x");
  flags.insert(flags.begin(), "all_reduce_perf");
  any_of([&] { read_nccl_tests_flags(flags, {}); }, [&] { parse_empty_ranks(split(text, ','), 8); },
         [] {});
}

/// Random bytes never pass a checksum. So they are edits to a real journal, whose sums are mended.
void journal(std::string_view edits, const fs::path& folder) {
  const fs::path path = folder / "rank00000.journal";
  any_of([&] { salvage_journal(put(path, edits)); }, [] {});
  fs::remove(path);
  const CaseRecord one{.key = {"coll", "reduce", "mpi", 1, 1, "fp32", 8, {{"root", "0"}}},
                       .facts = {{"batch", 1}},
                       .series = {{keys::time_us, {Fold::slowest, {1, 2}}}}};
  Journal(path, {0, 1, {{"host", "a"}}, {}, {one}}).finish_case(0, one);
  std::string bytes = read_bytes(path, mib);
  for (; edits.size() >= 3; edits.remove_prefix(3)) {
    std::uint16_t place = 0;
    std::memcpy(&place, edits.data(), 2);
    bytes[place % bytes.size()] = edits[2];
  }
  any_of([&] { salvage_journal(put(path, bytes)); }, [] {});
  for (std::uint64_t at = 0, length = 0; at + 16 <= bytes.size(); at += length + 16) {
    std::memcpy(&length, &bytes[at], 8);
    if (length > bytes.size() - at - 16) break;
    std::uint64_t sum = 0xcbf29ce484222325ULL;
    for (const char c : bytes.substr(at + 8, length))
      sum = (sum ^ static_cast<unsigned char>(c)) * 0x100000001b3ULL;
    std::memcpy(&bytes[at + 8 + length], &sum, 8);
  }
  any_of([&] { salvage_journal(put(path, bytes)); }, [] {});
}

/// All that is read must reach the report, each case under a key of its own.
void import_and_report(const fs::path& input, const fs::path& folder) {
  Imported imported = read_inputs(std::array{input}, {});
  std::size_t cases = imported.cases.size();
  for (const LoggedTest& test : imported.tests) {
    for (const Sweep& sweep : test.sweeps) {
      std::set<std::uint64_t> sizes;
      for (const Reading& reading : sweep.readings) sizes.insert(reading.size_bytes);
      cases += sizes.size();
    }
    require(test.finished || !imported.warnings.empty(), "an unfinished test is warned of");
  }
  const fs::path run = folder / "run";
  fs::remove_all(run);
  try {
    store_import(std::move(imported), run, "import");
    require(load_run(run).cases.size() == cases, "no two cases merge");
    write_report({run}, run);
  } catch (const InputError& error) {
    throw std::logic_error(error.what());
  }
}

void job_log(std::string_view bytes, const fs::path& folder) {
  import_and_report(put(folder / "log", bytes), folder);
}

void raw_table(std::string_view bytes, const fs::path& folder) {
  import_and_report(put(folder / "numa0_dispatch_perf_rank0.csv", bytes), folder);
}

void fleet(std::string_view bytes, const fs::path& folder) {
  for (const char* name : {"environment.json", "gpu.txt", "tests_metallib.txt",
                           "bench_cold_compile.jsonl", "bench_primitives.jsonl"})
    put(folder / "fleet/mac/results_1" / name, bytes);
  import_and_report(folder / "fleet", folder);
}

constexpr auto all = std::to_array<Target>({
    {"units", "test/fuzz/seeds/units", units},
    {"table", "test/fuzz/seeds/table", table},
    {"series", "test/fuzz/seeds/series", series},
    {"json", "test/fuzz/seeds/json", json},
    {"routing", "test/fuzz/seeds/routing", routing},
    {"nccl_xml", "test/topology/data", nccl_xml},
    {"link_file", "test/fuzz/seeds/link_file", link_file},
    {"switch_tree", "test/fuzz/seeds/switch_tree", switch_tree},
    {"words", "test/fuzz/seeds/words", words},
    {"journal", "test/fuzz/seeds/journal", journal},
    {"nccl_log", "test/fuzz/seeds/nccl_log", job_log},
    {"nccl_json", "test/fuzz/seeds/nccl_json", job_log},
    {"osu_log", "test/fuzz/seeds/osu_log", job_log},
    {"imb_log", "test/fuzz/seeds/imb_log", job_log},
    {"deepep_log", "test/fuzz/seeds/deepep_log", job_log},
    {"nvbandwidth_log", "test/fuzz/seeds/nvbandwidth_log", job_log},
    {"p2p_sample_log", "test/fuzz/seeds/p2p_sample_log", job_log},
    {"raw_table", "test/fuzz/seeds/raw_table", raw_table},
    {"fleet", "test/fuzz/seeds/fleet", fleet},
});

}  // namespace

std::span<const Target> targets() { return all; }

bool accepts(const Target& target, std::string_view bytes, const fs::path& folder) {
  try {
    target.run(bytes, folder);
    return true;
  } catch (const InputError& error) {
    require(error.what()[0] != 0, "a refusal has a reason");
    return false;
  }
}

}  // namespace moebench::fuzz
