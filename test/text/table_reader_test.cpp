#include "text/table_reader.hpp"

#include <algorithm>
#include <map>

#include "support/fixtures.hpp"

namespace moebench::test {
namespace {

using Rows = std::vector<std::string>;

bool has_value_column(std::span<const std::string> keys) {
  return std::count(keys.begin(), keys.end(), "meanvalue") > 0;
}

/// Each row as "name=value".
Rows read_rows(std::string_view content) {
  const Scratch scratch;
  TableReader table(LineReader(scratch.write("t.csv", content), gib), has_value_column,
                    "mean_value");
  const auto name = table.find({"label", "name"});
  const std::size_t value = table.find({"mean_value"}).value();
  Rows rows;
  while (table.next()) {
    rows.push_back(fmt::format("{}={}", name ? table.text(*name) : "", table.number(value)));
  }
  return rows;
}

TEST(TableReader, SavedFormsReadLikeTheCleanOne) {
  const std::string clean = "name,mean_value\na,1.5\nb,2000\n";
  const Rows forms{
      clean,
      "\xef\xbb\xbf" + with_crlf(clean),
      as_utf16(clean),
      "name,mean_value\ra,1.5\rb,2000",
      "sep=;\nName;Mean Value\na;1,5\nb;2.000\n",
      "NAME\tMEAN_VALUE\t\na\t1,5\t\nb\t2 000\t\n",
      "name   mean_value\n a   1.5\n b   2e3\n",
      "# name, mean_value\n a , +1.5 \n# skipped\nb,\"2,000\"\n",
      "The mean_value for each name\nMade in 2024,,\n\n" + clean + "\nSource: a survey\n",
      "mean_value,name,note\n\n1.5,a,\"two\nlines, \"\"quoted\"\"\"\n,,\n2000,\"b\",\n",
      "name|mean_value\na|1.5\n\xef\xbb\xbfname|mean_value\nb|2000\n",
      "```csv\n" + clean + "```\n"};
  for (const std::string& form : forms) {
    EXPECT_THAT(read_rows(form), ElementsAre("a=1.5", "b=2000")) << form;
  }
  EXPECT_THAT(read_rows("name,mean_value\n\"say \"\"a,b\"\"\",1\n"), ElementsAre("say \"a,b\"=1"));
  EXPECT_THAT(read_rows("mean_value\n1,5\n2,250\n"), ElementsAre("=1.5", "=2.25"));
}

TEST(TableReader, ThreeDecimalsFollowTheFileOrAreRefused) {
  EXPECT_THAT(read_rows("name,mean_value\na,1.250"), ElementsAre("a=1.25"));
  EXPECT_THAT(read_rows("name;mean_value\na;1,250"), ElementsAre("a=1.25"));
  EXPECT_THAT(read_rows("name;mean_value\na;1.250\nb;0.125"), ElementsAre("a=1.25", "b=0.125"));
  EXPECT_THAT(read_rows("name;mean_value\na;1,250\nb;1,000,000"),
              ElementsAre("a=1250", "b=1000000"));
  for (const char* text : {"name;mean_value\na;1.250", "name\tmean_value\na\t1,250",
                           "name;mean_value\na;1,250\nb;945"}) {
    EXPECT_THAT(refusal([&] { read_rows(text); }),
                AllOf(HasSubstr("line 2"), HasSubstr("could be")));
  }
}

/// Every cell of the table, as `read` takes it.
std::vector<double> all_cells(const std::string& content,
                              double (TableReader::*read)(std::size_t) const) {
  const Scratch scratch;
  TableReader table(
      LineReader(scratch.write("t.csv", content), gib), [](auto keys) { return keys[0] == "e0"; },
      "e0");
  std::vector<double> cells;
  while (table.next()) {
    for (std::size_t i = 0; i < table.names().size(); ++i) cells.push_back((table.*read)(i));
  }
  return cells;
}

TEST(TableReader, AThousandsMarkIsNeverTakenForADecimalOne) {
  for (const std::string gap : {"\t", ",", ";", "|", " "}) {
    for (const std::string marked : {"1.002", "\"1,002\""}) {
      SCOPED_TRACE(gap + marked);
      const std::string table = fmt::format("e0{0}e1\n{1}{0}998\n", gap, marked);
      EXPECT_THAT(all_cells(table, &TableReader::count), ElementsAre(1002, 998));
      const char* proof = marked == "1.002" ? "1.002,5" : "1,002.5";
      EXPECT_THAT(all_cells(fmt::format("{}\"{}\"{}0\n", table, proof, gap), &TableReader::number),
                  ElementsAre(1002, 998, 1002.5, 0));
      if (gap == "," && marked != "1.002") continue;
      EXPECT_THAT(refusal([&] { all_cells(table, &TableReader::number); }),
                  AllOf(HasSubstr("line 2"), HasSubstr("could be"), HasSubstr("1002")));
    }
  }
  EXPECT_THAT(all_cells("e0\te1\n45.120\t3\n", &TableReader::count), ElementsAre(45120, 3));
  std::string late = "e0\n";
  while (late.size() < mib) late += "1.002\n";
  EXPECT_THAT(refusal([&] { all_cells(late + "998\n", &TableReader::number); }),
              AllOf(HasSubstr("'998'"), HasSubstr("the '.' on line 2")));
}

TEST(TableReader, OrdinaryDecimalsBesideWholeNumbersStayDecimals) {
  for (const auto read : {&TableReader::number, &TableReader::count}) {
    EXPECT_THAT(all_cells("e0\tx\n1.002\t998\n", read), ElementsAre(1.002, 998));
    EXPECT_THAT(all_cells("e0\n99.500\n100\n0\n", read), ElementsAre(99.5, 100, 0));
    EXPECT_THAT(all_cells("e0\n1.125\n12\n", read), ElementsAre(1.125, 12));
    EXPECT_THAT(all_cells("e0\n1.002\n998\n1500\n", read), ElementsAre(1.002, 998, 1500));
    EXPECT_THAT(all_cells("e0\n1.002\n998\n2.5\n", read), ElementsAre(1.002, 998, 2.5));
  }
}

TEST(TableReader, FaultsNameTheLineAndCause) {
  const std::map<std::string, std::string> causes{
      {"\n", "t.csv is empty"},
      {"1,2\n3,4\n", "no header row; it needs mean_value"},
      {"title\nmean_value,Mean Value\n", "line 2: two columns are named"},
      {"name,mean_value\n\na,x\n", "line 3: 'x' in column mean_value is not a number"},
      {"name,mean_value\na,nan\n", "line 2: 'nan'"},
      {"name,mean_value\na,1,5\n", "line 2: the row has 3 cells but the header has 2"},
      {"name,mean_value\na,1\nb", "line 3: the row has 1 cell"},
      {"name,mean_value\na,1\n\nb;2\n", "line 4: the row has 1 cell"},
      {"name,mean_value\n\"a,1\nb,2\n", "line 2: a quote is never closed"}};
  for (const auto& [text, cause] : causes) {
    const std::string& content = text;
    EXPECT_THAT(refusal([&] { read_rows(content); }), HasSubstr(cause));
  }
}

TEST(LocalNumber, GroupsHaveThreeDigits) {
  EXPECT_EQ(to_local_number("1.234.567,5", ','), 1234567.5);
  EXPECT_EQ(to_local_number("\u22121'234.5", '.'), -1234.5);
  EXPECT_EQ(to_local_number("1,5E+03", ','), 1500);
  for (const char* bad : {"1,23", "0,123", "1234,567", "1.5,000", "--1", "1 2", "", "inf"}) {
    EXPECT_EQ(to_local_number(bad, '.'), std::nullopt) << bad;
  }
}

TEST(LineReader, LargeFilesGiveTheSameLinesInEveryForm) {
  // With 17 bytes a line the first MiB ends between a CR and its LF.
  constexpr std::size_t count = 150000;
  std::string text;
  for (std::size_t i = 0; i < count; ++i) text += fmt::format("{:15}\n", i);
  const std::string crlf = with_crlf(text);
  ASSERT_EQ(crlf[mib - 1], '\r');
  std::string cr = text;
  std::replace(cr.begin(), cr.end(), '\n', '\r');
  const Scratch scratch;
  for (const std::string& form : {text, crlf, cr, "\xef\xbb\xbf" + text, as_utf16(text)}) {
    LineReader lines(scratch.write("big", form), gib);
    std::string read;
    while (const auto line = lines.next()) read.append(*line) += '\n';
    EXPECT_TRUE(read == text);
    EXPECT_EQ(lines.line(), count);
  }
  EXPECT_THAT(refusal([&] { LineReader(scratch.path("big"), 2 * mib); }), HasSubstr("limit"));
  LineReader binary(scratch.write("big", text + '\0'), gib);
  EXPECT_THAT(refusal([&] { binary.ahead(gib); }), HasSubstr("binary"));
}

TEST(LineReader, NulsAfterTextEndALineWherePaddingIsAllowed) {
  using namespace std::string_literals;
  const Scratch scratch;
  const auto open = [&](const std::string& bytes) {
    return LineReader(scratch.write("log", bytes), gib, mib, Padding::allowed);
  };
  EXPECT_EQ(open("a\nb\n").padded_line(), 0);
  LineReader lines = open("a\r\nb" + std::string(3 * mib, '\0') + "c\n\0\0"s);
  EXPECT_EQ(lines.ahead(gib), "a\nb\nc\n\n");
  EXPECT_EQ(lines.padded_line(), 2);
  for (const std::string& bytes : {"\0\0a\n"s, "name\0\0text\n"s, "\x89HDF\r\n\x1a\n\0\0"s})
    EXPECT_THAT(refusal([&] { open(bytes); }), HasSubstr("binary"));
}

TEST(LineReader, DropsColoursAndLimitsLinesAcrossPieces) {
  std::string coloured;
  for (std::size_t line = 0; line < 64 * kib; ++line) coloured += "\x1b[1;32mx\x1b[0m\n";
  const Scratch scratch;
  const std::string longest(mib, 'y');
  LineReader lines(scratch.write("log", coloured + longest + '\n' + longest + 'y'), gib, mib);
  while (lines.line() < 64 * kib) ASSERT_EQ(lines.next(), "x");
  EXPECT_TRUE(lines.next() == longest);
  EXPECT_THAT(refusal([&] { lines.next(); }),
              HasSubstr("line 65538: the line is longer than 1 MiB"));
}

}  // namespace
}  // namespace moebench::test
