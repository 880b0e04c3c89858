#include <algorithm>
#include <cstdio>

#include "base/files.hpp"
#include "base/units.hpp"
#include "commands.hpp"
#include "tools/compare/report.hpp"

namespace moebench {
namespace {

namespace fs = std::filesystem;

double read_tolerance(const std::string& text) {
  std::string_view digits = trim(text);
  if (digits.ends_with('%')) digits.remove_suffix(1);
  const double percent = to_finite(trim(digits)).value_or(-1);
  if (percent < 0) {
    throw InputError("--tolerance: '{}' is not a percentage of 0 or more, such as 5 or 2.5",
                     excerpt(text));
  }
  return percent;
}

std::vector<Run> load_side(const Arguments& arguments, const char* name) {
  const std::string& text = arguments.text(name);
  std::error_code unknown;
  std::vector<Run> runs;
  // A folder's own name may have a comma.
  for (const std::string& item :
       fs::is_directory(text, unknown) ? std::vector{text} : split(text, ',')) {
    const fs::path path = fs::is_directory(item, unknown) ? item : std::string(trim(item));
    if (path.empty())
      throw InputError("{}: '{}' has an empty item; put one run between commas", name, text);
    if (std::any_of(runs.begin(), runs.end(),
                    [&](const Run& run) { return fs::equivalent(run.path, path, unknown); })) {
      throw InputError("{} names {} twice, which would hide the spread between runs; name it once",
                       name, path.string());
    }
    runs.push_back(load_run(path));
  }
  return runs;
}

ExitStatus compare_main(const Arguments& arguments, const std::string& /*command_line*/) {
  const double tolerance = read_tolerance(arguments.text("--tolerance"));
  if (arguments.values("NEW").size() > 1) {
    throw InputError("compare takes two sides; join a side's runs with commas, as a1,a2 b1,b2");
  }
  const RunSides sides{load_side(arguments, "BASE"), load_side(arguments, "NEW")};
  const Comparison comparison = compare_runs(sides, tolerance);
  const fs::path out = arguments.text("--out");
  if (arguments.given("--out")) require_writable_folder(out, "--out");

  const Document document = describe_comparison(sides, comparison);
  // First, since a pager that quits ends this process.
  if (!out.empty()) {
    replace_file(out / "compare.csv", comparison_csv(comparison));
    replace_file(out / "compare.md", document.markdown());
  }
  std::fputs(document.text().c_str(), stdout);
  constexpr std::size_t screenful = 20;
  if (comparison.cases.size() > screenful)
    std::printf("\n%s\n", comparison_verdict(comparison).c_str());
  std::fflush(stdout);
  if (comparison.status() == ExitStatus::bad_input)
    throw InputError("{}", why_incomparable(comparison));
  return comparison.status();
}

}  // namespace

Command compare_command() {
  return {.name = "compare",
          .summary = "Say, case by case, whether one run is slower than another",
          .examples = {"moebench compare before after",
                       "moebench compare a1,a2,a3 b1,b2,b3 --tolerance 3 --out changes"},
          .options = {{"BASE", "RUN", "A run, or repeated runs joined by commas"},
                      {"NEW", "RUN", "The same for the side under test"},
                      {"--tolerance", "PERCENT", "The change that does not matter", "5"},
                      {"--out", "DIR", "Also write compare.csv and compare.md there"}},
          .run = compare_main};
}

}  // namespace moebench
