#include "base/strings.hpp"
#include "cli/command.hpp"
#include "support/fixtures.hpp"
#include "support/process.hpp"

namespace moebench::test {
namespace {

using testing::IsEmpty;
using testing::UnorderedElementsAre;

const Program& example() {
  static const Program program{
      "my-tool",
      "Tries things",
      {{"time",
        "Time it",
        {"my-tool --shape 2x3"},
        {{"--shape", "SxN", "Series and length", "4x4"},
         {"--split", "node|rail|N", ".hidden 'quoted' a\\b ^x ~y"},
         {"--out", "DIR", "The folder"},
         {"--quiet", "", "Say less"}}},
       {"eval",
        "Evaluate it",
        {"my-tool eval garch 'my prices.csv'"},
        {{"KERNEL", "NAME", "Which"}, {"FILE", "FILE", "A table"}, {"--match", "TEXT", "Rows"}}},
       {"list", "List them", {"my-tool list"}, {{"KERNEL", "[NAME]", "Only these"}}}},
      "time"};
  return program;
}

Request parse(const Words& words) { return parse_command_line(example(), words); }

TEST(CommandLine, TheDefaultCommandNeedsNoName) {
  EXPECT_EQ(parse({}).command->name, "time");
  EXPECT_EQ(parse({"--shape=2x3"}).arguments.text("--shape"), "2x3");
  EXPECT_THAT(parse({"--help"}).text, AllOf(HasSubstr("eval"), HasSubstr("--manual")));
  EXPECT_THAT(refusal([] { parse({"--shap", "2x3"}); }), HasSubstr("--shap"));
}

TEST(CommandLine, TheLastPositionalOptionTakesTheRest) {
  const Arguments arguments = parse({"eval", "garch", "a", "--match", "x", "list"}).arguments;
  EXPECT_THAT(arguments.values("KERNEL"), ElementsAre("garch"));
  EXPECT_THAT(arguments.values("FILE"), ElementsAre("a", "list"));
  EXPECT_THAT(refusal([] { parse({"eval", "garch"}); }), HasSubstr("FILE"));
  EXPECT_FALSE(parse({"list"}).arguments.given("KERNEL"));
  EXPECT_THAT(parse({"list", "a", "b"}).arguments.values("KERNEL"), ElementsAre("a", "b"));
}

TEST(CommandLine, ValuesArriveAsTyped) {
  for (const std::string value : {"[a,b]", "[]", "n=([0-9,]+)", "prog --flag 'x y'", "a,b"}) {
    const Arguments arguments = parse({"eval", "k", value, "--match", value}).arguments;
    EXPECT_THAT(arguments.values("FILE"), ElementsAre(value));
    EXPECT_EQ(arguments.text("--match"), value);
  }
}

TEST(Manual, PrintsTextAsItIs) {
  if (run_program({"sh", "-c", "command -v groff"}).status != 0) GTEST_SKIP() << "needs groff";
  const Scratch scratch;
  const Outcome page = run_program(
      {"groff", "-man", "-ww", "-Tutf8", "-P-cbou", scratch.write("1", parse({"--manual"}).text)});
  EXPECT_EQ(page.err, "");
  for (const char* text :
       {"my-tool - Tries things", "my-tool [time] [OPTIONS]", "eval [OPTIONS] KERNEL FILE",
        "list [OPTIONS] [KERNEL]", "--shape SxN", "Series and length [4x4]",
        ".hidden 'quoted' a\\b ^x ~y", "my-tool eval garch 'my prices.csv'", "bad usage or input"})
    EXPECT_THAT(page.out, HasSubstr(text));
}

/// What bash offers for the last of `words`, in a folder that has a file and a folder.
Words offered(const Words& words) {
  const Scratch scratch;
  scratch.write("my prices.csv", "");
  std::filesystem::create_directory(scratch.path("monday"));
  const std::string script = "cd \"$0\"\n" + parse({"--completion"}).text + R"(
    COMP_WORDS=(my-tool "$@") COMP_CWORD=$#
    _my_tool
    for match in "${COMPREPLY[@]}"; do echo "$match"; done)";
  const Outcome outcome = run_program(Words{"bash", "-c", script, scratch.path()} + words);
  EXPECT_EQ(outcome.err, "");
  Words lines = split(outcome.out, '\n');
  std::erase(lines, "");
  return lines;
}

TEST(Completion, OffersCommandsAndTheirOptions) {
  EXPECT_THAT(offered({""}), ElementsAre("time", "eval", "list"));
  EXPECT_THAT(offered({"e"}), ElementsAre("eval"));
  EXPECT_THAT(offered({"--v"}), ElementsAre("--version"));
  EXPECT_THAT(offered({"--s"}), ElementsAre("--shape", "--split"));
  EXPECT_THAT(offered({"--quiet", "--o"}), ElementsAre("--out"));
  EXPECT_THAT(offered({"eval", "-"}), ElementsAre("--help", "--match"));
  EXPECT_THAT(offered({"nonsense", ""}), IsEmpty());
}

TEST(Completion, OffersWhatAValueMayBe) {
  EXPECT_THAT(offered({"eval", "garch", "m"}), UnorderedElementsAre("monday", "my prices.csv"));
  EXPECT_THAT(offered({"eval", "garch", "my\\ p"}), ElementsAre("my prices.csv"));
  EXPECT_THAT(offered({"time", "--out", "m"}), ElementsAre("monday"));
  EXPECT_THAT(offered({"time", "--out", "="}), ElementsAre("monday"));
  EXPECT_THAT(offered({"--split", "=", "r"}), ElementsAre("rail"));
  EXPECT_THAT(offered({"time", "--split", ""}), ElementsAre("node", "rail"));
  EXPECT_THAT(offered({"time", "--shape", ""}), IsEmpty());
}

}  // namespace
}  // namespace moebench::test
