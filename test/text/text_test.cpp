#include "base/error.hpp"
#include "base/statistics.hpp"
#include "base/strings.hpp"
#include "base/units.hpp"
#include "support/fixtures.hpp"
#include "text/host_names.hpp"
#include "text/table.hpp"
#include "text/text_file.hpp"

namespace moebench::test {
namespace {

TEST(HostNames, BecomeRangesThatKeepTheirZeros) {
  EXPECT_EQ(format_hosts({"", "7", "login", "n08", "n09", "n10", "n12", "n3", "x12345678901"}),
            ", 7, login, n3, n[08-10,12], x12345678901");
}

TEST(HostNames, GoToSlurmsNotationAndBack) {
  const std::vector<std::string> hosts{"gpu-a007", "gpu-a008", "login", "n9", "n10", "n12", "r1n2"};
  EXPECT_EQ(slurm_host_list({hosts.rbegin(), hosts.rend()}),
            "gpu-a[007-008],login,n[9-10,12],r1n2");
  EXPECT_EQ(expand_host_list(slurm_host_list(hosts)), hosts);
  EXPECT_EQ(slurm_host_list({"n1", "n01", "n1"}), "n1,n01");
  EXPECT_EQ(slurm_host_list({}), "");
  EXPECT_THAT(expand_host_list("r[1-2]n[09-10]-ib, x,"),
              ElementsAre("r1n09-ib", "r1n10-ib", "r2n09-ib", "r2n10-ib", "x"));
}

TEST(HostNames, ABadListIsRefusedWithItsFault) {
  for (const auto& [list, fault] : {std::pair("n[1-3", "a [ without"),
                                    {"n1]", "a ] without"},
                                    {"n[3-1]", "falling range 3-1"},
                                    {"n[a-c]", "'a' where a number"},
                                    {"n[]", "where a number"},
                                    {"n[0-999999999]", "has over"},
                                    {"n[0-999][0-999]", "has over"}}) {
    EXPECT_THAT(refusal([text = list] { expand_host_list(text); }), HasSubstr(fault));
  }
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

TEST(Files, AStreamIsTakenWholeOrRefusedBeforeItIsParsed) {
  EXPECT_THAT(refusal([] { ByteReader("/dev/zero", 16 * gib); }), HasSubstr("limit of 16 MiB"));
  const auto output_of = [](const char* command, std::size_t limit_bytes) {
    // NOLINTNEXTLINE(bugprone-command-processor): the commands are the literals below.
    const std::unique_ptr<std::FILE, int (*)(std::FILE*)> pipe(popen(command, "r"), pclose);
    return read_bytes(fmt::format("/dev/fd/{}", fileno(pipe.get())), limit_bytes);
  };
  EXPECT_THAT(refusal([&] { output_of("yes 0,1", 16 * gib); }), HasSubstr("limit of 256 MiB"));
  EXPECT_EQ(output_of("printf 'a\\0b\\0'", 4), std::string("a\0b\0", 4));
  EXPECT_EQ(read_bytes("/dev/null", kib), "");
}

TEST(Names, AnyBytesBecomeHarmlessUtf8) {
  const std::string name = "\x1b[2Jcaf\xe9 \xc2\x9b\x9b\u00e9\U0001f600\xed\xa0\xa0";
  const std::string shown = " [2Jcaf\u00e9   \u00e9\U0001f600\u00ed\u00a0\u00a0";
  EXPECT_EQ(one_line(name), shown);
  EXPECT_EQ(csv_line({name}), shown + '\n');
  EXPECT_EQ(describe_failure(InputError("{}", name)), shown);
  EXPECT_EQ(excerpt(std::string(59, 'a') + "\u20ac"), std::string(59, 'a') + "...");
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
