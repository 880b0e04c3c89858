#include "record/rank_file.hpp"

#include <climits>

#include "base/files.hpp"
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

void append(Column& to, const std::string& text) { std::get<Strings>(to).push_back(text); }
void append(Column& to, double value) { std::get<Reals>(to).push_back(value); }
void append(Column& to, std::integral auto value) {
  std::get<Integers>(to).push_back(static_cast<std::int64_t>(value));
}

template <class... Values>
void add_row(Columns& table, const Values&... values) {
  std::size_t i = 0;
  (append(table.at(i++).second, values), ...);
}

Columns pairs_of(const Texts& texts) {
  Columns table{{"name", Strings{}}, {"value", Strings{}}};
  for (const auto& [name, value] : texts) add_row(table, name, value);
  return table;
}

Texts texts_of(Columns table) {
  Texts texts;
  const auto& names = column<Strings>(table, "name");
  auto& values = column<Strings>(table, "value");
  for (std::size_t i = 0; i < names.size(); ++i) texts[names[i]] = std::move(values[i]);
  return texts;
}

/// `value` if it is from 0 to `most`.
template <class Integer>
Integer bounded(std::int64_t value, Integer most) {
  if (value < 0 || std::cmp_greater(value, most)) throw InputError("{} is out of range", value);
  return static_cast<Integer>(value);
}

CaseRecord& case_at(std::vector<CaseRecord>& cases, std::int64_t index) {
  if (index < 0 || std::cmp_greater_equal(index, cases.size())) {
    throw InputError("there is no case {}", index);
  }
  return cases[static_cast<std::size_t>(index)];
}

std::vector<CaseRecord> read_cases(Columns table) {
  const auto texts = [&](const char* name) { return std::move(column<Strings>(table, name)); };
  const auto numbers = [&](const char* name) { return std::move(column<Integers>(table, name)); };
  Strings benchmarks = texts("benchmark"), ops = texts("op"), backends = texts("backend"),
          dtypes = texts("dtype"), statuses = texts("status"), notes = texts("note");
  const Integers orders = numbers("order"), ranks = numbers("ranks"), nodes = numbers("nodes"),
                 sizes = numbers("size_bytes"), participants = numbers("participants");
  std::vector<CaseRecord> cases;
  cases.reserve(orders.size());
  for (std::size_t i = 0; i < orders.size(); ++i) {
    cases.push_back({.key = {.benchmark = std::move(benchmarks[i]),
                             .op = std::move(ops[i]),
                             .backend = std::move(backends[i]),
                             .ranks = bounded(ranks[i], INT_MAX),
                             .nodes = bounded(nodes[i], INT_MAX),
                             .dtype = std::move(dtypes[i]),
                             .size_bytes = bounded(sizes[i], UINT64_MAX)},
                     .order = orders[i],
                     .participants = bounded(participants[i], INT_MAX),
                     .status = parse_name(status_names, statuses[i], "status"),
                     .note = std::move(notes[i])});
  }
  return cases;
}

template <class Value>
void read_named(Columns table, std::vector<CaseRecord>& cases, auto map_of) {
  const auto& owners = column<Integers>(table, "case");
  auto& names = column<Strings>(table, "name");
  auto& values = column<std::vector<Value>>(table, "value");
  for (std::size_t i = 0; i < owners.size(); ++i) {
    // They were written in order, so the hint saves the search.
    auto& map = *map_of(case_at(cases, owners[i]));
    map.insert_or_assign(map.end(), std::move(names[i]), std::move(values[i]));
  }
}

void read_series(Columns table, Columns samples, std::vector<CaseRecord>& cases) {
  const auto& values = column<Reals>(samples, "value");
  const auto& owners = column<Integers>(table, "case");
  const auto& firsts = column<Integers>(table, "first");
  const auto& counts = column<Integers>(table, "count");
  const auto& names = column<Strings>(table, "name");
  const auto& folds = column<Strings>(table, "fold");
  for (std::size_t i = 0; i < owners.size(); ++i) {
    const auto first = bounded(firsts[i], values.size());
    const auto count = bounded(counts[i], values.size() - first);
    case_at(cases, owners[i]).series[names[i]] = {
        parse_name(fold_names, folds[i], "fold"),
        Reals(values.data() + first, values.data() + first + count)};
  }
}

RankRecord read_record(const Hdf5Tables& file) {
  RankRecord record{.rank = bounded(file.attribute("rank"), INT_MAX),
                    .ranks = bounded(file.attribute("ranks"), INT_MAX),
                    .environment = texts_of(file.read("environment")),
                    .attachments = texts_of(file.read("attachments")),
                    .cases = read_cases(file.read("cases"))};
  read_named<std::string>(file.read("axes"), record.cases, [](auto& c) { return &c.key.axes; });
  read_named<double>(file.read("facts"), record.cases, [](auto& c) { return &c.facts; });
  read_series(file.read("series"), file.read("samples"), record.cases);
  return record;
}

}  // namespace

void write_rank_file(const std::filesystem::path& path, const RankRecord& record) {
  Columns cases{{"order", Integers{}},  {"benchmark", Strings{}},   {"op", Strings{}},
                {"backend", Strings{}}, {"ranks", Integers{}},      {"nodes", Integers{}},
                {"dtype", Strings{}},   {"size_bytes", Integers{}}, {"participants", Integers{}},
                {"status", Strings{}},  {"note", Strings{}}};
  Columns axes{{"case", Integers{}}, {"name", Strings{}}, {"value", Strings{}}};
  Columns facts{{"case", Integers{}}, {"name", Strings{}}, {"value", Reals{}}};
  Columns series{{"case", Integers{}},
                 {"name", Strings{}},
                 {"fold", Strings{}},
                 {"first", Integers{}},
                 {"count", Integers{}}};
  Reals samples;
  for (std::size_t i = 0; i < record.cases.size(); ++i) {
    const CaseRecord& one = record.cases[i];
    const CaseKey& key = one.key;
    add_row(cases, one.order, key.benchmark, key.op, key.backend, key.ranks, key.nodes, key.dtype,
            key.size_bytes, one.participants, name_in(status_names, one.status), one.note);
    for (const auto& [name, value] : key.axes) add_row(axes, i, name, value);
    for (const auto& [name, value] : one.facts) add_row(facts, i, name, value);
    for (const auto& [name, all] : one.series) {
      add_row(series, i, name, name_in(fold_names, all.fold), samples.size(), all.values.size());
      samples.insert(samples.end(), all.values.begin(), all.values.end());
    }
  }
  Hdf5Tables file;
  file.set_attribute("moebench_format", format_version);
  file.set_attribute("rank", record.rank);
  file.set_attribute("ranks", record.ranks);
  file.write("environment", pairs_of(record.environment));
  file.write("attachments", pairs_of(record.attachments));
  file.write("cases", cases);
  file.write("axes", axes);
  file.write("facts", facts);
  file.write("series", series);
  file.write("samples", {{"value", std::move(samples)}});
  replace_file(path, file.image());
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
