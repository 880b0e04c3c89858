#include <cstdio>

#include "base/units.hpp"
#include "commands.hpp"
#include "series/primitives/evaluate.hpp"

namespace moebench {
namespace {

void require_relevant(const Arguments& arguments, Primitive primitive) {
  const bool pairs = primitive == Primitive::regression_stats;
  for (const auto& [option, relevant] : {std::pair{"--column", !pairs},
                                         {"--x", pairs},
                                         {"--y", pairs},
                                         {"--params", primitive == Primitive::garch_nll},
                                         {"--window", primitive == Primitive::rolling_sumsq}}) {
    if (relevant || !arguments.given(option)) continue;
    throw InputError("{} does not apply to {}, whose {}; leave it out", option,
                     name_in(primitive_names, primitive),
                     pairs ? "columns are --x and --y" : "column is --column");
  }
}

SeriesProblem choose_problem(const Arguments& arguments) {
  SeriesProblem problem{parse_name(primitive_names, arguments.text("KERNEL"), "KERNEL")};
  require_relevant(arguments, problem.primitive);
  problem.window = arguments.count("--window", 1, 4 * gib);
  if (problem.primitive != Primitive::garch_nll) return problem;
  if (!arguments.given("--params"))
    throw InputError("garch_nll_P64 needs its parameters; give --params mu,omega,alpha,beta");
  problem.parameters = {parse_garch_parameters(arguments.text("--params"))};
  return problem;
}

ExitStatus eval_main(const Arguments& arguments, const std::string& /*command_line*/) {
  const SeriesProblem problem = choose_problem(arguments);
  if (arguments.values("FILE").size() != 1) throw InputError("eval reads one FILE; name only one");
  std::vector<std::string> names;
  if (problem.primitive == Primitive::regression_stats)
    names = {arguments.text("--x"), arguments.text("--y")};
  if (arguments.given("--column")) names = {arguments.text("--column")};
  UserColumns columns =
      read_columns(arguments.text("FILE"), names,
                   arguments.given("--rows") ? parse_rows(arguments.text("--rows")) : RowRange{});
  const std::string source =
      fmt::format("{} of {} on lines {} to {}", counted(columns.lines.size(), "row"),
                  join(columns.names, " and "), columns.lines.front(), columns.lines.back());
  const bool ordered =
      problem.primitive != Primitive::regression_stats || arguments.given("--log-returns");
  if (columns.descending && ordered) {
    columns.notes.push_back(
        fmt::format("moebench: warning: {}: the dates {} descend, so the series is read backwards "
                    "in time; sort the rows oldest first",
                    columns.place(0),
                    columns.descending->empty() ? "in the unnamed column"
                                                : "in column " + excerpt(*columns.descending)));
  }
  if (arguments.given("--log-returns")) take_log_returns(columns);
  const Evaluation evaluation = evaluate(problem, columns);
  for (const auto& notes : {{source}, columns.notes, evaluation.notes}) {
    for (const std::string& note : notes) fmt::print(stderr, "{}\n", one_line(note));
  }
  std::fputs(evaluation.text.c_str(), stdout);
  return ExitStatus::success;
}

}  // namespace

Command eval_command() {
  return {
      .name = "eval",
      .summary = "Print a primitive's values for a column of your own table",
      .examples = {"moebench-metal eval realized_fused prices.csv --column STOCK --rows 1:391 "
                   "--log-returns",
                   "moebench-metal eval regression_stats pairs.csv --x dose --y response",
                   "moebench-metal eval garch_nll_P64 returns.csv --params 0,0.01,0.15,0.8"},
      .options = {{"KERNEL", "NAME",
                   "realized_fused, regression_stats, garch_nll_P64 or rolling_sumsq"},
                  {"FILE", "FILE", "A table with a header, as a spreadsheet or a script saves it"},
                  {"--column", "NAME", "The series [the only column of numbers]"},
                  {"--x", "NAME", "The predictor of regression_stats", "x"},
                  {"--y", "NAME", "The response of regression_stats", "y"},
                  {"--rows", "A:B",
                   "Rows A to B, both included, counted from 1 below the header [all]"},
                  {"--log-returns", "", "The rows are n prices; use their n - 1 log returns"},
                  {"--params", "mu,omega,alpha,beta", "The parameters of garch_nll_P64"},
                  {"--window", "N", "The window of rolling_sumsq", std::to_string(usual_window)}},
      .run = eval_main};
}

}  // namespace moebench
