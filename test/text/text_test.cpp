#include "base/dtype.hpp"
#include "base/files.hpp"
#include "base/options.hpp"
#include "base/statistics.hpp"
#include "base/strings.hpp"
#include "base/units.hpp"
#include "support/fixtures.hpp"
#include "text/table.hpp"
#include "text/text_file.hpp"

namespace moebench::test {
namespace {

TEST(Units, CountsTakeSuffixesListsAndRanges) {
  EXPECT_THAT(parse_counts("8:40, 1k,2MiB,1G,16", "--x", 1, gib),
              ElementsAre(8, 16, 32, 1024, 2 * mib, gib));
  EXPECT_THAT(refusal([] { parse_counts("64M:8", "--sizes", 1, gib); }),
              AllOf(HasSubstr("--sizes"), HasSubstr("reversed"), HasSubstr("8:64M")));
  for (const char* bad : {"0", "-4", "", "1.5", "8x", "2G", "99999999999999999999", "1:2:4", "K"}) {
    EXPECT_THAT(refusal([&] { parse_counts(bad, "--x", 1, gib); }), HasSubstr("--x")) << bad;
  }
}

TEST(Units, RatesTellBytesFromBits) {
  EXPECT_EQ(parse_rate("200GB/s", "--x"), 200e9);
  EXPECT_EQ(parse_rate("400 Gb/s", "--x"), 50e9);
  for (const char* bad : {"200", "0GB/s", "-1GB/s", "GB/s", "200gb/s"}) {
    EXPECT_THAT(refusal([&] { parse_rate(bad, "--x"); }), HasSubstr("200GB/s"));
  }
}

TEST(Units, TimesAndSizes) {
  EXPECT_EQ(parse_seconds("250ms", "--x"), 0.25);
  EXPECT_EQ(parse_seconds("1e-2", "--x"), 0.01);
  EXPECT_THAT(refusal([] { parse_seconds("nan", "--x"); }), HasSubstr("positive time"));
  EXPECT_EQ(format_bytes(3 * mib / 2), "1.5 MiB");
  EXPECT_EQ(format_us(12345), "12.3 ms");
  EXPECT_EQ(format_ranges(std::vector{0, 1, 2, 5, 7, 8}), "0-2,5,7-8");
}

TEST(Options, GivenValuesReplaceFallbacks) {
  const std::vector<Option> options{{"--list", "LIST", "", "1,2"}, {"--flag", "", "", ""}};
  Arguments arguments(options);
  EXPECT_THAT(arguments.list("--list"), ElementsAre("1", "2"));
  EXPECT_FALSE(arguments.given("--flag"));
  arguments.add("--list", "4, 8").add("--list", "4,16").add("--flag");
  EXPECT_THAT(arguments.counts("--list", 1, 99), ElementsAre(4, 8, 16));
  EXPECT_TRUE(arguments.given("--flag"));
  EXPECT_THAT(refusal([&] { arguments.add("--list", "").list("--list"); }), HasSubstr("empty"));
}

TEST(Names, IgnoreCaseAndListTheChoices) {
  EXPECT_EQ(name_of(parse_name(dtype_names, "Half", "--dtype")), "fp16");
  EXPECT_THAT(refusal([] { parse_name(dtype_names, "quad", "--dtype"); }), HasSubstr("bf16, fp32"));
}

TEST(Files, EveryEncodingReadsAlike) {
  const Scratch scratch;
  const std::string clean = "a,b\n1,2\n";
  for (const std::string& saved :
       {"\xef\xbb\xbf" + clean, with_crlf(clean), std::string("a,b\r1,2\r"), as_utf16(clean),
        as_utf16(with_crlf(clean), true), as_utf16(clean).substr(2)}) {
    EXPECT_EQ(read_text(scratch.write("file", saved), kib), clean);
  }
  EXPECT_EQ(read_text(scratch.write("latin", "caf\xe9"), kib), "caf\xc3\xa9");
  EXPECT_EQ(read_text(scratch.write("pair", std::string("\xff\xfe\x3d\xd8\x00\xde", 6)), kib),
            "\xf0\x9f\x98\x80");
}

TEST(Files, ShortOrUnusualTextIsNeverMisread) {
  const Scratch scratch;
  for (const char* text : {"", "1", "1\n", "12", "\u00e9", "the station in the caf\u00e9,count\n",
                           "a\x1b(Bb\x1b(B\x0f\x1a", "+/v8-", "\u4e13\u5bb6", "\U0001f600"}) {
    EXPECT_EQ(read_text(scratch.write("file", text), kib), text);
  }
  for (const char* text : {"1\n", "1\n2\n3\n4\n", "\tlayer,e0,e1\n0,1,2\n"}) {
    for (const bool big_endian : {false, true}) {
      const std::string marked = as_utf16(text, big_endian);
      for (const std::string& saved : {marked, marked.substr(2), marked + '\n'})
        EXPECT_EQ(read_text(scratch.write("file", saved), kib), text);
    }
  }
  EXPECT_EQ(read_text(scratch.write("file", as_utf16("")), kib), "");
  EXPECT_EQ(read_text(scratch.write("file",
                                    "r\n1\xa0"
                                    "234\n\x80\xe9\xe9;"),
                      kib),
            "r\n1\u00a0234\n\xc2\x80\u00e9\u00e9;");
}

TEST(Files, CharactersSurviveTheCutsBetweenPieces) {
  using namespace std::string_literals;
  // An odd number of bytes or units a line, so that the cuts fall at every place in one.
  const std::vector<std::pair<std::string, std::string>> forms{
      {"\u00e9\u20ac\U0001f600\r\n", "\u00e9\u20ac\U0001f600\n"},
      {"\xe9\xe9\xa0\r\n", "\u00e9\u00e9\u00a0\n"},
      {"\xe9\0\x3d\xd8\0\xde\r\0\n\0"s, "\u00e9\U0001f600\n"}};
  const Scratch scratch;
  for (const auto& [saved, meant] : forms) {
    std::string bytes;
    std::string text;
    for (std::size_t line = 0; line < 64 * kib; ++line) {
      bytes += saved;
      text += meant;
    }
    EXPECT_TRUE(read_text(scratch.write("file", bytes), mib) == text) << meant;
  }
}

TEST(Files, RefusalsNameFileAndCause) {
  const Scratch scratch;
  EXPECT_THAT(refusal([&] { read_text(scratch.path("gone"), kib); }),
              AllOf(HasSubstr("gone"), HasSubstr("No such file")));
  EXPECT_THAT(refusal([&] { read_text(scratch.path(), mib); }), HasSubstr("directory"));
  EXPECT_THAT(refusal([] { read_text("/dev/zero", kib); }), HasSubstr("1 KiB"));
  using namespace std::string_literals;
  for (const std::string& bytes :
       {"ab\0c"s, "\x89PNG\r\n\x1a\n\0\0\0\rIHDR"s, "\xff\xfe\0\0a\0\0\0"s}) {
    EXPECT_THAT(refusal([&] { read_text(scratch.write("bin", bytes), kib); }), HasSubstr("binary"));
  }
}

TEST(Table, TextStaysText) {
  Table table({"name", "value"});
  table.add({"=cmd(\"a\",1)", fixed(-1.5, 2)});
  table.add({"a|b <i>_x_ y_z\n", fixed(no_value, 2, "nan")});
  EXPECT_EQ(table.csv(), "name,value\n\"'=cmd(\"\"a\"\",1)\",-1.50\n\"a|b <i>_x_ y_z\n\",nan\n");
  EXPECT_THAT(table.markdown(), HasSubstr("| a\\|b \\<i\\>\\_x\\_ y_z  | nan |"));
  EXPECT_THAT(table.plain(), HasSubstr("=cmd(\"a\",1)      -1.50\n"));
  EXPECT_THROW(table.add({"short"}), RunError);
}

}  // namespace
}  // namespace moebench::test
