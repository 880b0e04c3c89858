#include <cmath>
#include <map>
#include <sstream>

#include "base/strings.hpp"
#include "program.hpp"

namespace moebench::test {
namespace {

std::map<std::string, double> values_of(const Words& arguments) {
  const Outcome outcome = run_metal(Words{"eval"} + arguments);
  EXPECT_EQ(outcome.status, 0) << outcome.err;
  std::map<std::string, double> values;
  std::istringstream lines(outcome.out);
  for (std::string name; lines >> name;) lines >> values[name];
  return values;
}

auto near(double value, double relative) {
  return ::testing::DoubleNear(value, std::abs(value) * relative);
}

TEST(Eval, ReproducesADayOfRealizedMeasures) {
  SKIP_WITHOUT_DATA();
  auto values = values_of({"realized_fused", data_path("econ/sampleOneMinuteData.csv"), "--column",
                           "STOCK", "--rows", "1:391", "--log-returns"});
  EXPECT_EQ(values["n"], 390);
  EXPECT_THAT(values["RV"], near(2.782798429e-4, 1e-6));
  EXPECT_THAT(values["BV"], near(2.805937664e-4, 1e-6));
  EXPECT_THAT(values["RQ"], near(1.233722994e-7, 1e-6));
  EXPECT_THAT(values["RS_down"], near(1.048526867e-4, 1e-6));
  EXPECT_THAT(values["RS_up"], near(1.734271563e-4, 1e-6));
}

TEST(Eval, ReproducesTheGarchBenchmark) {
  SKIP_WITHOUT_DATA();
  EXPECT_THAT(values_of({"garch_nll_P64", data_path("econ/dem2gbp.csv"), "--params",
                         "-0.00619041,0.0107613,0.153134,0.805974"})["nll"],
              near(1106.60788, 1e-6));
}

TEST(Eval, ReproducesNorris) {
  SKIP_WITHOUT_DATA();
  auto values =
      values_of({"regression_stats", data_path("econ/Norris.dat"), "--x", "x", "--y", "y"});
  EXPECT_EQ(values["n"], 36);
  EXPECT_THAT(values["intercept"], near(-0.262323073774, 1e-4));
  EXPECT_THAT(values["slope"], near(1.00211681802, 1e-6));
  EXPECT_THAT(values["residual_sum"], near(26.6173985294, 1e-4));
}

TEST(Eval, ReadsColumnsBelowAPreambleAndALabel) {
  const Scratch scratch;
  const std::string file = scratch.write(
      "fit.dat",
      "Data:  1 Response (y)\n  3 Observations\n\nData:  y   x\n 2  1\n 4  2\n 9  3\n \n");
  auto values = values_of({"regression_stats", file});
  EXPECT_EQ(values["slope"], 3.5);
  EXPECT_EQ(values["intercept"], -2);
  EXPECT_EQ(values["residual_sum"], 1.5);
}

TEST(Eval, ReadsWhatSpreadsheetsSave) {
  const Scratch scratch;
  for (const std::string& content : std::vector<std::string>{
           "r\n1.5\n-2\n0.5\n", "r,\n1.5,\n-2,\n0.5,\n", "```csv\nr\n1.5\n-2\n0.5\n```\n",
           "\ufeffr\r\n1,5\r\n-2\r\n0,5\r\n\r\n", as_utf16("r\n1.5\n-2\n.5\n"),
           "Returns, 1984\n\nr\n\"1.5\"\n\"-2\"\n\"0.5\"\n", "# r\n1.5e0\n-2e0\n5e-1\n",
           "sep=;\nMy returns;\nday;R\nMon;1,5\nTue;-2\n;\nWed;0,5\nTotal;0\n",
           ",day,r\n0,Mon,1.5\n1,Tue,\u22122\n2,Wed,0.5\n",
           "day r\n2001-08-04 1.5\n2001-08-05 -2\n2001-08-06 0.5\n"}) {
    const std::string file = scratch.write("r.csv", content);
    EXPECT_EQ(values_of({"realized_fused", file})["RV"], 6.5) << content;
    EXPECT_EQ(values_of({"realized_fused", file, "--column", "r"})["RV"], 6.5) << content;
  }
}

TEST(Eval, WarnsOfDatesThatDescend) {
  const Scratch scratch;
  const auto messages = [&](const Words& dates) {
    const std::string file = scratch.write("p.csv", "Date;p\n" + join(dates, ";1.5\n") + ";2.5\n");
    const Outcome outcome =
        run_metal({"eval", "realized_fused", file, "--column", "p", "--log-returns"});
    EXPECT_EQ(outcome.status, 0) << outcome.err;
    return outcome.err;
  };
  for (const char* rising :
       {"2023-12-29|2024-01-02|2024-01-03", "29.12.2023|02.01.2024|03.01.2024",
        "12/29/2023|1/2/2024|1/3/2024", "11/01/24|12/01/24|01/02/24", "20231229|20240102|20240103",
        "29-Dec-23|2-Jan-24|3-Jan-24", "Dec 29, 2023|Jan 2, 2024|Feb 1, 2024",
        "Fri, 29 December 2023|Tue, 2 January 2024|Wed, 3 January 2024", "2023-12|2024-01|2024-02",
        "Dec 2023|Jan 2024|Feb 2024", "2023Q4|2024Q1|2024Q2", "9:59:59|10:00:00|10:00:01",
        "2024-01-02T09:30:00-05:00|2024-01-02T09:31:00-05:00|2024-01-02T10:00:00-05:00",
        "1/2/2024 11:59 AM|1/2/2024 12:00 PM|1/2/2024 1:00 PM",
        "1704153600|1704240000|1704326400"}) {
    const Words dates = split(rising, '|');
    EXPECT_THAT(messages(dates), Not(HasSubstr("warning"))) << rising;
    EXPECT_THAT(messages({dates.rbegin(), dates.rend()}),
                HasSubstr("line 2: the dates in column Date descend"))
        << rising;
  }
  EXPECT_THAT(messages({"9", "7", "8", "2"}), Not(HasSubstr("warning")));
}

TEST(Eval, RowsCountFromOneAndIncludeBothEnds) {
  const Scratch scratch;
  const Words squares{"eval",
                      "rolling_sumsq",
                      scratch.write("r.csv", "Title\n\nr\n1\n2\n\n3\n4\nNaN\n"),
                      "--window",
                      "1",
                      "--rows"};
  EXPECT_EQ(run_metal(squares + Words{"2:3"}).out, "4\n9\n");
  EXPECT_THAT(run_metal(squares + Words{"2:3"}).err, HasSubstr("line 6: has no value"));
  EXPECT_EQ(run_metal(squares + Words{":2"}).out, "1\n4\n");
  EXPECT_THAT(metal_refusal(squares + Words{"4:"}), HasSubstr("line 9: 'NaN'"));
  EXPECT_THAT(metal_refusal(squares + Words{"7:9"}), HasSubstr("has 5 rows"));
  for (const char* range : {"0:3", "3:2", "3", "a:b", "1:2:3"})
    EXPECT_THAT(metal_refusal(squares + Words{range}), HasSubstr("count from 1"));
}

TEST(Eval, RollingSumsHaveNoLimitOfRange) {
  const Scratch scratch;
  const std::string file =
      scratch.write("r.csv", "r\n1267650600228229401496703205376\n3\n4\n0\n0\n");
  EXPECT_EQ(run_metal({"eval", "rolling_sumsq", file, "--window", "2"}).out,
            "1.606938e+60\n25\n16\n0\n");
}

TEST(Eval, RefusalsGiveThePlace) {
  const Scratch scratch;
  const auto refused = [&](const std::string& content, const Words& arguments) {
    return metal_refusal(Words{"eval", arguments[0], scratch.write("t.csv", content)} +
                         Words(arguments.begin() + 1, arguments.end()));
  };
  for (const std::string cell : {"NaN", "inf", "#N/A", "#DIV/0!", "soon", "1e39"}) {
    EXPECT_THAT(refused("r\n1\n" + cell + "\n2\n", {"realized_fused"}), HasSubstr("t.csv, line 3"));
    EXPECT_THAT(refused("r\n" + cell + "\n1\n2\n", {"realized_fused"}), HasSubstr("t.csv, line 2"));
  }
  EXPECT_THAT(refused("d,r\na,soon\nb,1\nc,3\n", {"realized_fused"}), HasSubstr("line 2"));
  EXPECT_THAT(refused("r\none\ntwo\n", {"realized_fused"}), HasSubstr("line 2: 'one'"));
  EXPECT_THAT(refused("x,y\n1,2\n3,\n4,5\n", {"regression_stats"}), HasSubstr("line 3"));
  EXPECT_THAT(refused("r\n1\n", {"realized_fused"}),
              HasSubstr("line 2: the series in column r is too"));
  EXPECT_THAT(refused("r\n1\n", {"realized_fused", "--log-returns"}), HasSubstr("too short"));
  EXPECT_THAT(refused("r\n1\n2\n", {"rolling_sumsq"}), HasSubstr("needs 30"));
  EXPECT_THAT(refused("r\n", {"realized_fused"}), HasSubstr("no rows"));
  EXPECT_THAT(refused("1\n2\n3\n", {"realized_fused"}), HasSubstr("no header"));
  EXPECT_THAT(refused("p\n1\n0\n2\n", {"realized_fused", "--log-returns"}),
              HasSubstr("line 3: 0 in column p is no price"));
  EXPECT_THAT(refused("a,b\n1,2\n3,4\n", {"realized_fused"}), HasSubstr("a, b with --column"));
  EXPECT_THAT(refused("a,b\n1,2\n3,4\n", {"realized_fused", "--column", "c"}),
              HasSubstr("no column 'c'; choose from a, b"));
  EXPECT_THAT(refused("r\n1\n2\n", {"realized_fused", "--window", "2"}), HasSubstr("not apply"));
  EXPECT_THAT(refused("r\n1\n2\n", {"garch_nll"}), HasSubstr("give --params"));
  EXPECT_THAT(refused("r\n1\n2\n", {"garch_nll", "--params", "0,1,nan,0"}),
              HasSubstr("four numbers"));
  EXPECT_THAT(refused("r\n1\n2\n", {"garch_nll", "--params", "0,0,0,0"}),
              HasSubstr("line 2: --params make the variance 0 at value 1"));
  EXPECT_THAT(refused("r\n0\n0\n3\n0\n", {"garch_nll", "--params", "0,1,-0.25,0"}),
              HasSubstr("line 5: --params make the variance -1.25 at value 4"));
}

}  // namespace
}  // namespace moebench::test
