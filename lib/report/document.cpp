#include "report/document.hpp"

#include <algorithm>
#include <cctype>
#include <cmath>

#include "base/error.hpp"
#include "base/strings.hpp"
#include "base/units.hpp"

namespace moebench {
namespace {

std::string wrapped(const std::string& text) {
  constexpr std::size_t width = 100;
  std::string result;
  std::size_t line_start = 0;
  for (const std::string& word : split(one_line(text), ' ')) {
    if (!result.empty() && result.size() - line_start + word.size() >= width) {
      line_start = result.size() + 1;
      result += '\n';
    } else if (!result.empty()) {
      result += ' ';
    }
    result += word;
  }
  return result + '\n';
}

}  // namespace

void Document::add(const std::string& markdown, const std::string& text) {
  markdown_ += (markdown_.empty() ? "" : "\n") + markdown;
  if (!detail_) text_ += (text_.empty() ? "" : "\n") + text;
}

void Document::heading(int depth, const std::string& title, bool detail) {
  detail_ = detail;
  const std::string rule =
      depth > 2 ? "" : std::string(title.size(), depth == 1 ? '=' : '-') + '\n';
  add(fmt::format("{} {}\n", std::string(depth, '#'), escape_markdown(title)),
      one_line(title) + '\n' + rule);
}

void Document::paragraph(const std::string& text) {
  add(escape_markdown(text) + '\n', wrapped(text));
}

void Document::list(std::span<const std::string> items, std::size_t most) {
  if (items.empty()) return;
  std::string markdown;
  std::string text;
  for (std::size_t i = 0; i < std::min(items.size(), most + 1); ++i) {
    const std::string item = i < most ? items[i] : fmt::format("and {} more", items.size() - most);
    markdown += fmt::format("- {}\n", escape_markdown(item));
    // Not wrapped, so that a finding can be searched for.
    text += fmt::format("- {}\n", one_line(item));
  }
  add(markdown, text);
}

void Document::verbatim(std::span<const std::string> lines) {
  std::string markdown;
  std::string text;
  for (const std::string& line : lines) {
    // Indented, since no text can end such a block as it could a fence.
    markdown += (line.empty() ? "" : "    ") + one_line(line) + '\n';
    text += one_line(line) + '\n';
  }
  add(markdown, text);
}

void Document::table(const Table& table) {
  if (table.empty()) return;
  for (const Mark* mark : marks_) paragraph("(" + lower(mark->label) + ")");
  add(table.markdown(), table.plain());
}

std::string Document::path_of(const std::string& benchmark, const std::string& backend,
                              const std::string& name) {
  // The name comes from a rank file, and must not lead out of the report's folder.
  std::string folder = backend;
  std::ranges::replace_if(
      folder, [](unsigned char c) { return std::isalnum(c) == 0 && c != '-'; }, '_');
  return fmt::format("{}/{}/{}", benchmark, folder, name);
}

void Document::file(const std::string& path, Table table) {
  for (const Mark* mark : marks_) table.add_column(mark->key, 1);
  raw_file(path, table.csv());
}

Table csv_table(const std::string& header) { return Table(split(header, ',')); }

Cell time_cell(double microseconds) {
  return figure(std::isfinite(microseconds) ? format_us(microseconds) : "");
}

Cell size_cell(double bytes) {
  return figure(bytes >= 0 && bytes < 0x1p63 ? format_bytes(static_cast<std::size_t>(bytes)) : "");
}

Cell ratio_cell(double ratio) {
  return figure(std::isfinite(ratio) ? fmt::format("{:.2f}x", ratio) : "");
}

Cell rate_cell(double gigabytes_a_second) {
  return fixed(gigabytes_a_second, gigabytes_a_second >= 100  ? 0
                                   : gigabytes_a_second >= 10 ? 1
                                   : gigabytes_a_second >= 1  ? 2
                                                              : 3);
}

}  // namespace moebench
