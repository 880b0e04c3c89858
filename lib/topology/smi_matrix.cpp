#include "topology/smi_matrix.hpp"

#include <algorithm>
#include <map>
#include <set>
#include <utility>

#include "base/error.hpp"
#include "base/strings.hpp"
#include "base/units.hpp"
#include "text/line_reader.hpp"
#include "topology/processors.hpp"

namespace moebench {
namespace {

using SmiWords = std::vector<std::string>;

/// Pastes have tabs, spaces, no-break spaces or Markdown between the cells.
SmiWords smi_words(std::string_view line) {
  const std::string plain = without_colour(line.substr(0, mib));
  constexpr std::string_view gaps = " \t|*`\"\u00a0";
  SmiWords words;
  for (std::size_t at = 0; (at = plain.find_first_not_of(gaps, at)) != std::string::npos;) {
    words.push_back(plain.substr(at, plain.find_first_of(gaps, at) - at));
    at += words.back().size();
  }
  return words;
}

/// Something may cling to the front: a launcher's prefix, or the remains of an underline code.
std::optional<int> gpu_label(std::string_view word) {
  const std::size_t at = word.rfind("GPU");
  const auto number = at == std::string_view::npos ? std::nullopt : to_integer(word.substr(at + 3));
  if (!number || *number < 0 || *number >= std::int64_t{most_devices}) return std::nullopt;
  return static_cast<int>(*number);
}

/// The path that the word starts with, or nothing. A terminal's edge glues cells: "NODENODE".
std::string_view leading_path(std::string_view word) {
  if (word == "X") return word;
  for (const std::string_view path : {"PIX", "PXB", "PHB", "NODE", "SYS", "SOC", "C2C"}) {
    if (word.starts_with(path)) return path;
  }
  const std::string_view links = word.substr(0, word.find_first_not_of("0123456789", 2));
  return links.starts_with("NV") && links.size() > 2 && links.size() < 6 ? links : "";
}

/// "0-3,8" as a set; empty for "N/A" and for anything else.
std::set<int> listed_numbers(std::string_view list) {
  constexpr std::int64_t most_cpus = 8192;
  std::set<int> numbers;
  for (const std::string& range : split(list.substr(0, list.find_last_not_of(',') + 1), ',')) {
    const std::size_t dash = range.find('-');
    const auto first = to_integer(range.substr(0, dash));
    const auto last = to_integer(range.substr(dash + 1));
    if (!first || !last || *last >= most_cpus) return {};
    for (auto number = static_cast<int>(std::min(*first, most_cpus)); number <= *last; ++number) {
      if (!numbers.insert(number).second) return {};
    }
  }
  return numbers;
}

struct SmiRow {
  int gpu = 0;
  std::size_t line = 0;
  /// To each GPU, and then to each NIC.
  SmiWords paths;
  SmiWords affinities;

  /// False if the word is no part of the row.
  bool take(std::string_view word) {
    for (std::string_view path; affinities.empty() && paths.size() < 2 * most_devices &&
                                !(path = leading_path(word)).empty();) {
      paths.emplace_back(path);
      word.remove_prefix(path.size());
    }
    if (word.empty()) return true;
    const bool is_list = word.find_first_not_of("0123456789,-") == std::string_view::npos;
    if (affinities.size() == 3 || (!is_list && word != "N/A")) return false;
    affinities.emplace_back(word);
    return true;
  }
};

struct SmiTable {
  /// From the first GPU's name on; empty if it was not pasted.
  SmiWords header;
  std::vector<SmiRow> rows;

  /// Empty for a whole matrix.
  std::string fault() const {
    const auto gpus = std::max<std::size_t>(
        rows.size(),
        std::ranges::count_if(header, [](auto& word) { return gpu_label(word).has_value(); }));
    for (std::size_t i = 0; i < rows.size(); ++i) {
      const SmiWords& paths = rows[i].paths;
      if (paths.size() >= gpus && paths[i] == "X") continue;
      return fmt::format(":{}: the row of GPU{} does not fit a matrix of {}", rows[i].line,
                         rows[i].gpu, counted(gpus, "GPU"));
    }
    if (rows.size() == gpus && (gpus > 1 || !header.empty())) return {};
    return fmt::format(":{}: the matrix ends after the row of GPU{}", rows.back().line,
                       rows.back().gpu);
  }
};

/// Finds rows by their shape, a GPU's name and then paths, wherever they stand in a line.
class SmiScan {
 public:
  explicit SmiScan(std::string_view text) {
    for (std::size_t line = 1; !text.empty(); ++line) read_line(smi_words(take_line(text)), line);
    end_table();
  }

  SmiTable first;
  std::size_t whole_tables = 0;
  std::string first_fault;
  /// From the legend, which says "NIC0: mlx5_0".
  std::map<std::string, std::string> nic_names;

