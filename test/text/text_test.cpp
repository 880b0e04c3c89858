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

TEST(Files, RefusalsNameFileAndCause) {
  const Scratch scratch;
  EXPECT_THAT(refusal([&] { read_text(scratch.path("gone"), kib); }),
              AllOf(HasSubstr("gone"), HasSubstr("No such file")));
  EXPECT_THAT(refusal([&] { read_text(scratch.path(), mib); }), HasSubstr("directory"));
  EXPECT_THAT(refusal([] { read_text("/dev/zero", kib); }), HasSubstr("1 KiB"));
  EXPECT_THAT(refusal([&] { read_text(scratch.write("bin", std::string("ab\0c", 4)), kib); }),
              HasSubstr("binary"));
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
