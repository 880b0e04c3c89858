#include <algorithm>
#include <cstdio>

#include "base/files.hpp"
#include "base/units.hpp"
#include "commands.hpp"
#include "record/claim.hpp"
#include "record/run_directory.hpp"
#include "tools/compare/report.hpp"
#include "tools/compare/unmatched.hpp"
#include "tools/import/import.hpp"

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

/// Loads runs, and reads whatever else it is given as `import` would.
class SideLoader {
 public:
  explicit SideLoader(const Arguments& arguments)
      : arguments_(arguments), hints_(read_log_hints(arguments)) {}

  std::vector<Run> load(const char* name) {
    const std::string& text = arguments_.text(name);
    std::error_code unknown;
    std::vector<Run> runs;
    // A name may have a comma of its own.
    for (const std::string& item :
         fs::exists(text, unknown) ? std::vector{text} : split(text, ',')) {
      const fs::path path = fs::exists(item, unknown) ? item : std::string(trim(item));
      if (path.empty())
        throw InputError("{}: '{}' has an empty item; put one run between commas", name, text);
      if (std::any_of(runs.begin(), runs.end(),
                      [&](const Run& run) { return fs::equivalent(run.path, path, unknown); })) {
        throw InputError(
            "{} names {} twice, which would hide the spread between runs; name it once", name,
            path.string());
      }
      runs.push_back(is_run(path) ? load_run(path) : read_logs(path));
    }
    return runs;
  }

  void require_hints_needed() const {
    for (const Option& option : log_hint_options()) {
      if (!arguments_.given(option.name) || hints_needed_.contains(option.name)) continue;
      throw InputError(
          "{} has no effect, since it is only for logs that do not tell it; leave it out",
          option.name);
    }
  }

 private:
  Run read_logs(const fs::path& path) {
    Imported imported;
    try {
      imported = read_inputs(std::array{path}, hints_);
    } catch (const InputError& error) {
      std::error_code unknown;
      for (const fs::path& inner : fs::directory_iterator(path, unknown)) {
        if (!is_run(inner)) continue;
        throw InputError("{} is not a run, but holds one; name {}, or join several with commas",
                         path.string(), inner.string());
      }
      throw InputError("{} is not a run or a log: {}", path.string(), error.what());
    }
    for (const std::string& warning : imported.warnings)
      fmt::print(stderr, "moebench: warning: {}\n", warning);
    hints_needed_.merge(imported.hints_needed);
    Run run = run_of_import(std::move(imported));
    run.path = path;
    return run;
  }

  const Arguments& arguments_;
  LogHints hints_;
  std::set<std::string> hints_needed_;
};

ExitStatus compare_main(const Arguments& arguments, const std::string& /*command_line*/) {
  const double tolerance = read_tolerance(arguments.text("--tolerance"));
  if (arguments.values("NEW").size() > 1) {
    throw InputError("compare takes two sides; join a side's runs with commas, as a1,a2 b1,b2");
  }
  const std::vector<std::string> ignored = arguments.list("--ignore");
  const fs::path out = arguments.text("--out");
  std::optional<OutputLock> lock;
  if (arguments.given("--out")) lock.emplace(out, "compare");
  SideLoader loader(arguments);
  const RunSides sides{loader.load("BASE"), loader.load("NEW")};
  loader.require_hints_needed();
  const Comparison comparison = compare_runs(sides, tolerance, ignored);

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
  std::vector<Option> options{
      {"BASE", "PATH", "A run, a log or a folder of logs; or repeats joined by commas"},
      {"NEW", "PATH", "The same for the side under test"},
      {"--tolerance", "PERCENT", "The change that does not matter", "5"},
      {"--ignore", "AXIS", "Let cases meet that differ in these, such as backend,dtype"},
      {"--out", "DIR", "Also write compare.csv and compare.md there"}};
  std::ranges::copy(log_hint_options(), std::back_inserter(options));
  return {.name = "compare",
          .summary = "Say, case by case, whether one run is slower than another",
          .examples = {"moebench compare before after",
                       "moebench compare a1,a2,a3 b1,b2,b3 --tolerance 3 --out changes",
                       "moebench compare osu_host.txt osu_cuda.txt --ignore backend"},
          .options = std::move(options),
          .run = compare_main};
}

}  // namespace moebench
