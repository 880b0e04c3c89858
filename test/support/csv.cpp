#include "support/csv.hpp"

#include <algorithm>

#include "base/error.hpp"
#include "base/files.hpp"
#include "base/units.hpp"
#include "text/text_file.hpp"

namespace moebench::test {

Rows read_csv(const std::string& path) {
  const std::string text = read_text(path, gib);
  std::vector<std::string> header;
  std::vector<std::string> cells(1);
  Rows rows;
  bool quoted = false;
  for (std::size_t i = 0; i < text.size(); ++i) {
    const char c = text[i];
    if (c == '"' && !(quoted && text[i + 1] == '"')) {
      quoted = !quoted;
    } else if (quoted || (c != ',' && c != '\n')) {
      cells.back() += c;
      i += c == '"' ? 1 : 0;
    } else if (c == ',') {
      cells.emplace_back();
    } else if (header.empty()) {
      header = std::exchange(cells, {""});
    } else {
      if (cells.size() != header.size())
        throw RunError("{} has a row of {} cells", path, cells.size());
      Row& row = rows.emplace_back();
      for (std::size_t column = 0; column < header.size(); ++column)
        row[header[column]] = cells[column];
      cells = {""};
    }
  }
  return rows;
}

Rows where(const Rows& rows, const Row& wanted) {
  Rows found;
  std::copy_if(rows.begin(), rows.end(), std::back_inserter(found), [&](const Row& row) {
    return std::includes(row.begin(), row.end(), wanted.begin(), wanted.end());
  });
  return found;
}

Row only(const Rows& rows, const Row& wanted) {
  const Rows found = where(rows, wanted);
  if (found.size() != 1) throw RunError("{} rows match where one should", found.size());
  return found[0];
}

double number(const Row& row, const std::string& column) { return std::stod(row.at(column)); }

}  // namespace moebench::test
