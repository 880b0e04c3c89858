#include "record/rank_file.hpp"

#include <climits>
#include <tuple>
#include <utility>

#include "base/files.hpp"
#include "base/printable.hpp"
#include "base/units.hpp"
#include "record/hdf5_tables.hpp"

namespace moebench {
namespace {

template <class Values>
Values& column(Columns& table, std::string_view name) {
  for (auto& [label, values] : table) {
    if (label == name && std::holds_alternative<Values>(values)) return std::get<Values>(values);
  }
  throw InputError("the column '{}' is missing", name);
}

/// One table's name and columns, stated once for writing and reading.
template <class... Cells>
class StoredTable {
 public:
  StoredTable(const char* name, std::string_view header) : name_(name) {
    const std::vector<std::string> labels = split(header, ' ');
    (columns_.emplace_back(labels.at(columns_.size()), std::vector<Cells>()), ...);
  }

  void add(const auto&... cells) {
    std::size_t i = 0;
    (std::get<std::vector<Cells>>(columns_[i++].second).push_back(static_cast<Cells>(cells)), ...);
  }
  void write(Hdf5Tables& file) const { file.write(name_, columns_); }

  /// Passes each row's cells to `visit`, which may move them.
  void read(const Hdf5Tables& file, const auto& visit) const {
    Columns stored = file.read(name_);
    auto next = columns_.begin();
    const std::tuple<std::vector<Cells>&...> found{
        column<std::vector<Cells>>(stored, (next++)->first)...};
    for (std::size_t row = 0; row < std::get<0>(found).size(); ++row)
      std::apply([&](auto&... all) { visit(all[row]...); }, found);
  }

 private:
  const char* name_;
  Columns columns_;
};

using Text = std::string;
using Whole = std::int64_t;

struct RankTables {
  StoredTable<Text, Text> environment{"environment", "name value"};
  StoredTable<Text, Text> attachments{"attachments", "name value"};
  StoredTable<Whole, Text, Text, Text, Whole, Whole, Text, Whole, Whole, Text, Text> cases{
      "cases", "order benchmark op backend ranks nodes dtype size_bytes participants status note"};
  StoredTable<Whole, Text, Text> axes{"axes", "case name value"};
  StoredTable<Whole, Text, double> facts{"facts", "case name value"};
  StoredTable<Whole, Text, Text, Whole, Whole> series{"series", "case name fold first count"};
};

/// `value` if it is from 0 to `most`.
template <class Integer>
Integer bounded(std::int64_t value, Integer most) {
  if (value < 0 || std::cmp_greater(value, most)) throw InputError("{} is out of range", value);
  return static_cast<Integer>(value);
}

RankRecord read_record(const Hdf5Tables& file) {
  const RankTables tables;
  RankRecord record{bounded(file.attribute("rank"), INT_MAX),
                    bounded(file.attribute("ranks"), INT_MAX)};
  // Names were written in order, so the hint saves the search.
  const auto put = [](auto& map, Text& name, auto& value) {
    map.insert_or_assign(map.end(), std::move(name), std::move(value));
  };
  const auto case_at = [&](Whole index) -> CaseRecord& {
    if (index < 0 || index >= std::ssize(record.cases))
      throw InputError("there is no case {}", index);
    return record.cases[static_cast<std::size_t>(index)];
  };
  tables.environment.read(file, [&](auto&... row) { put(record.environment, row...); });
  tables.attachments.read(file, [&](auto&... row) { put(record.attachments, row...); });
  tables.cases.read(
      file, [&](Whole order, Text& benchmark, Text& op, Text& backend, Whole ranks, Whole nodes,
                Text& dtype, Whole size, Whole participants, Text& status, Text& note) {
        record.cases.push_back({{benchmark, op, backend, bounded(ranks, INT_MAX),
                                 bounded(nodes, INT_MAX), dtype, bounded(size, UINT64_MAX)},
                                order,
                                bounded(participants, INT_MAX),
                                parse_name(status_names, status, "status"),
                                std::move(note)});
      });
  tables.axes.read(file, [&](Whole i, auto&... row) { put(case_at(i).key.axes, row...); });
  tables.facts.read(file, [&](Whole i, auto&... row) { put(case_at(i).facts, row...); });
  Columns samples = file.read("samples");
  const std::span<const double> values = column<Reals>(samples, "value");
  tables.series.read(file, [&](Whole i, Text& name, Text& fold, Whole first, Whole count) {
    const auto rest = values.subspan(bounded(first, values.size()));
    const auto own = rest.first(bounded(count, rest.size()));
    case_at(i).series[name] = {parse_name(fold_names, fold, "fold"), {own.begin(), own.end()}};
  });
  return record;
}

}  // namespace

std::string rank_file_bytes(const RankRecord& record) {
  RankTables tables;
  for (const auto& [name, value] : record.environment)
    tables.environment.add(name, printable(value));
  for (const auto& [name, value] : record.attachments) tables.attachments.add(name, value);
  Reals samples;
  for (std::size_t i = 0; i < record.cases.size(); ++i) {
    const CaseRecord& one = record.cases[i];
    const CaseKey& key = one.key;
    tables.cases.add(one.order, key.benchmark, key.op, key.backend, key.ranks, key.nodes, key.dtype,
                     key.size_bytes, one.participants, name_in(status_names, one.status), one.note);
    for (const auto& [name, value] : key.axes) tables.axes.add(i, name, value);
    for (const auto& [name, value] : one.facts) tables.facts.add(i, name, value);
    for (const auto& [name, all] : one.series) {
      tables.series.add(i, name, name_in(fold_names, all.fold), samples.size(), all.values.size());
      samples.insert(samples.end(), all.values.begin(), all.values.end());
    }
  }
  Hdf5Tables file;
  file.set_attribute("moebench_format", format_version);
  file.set_attribute("rank", record.rank);
  file.set_attribute("ranks", record.ranks);
  tables.environment.write(file);
  tables.attachments.write(file);
  tables.cases.write(file);
  tables.axes.write(file);
  tables.facts.write(file);
  tables.series.write(file);
  file.write("samples", {{"value", std::move(samples)}});
  return file.image();
}

void write_rank_file(const std::filesystem::path& path, const RankRecord& record) {
  replace_file(path, rank_file_bytes(record));
}

RankRecord read_rank_file(const std::filesystem::path& path) {
  std::string image = read_bytes(path, 16 * gib);
  std::int64_t version = 0;
  try {
    const Hdf5Tables file(std::move(image));
    version = file.attribute("moebench_format");
    if (version <= format_version) return read_record(file);
  } catch (const InputError& error) {
    throw InputError("{} is truncated, damaged or not a moebench rank file ({}); copy it again",
                     path.string(), error.what());
  }
  throw InputError("{} has format {}, newer than this program's {}; upgrade moebench",
                   path.string(), version, format_version);
}

}  // namespace moebench
