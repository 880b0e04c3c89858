#include "tools/ab/protocol.hpp"

#include <cstdlib>
#include <set>

#include "base/error.hpp"
#include "base/random.hpp"
#include "support/fixtures.hpp"
#include "tools/ab/ab.hpp"

namespace moebench::test {
namespace {

TEST(Protocol, CallsForTheChecksumThenKeepsTheBestOfFive) {
  std::string calls;
  const std::vector<double> times{9, 7, 0.25, 8, 6, 0.001};
  const ServedKernel kernel{[&] { return calls += 'c', UINT64_MAX; },
                            [&] { return calls += 't', times.at(calls.size() - 2); }};
  EXPECT_EQ(serve_kernel("k", kernel, 0), "| k 0.250000 18446744073709551615\n");
  EXPECT_EQ(calls, "cttttt");
}

TEST(Protocol, WarmsUpForAsLongAsAskedAndDoesNotCountThoseCalls) {
  double calls = 0;
  const ServedKernel kernel{[] { return 1; }, [&] { return ++calls; }};
  std::string line;
  EXPECT_GE(time_ms([&] { line = serve_kernel("k", kernel, 20); }), 20);
  EXPECT_EQ(parse_kernel_line(line).value_or(KernelLine()).best_ms, calls - 4);
}

TEST(Protocol, ReadsTheWarmUpFromTheEnvironment) {
  setenv(warm_variable, "250", 1);
  EXPECT_EQ(warm_ms_from_environment(), 250);
  setenv(warm_variable, "soon", 1);
  EXPECT_THAT(refusal(warm_ms_from_environment), HasSubstr("BENCH_WARM_MS: 'soon'"));
  unsetenv(warm_variable);
  EXPECT_EQ(warm_ms_from_environment(), 0);
}

TEST(Protocol, ReadsTheLineAsLaunchersAndTerminalsLeaveIt) {
  for (const char* text : {"| fft 1.5 007", "|fft\t1.5e0   007\r", "[1,0]<stdout>:| fft 1.50 007",
                           "0: \x1b[32m| fft 1.5 007\x1b[0m", "| fft 1.5 007 |"}) {
    const KernelLine line = parse_kernel_line(text).value_or(KernelLine());
    EXPECT_EQ(fmt::format("{},{},{}", line.name, line.best_ms, line.checksum), "fft,1.5,007")
        << text;
  }
  for (const char* text : {"", "|", "||", "fft 1.5 7", "| fft 1.5", "| fft 1.5 -7", "| fft 1.5 0x7",
                           "| fft nan 7", "| fft -1 7", "| fft inf 7", "| fft | 1.5 | 7 |"}) {
    EXPECT_FALSE(parse_kernel_line(text)) << text;
  }
}

TEST(Checksum, SeesEveryBitTheLengthAndTheOrder) {
  std::vector<std::byte> bytes(19);
  std::set sums{checksum_of(bytes), checksum_of(std::span(bytes).first(18)), checksum_of(bytes, 1)};
  for (std::size_t bit = 0; bit < 8 * bytes.size(); ++bit) {
    bytes[bit / 8] = std::byte{1} << (bit % 8);
    sums.insert(checksum_of(bytes));
    bytes[bit / 8] = {};
  }
  EXPECT_EQ(sums.size(), 3 + 8 * bytes.size());
}

TEST(Words, HonourQuotesAndExpandNothing) {
  EXPECT_THAT(split_words(R"( a  'b c'"d" e\ f "" "g\"\h" '\' $HOME;*|x )", "--base"),
              ElementsAre("a", "b cd", "e f", "", "g\"\\h", "\\", "$HOME;*|x"));
  EXPECT_THAT(split_words("a \\\n  b", "--base"), ElementsAre("a", "b"));
  EXPECT_THAT(refusal([] { split_words("it's", "--base"); }), HasSubstr("quote is left open"));
}

TEST(Words, AnyWordsSurviveQuoting) {
  constexpr std::string_view letters = "ab \t\n'\"\\$|";
  Random random(1);
  for (int round = 0; round < 2000; ++round) {
    std::vector<std::string> words(random.below(4));
    std::string text;
    for (std::string& word : words) {
      text += " '";
      for (std::size_t left = random.below(6); left > 0; --left) {
        word += letters[random.below(letters.size())];
        text += word.back() == '\'' ? std::string("'\\''") : std::string(1, word.back());
      }
      text += '\'';
    }
    ASSERT_EQ(split_words(text, "--base"), words) << text;
  }
}

TEST(Capture, TakesTheFirstGroupAlsoFromAVeryLongLine) {
  const CaptureRule rule{"compile", std::regex(R"(took (\d+\.\d+) ms$)")};
  EXPECT_EQ(rule.find_in("noise\r\ntook \x1b[1m1.25\x1b[0m ms\r\ntook 9.0 ms\n"), "1.25");
  EXPECT_EQ(rule.find_in("nothing"), "");
  const CaptureRule greedy{"count", std::regex(R"(.*n=(\d+))")};
  EXPECT_EQ(greedy.find_in(std::string(3068, 'x') + "n=123456"), "123456");
  EXPECT_EQ((CaptureRule{"any", std::regex("x+")}.find_in(std::string(1000000, 'x'))[0]), 'x');
}

}  // namespace
}  // namespace moebench::test
