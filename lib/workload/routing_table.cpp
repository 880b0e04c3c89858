#include <algorithm>

#include "base/strings.hpp"
#include "text/table_reader.hpp"
#include "workload/layer_column.hpp"
#include "workload/routing_collector.hpp"

namespace moebench {
namespace {

using Keys = std::span<const std::string>;
using Names = std::initializer_list<std::string_view>;
/// The column for each number.
using Series = std::map<std::int64_t, std::size_t>;

/// The columns named by one of `stems` and a number.
Series numbered(Keys keys, Names stems) {
  Series series;
  for (std::size_t column = 0; column < keys.size(); ++column) {
    const std::string_view key = keys[column];
    const std::size_t digits = key.find_last_not_of("0123456789") + 1;
    const auto number = to_integer(key.substr(digits));
    if (number && std::ranges::count(stems, key.substr(0, digits)) > 0) {
      series[*number] = column;
    }
  }
  return series;
}

Series id_columns(Keys keys) { return numbered(keys, {"id", "expertid", "topkid", "topkids"}); }

Series count_columns(Keys keys) {
  Series named = numbered(keys, {"e", "expert"});
  if (!named.empty()) return named;
  // pandas names columns 0, 1, ... after its index. A row of data has no such start.
  const auto zero = std::ranges::find(keys, "0");
  const bool indexed =
      zero != keys.begin() && keys.end() - zero >= 2 && zero[1] == "1" &&
      std::none_of(keys.begin(), zero, [](const auto& key) { return to_finite(key); });
  return indexed ? numbered(keys, {""}) : Series{};
}

std::optional<std::size_t> first_of(Keys keys, Names names) {
  const auto found = std::find_first_of(keys.begin(), keys.end(), names.begin(), names.end());
  if (found == keys.end()) return std::nullopt;
  return found - keys.begin();
}

/// The expert and count columns of a table with a row for each expert; otherwise empty.
Series pair_columns(Keys keys) {
  const auto expert = first_of(keys, {"expert", "expertid"});
  const auto count = first_of(keys, {"count", "counts", "tokens", "load"});
  return expert && count ? Series{{0, *expert}, {1, *count}} : Series{};
}

bool is_header(Keys keys) {
  // One count column is more likely a word of a title, such as "E1".
  return !id_columns(keys).empty() || count_columns(keys).size() > 1 || !pair_columns(keys).empty();
}

std::vector<std::size_t> without_gaps(const Series& series, const TableReader& table,
                                      const std::string& file) {
  std::vector<std::size_t> columns;
  for (const auto& [number, column] : series) {
    if (std::cmp_not_equal(number, columns.size())) {
      throw InputError(
          "{}, line {}: there is a column {} but none numbered {}; number them from 0 "
          "without gaps",
          file, table.line(), excerpt(table.names()[column]), columns.size());
    }
    columns.push_back(column);
  }
  return columns;
}

/// A spreadsheet's row of sums is no layer.
bool is_total(const TableReader& table) {
  const std::string_view first = table.text(0);
  return first.size() >= 5 && (lower(first) == "total" || lower(first) == "grand total");
}

}  // namespace

void collect_table(LineReader lines, RoutingCollector& collector) {
  const std::string file = lines.name();
  TableReader table(std::move(lines), is_header,
                    "e0,e1,... or expert,count for counts, or id0,id1,... for a trace");
  const Series ids = id_columns(table.keys());
  const Series counts = count_columns(table.keys());
  const bool is_trace = !ids.empty();
  const bool is_wide = !is_trace && counts.size() > 1;
  const auto data = without_gaps(is_trace  ? ids
                                 : is_wide ? counts
                                           : pair_columns(table.keys()),
                                 table, file);
  const auto layer = collector.find_layer(table.names());

  std::vector<bool> is_data(table.keys().size());
  for (const std::size_t column : data) is_data[column] = true;
  for (const auto& weight : numbered(table.keys(), {"w"})) is_data[weight.second] = true;
  RoutingKey key;
  std::vector<std::string> label_names;
  std::vector<std::size_t> label_columns;
  for (std::size_t column = 0; column < is_data.size(); ++column) {
    const std::string& name = table.names()[column];
    if (is_data[column] || column == layer || name.empty()) continue;
    label_names.push_back(name);
    if (is_trace && !collector.selects(name)) continue;
    key.labels.push_back({name});
    label_columns.push_back(column);
  }
  collector.expect_labels(label_names, table.line());

  std::vector<std::int64_t> token(data.size());
  while (table.next()) {
    if (is_total(table)) continue;
    key.line = table.line();
    if (layer) key.layer = layer_number(table.text(*layer));
    if (layer && !key.layer) key.layer = table.integer(*layer);
    for (std::size_t i = 0; i < key.labels.size(); ++i) {
      key.labels[i].value = table.text(label_columns[i]);
    }
    if (is_trace) {
      for (std::size_t i = 0; i < data.size(); ++i) token[i] = table.integer(data[i]);
      collector.add_token(key, token);
    } else if (is_wide) {
      std::vector<double> row(data.size());
      for (std::size_t i = 0; i < data.size(); ++i) row[i] = table.number(data[i]);
      collector.add_counts(key, row);
    } else {
      collector.add_count(key, table.integer(data[0]), table.number(data[1]));
    }
  }
}

}  // namespace moebench