 private:
  void read_line(const SmiWords& words, std::size_t line) {
    const auto starts_row = [&](std::size_t i) {
      return i + 1 < words.size() && gpu_label(words[i]) && !leading_path(words[i + 1]).empty();
    };
    // A line without a row of its own may be the wrapped end of the one above.
    bool wrapped = !words.empty();
    for (std::size_t i = 0; i < words.size(); ++i) wrapped &= !starts_row(i);
    in_row_ &= wrapped;
    bool in_header = wrapped && !header_.empty() && header_line_ + 1 == line;
    for (std::size_t i = 0; i < words.size(); ++i) {
      const std::string& word = words[i];
      if (starts_row(i)) {
        if (words[i + 1] == "X") end_table();
        if (table_.rows.empty()) table_.header = std::exchange(header_, {});
        in_header = false;
        in_row_ = table_.rows.size() < most_devices;
        if (in_row_) table_.rows.push_back({gpu_label(word).value_or(0), line});
        continue;
      }
      in_row_ = in_row_ && table_.rows.back().take(word);
      // Prose names GPUs too, so the header is the last run of names above the rows.
      if (gpu_label(word) && (!in_header || !gpu_label(header_.back()) ||
                              gpu_label(word) <= gpu_label(header_.back()))) {
        header_.clear();
        in_header = true;
      }
      if (in_header && header_.size() < 2 * most_devices) {
        header_.push_back(word);
        header_line_ = line;
      }
      if (word.starts_with("NIC") && word.ends_with(':') && i + 1 < words.size() &&
          nic_names.size() < most_devices) {
        nic_names.emplace(word.substr(0, word.size() - 1), words[i + 1]);
      }
    }
  }

  void end_table() {
    if (table_.rows.empty()) return;
    const std::string fault = table_.fault();
    if (first_fault.empty()) first_fault = fault;
    if (fault.empty() && ++whole_tables == 1) first = table_;
    table_ = {};
  }

  SmiTable table_;
  SmiWords header_;
  std::size_t header_line_ = 0;
  bool in_row_ = false;
};

PciDevice gpu_of(const SmiRow& row, const SmiWords& header) {
  SmiWords cells = row.affinities;
  // The CPUs' cell is blank where a cgroup withholds them all.
  const auto columns = std::ranges::count(header, "Affinity") + std::ranges::count(header, "ID");
  if (!cells.empty() && std::ssize(cells) < columns && to_integer(cells[0]))
    cells.emplace(cells.begin());
  cells.resize(2);
  const std::set<int> cpus = listed_numbers(cells[0]);
  const std::set<int> nodes = listed_numbers(cells[1]);
  return {.index = row.gpu,
          .cpus = {cpus.begin(), cpus.end()},
          .numa = nodes.size() == 1 ? *nodes.begin() : -1};
}

/// A NIC lies on the NUMA node of the GPUs that reach it without crossing to another.
PciDevice nic_of(const SmiScan& scan, std::span<const PciDevice> gpus, std::size_t column) {
  PciDevice nic{.index = static_cast<int>(column - gpus.size())};
  const SmiWords& header = scan.first.header;
  const bool labelled = std::cmp_less(column, std::ranges::find(header, "CPU") - header.begin());
  const std::string label = labelled ? header[column] : fmt::format("NIC{}", nic.index);
  nic.name = excerpt(scan.nic_names.contains(label) ? scan.nic_names.at(label) : label);
  std::set<int> nodes;
  for (std::size_t gpu = 0; gpu < gpus.size(); ++gpu) {
    const SmiWords& paths = scan.first.rows[gpu].paths;
    if (column >= paths.size() || paths[column] == "SYS" || paths[column] == "SOC") continue;
    nodes.insert(gpus[gpu].numa);
  }
  if (nodes.size() == 1) nic.numa = *nodes.begin();
  return nic;
}

}  // namespace

bool has_smi_matrix(std::string_view text) {
  return text.find("GPU") != std::string_view::npos && SmiScan(text).whole_tables > 0;
}

SmiMatrix parse_smi_matrix(std::string_view text, std::string_view source_name) {
  const SmiScan scan(text);
  if (scan.whole_tables == 0) {
    throw InputError(
        "{}{}; save all that 'nvidia-smi topo -m' prints on one node", source_name,
        scan.first_fault.empty() ? " has no row such as 'GPU0 X NV4'" : scan.first_fault);
  }
  const std::vector<SmiRow>& rows = scan.first.rows;
  SmiMatrix matrix{.machine = {.devices_known = true}, .matrices = scan.whole_tables};
  Machine& machine = matrix.machine;
  std::map<int, std::set<int>> cpus_by_node;
  for (const SmiRow& row : rows) {
    const PciDevice& gpu = machine.gpus.emplace_back(gpu_of(row, scan.first.header));
    cpus_by_node[gpu.numa].insert(gpu.cpus.begin(), gpu.cpus.end());
    std::vector<double>& links = matrix.links.emplace_back();
    for (const std::string& path : std::span(row.paths).first(rows.size()))
      links.push_back(path.starts_with("NV") ? to_finite(path.substr(2)).value_or(0) : 0);
  }
  for (std::size_t column = rows.size(); column < rows[0].paths.size(); ++column)
    machine.nics.push_back(nic_of(scan, machine.gpus, column));
  set_processors(machine, cpus_by_node);
  return matrix;
}

}  // namespace moebench
