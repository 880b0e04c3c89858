#include "series/metal/startup.hpp"

#include <cstdio>
#include <random>

#include "base/clock.hpp"
#include "base/process.hpp"
#include "base/units.hpp"
#include "kernels/series/inputs.hpp"
#include "kernels/series/reference.hpp"
#include "series/metal/shaders.hpp"

namespace moebench::metal {
namespace {

/// Starts the line of times, since Metal's debugging layers may print too.
constexpr std::string_view times_word = "startup_seconds";

struct Times {
  double library = 0;
  double pipelines = 0;
  double first_call = 0;
};

std::optional<Times> times_in(const std::string& output) {
  for (const std::string& line : split(output, '\n')) {
    const std::vector<std::string> words = split(line, ' ');
    if (words.size() != 4 || words[0] != times_word) continue;
    const auto library = to_finite(words[1]);
    const auto pipelines = to_finite(words[2]);
    const auto first_call = to_finite(words[3]);
    if (library && pipelines && first_call) return Times{*library, *pipelines, *first_call};
  }
  return std::nullopt;
}

Times probe(std::vector<std::string> words, std::uint32_t nonce, std::string_view kind) {
  words.emplace_back(probe_word);
  words.push_back(std::to_string(nonce));
  const ProcessResult result = run_process({.words = words, .timeout_seconds = 120});
  const std::optional<Times> times = times_in(result.out);
  if (result.succeeded() && times) return *times;
  throw RunError("{} could not time the {} compile of the shaders ({}){}{}", words.front(), kind,
                 result.succeeded() ? "it printed no times" : result.describe(),
                 trim(result.err).empty() ? "" : ": ", one_line(trim(result.err)));
}

}  // namespace

Startup measure_startup(const std::vector<std::string>& program) {
  // The shader cache outlives a reboot, so a seed or a process id would come back.
  const std::uint32_t nonce = std::random_device()() | 1U;
  const Times cold = probe(program, nonce, "cold");
  const Times warm = probe(program, nonce, "warm");
  return {.library = name_in(loading_names, Loading::runtime_msl),
          .cold_compile_s = cold.library + cold.pipelines,
          .cold_pipelines_s = cold.pipelines,
          .cold_first_call_s = cold.first_call,
          .warm_compile_s = warm.library + warm.pipelines,
          .warm_pipelines_s = warm.pipelines,
          .warm_first_call_s = warm.first_call};
}

ExitStatus run_probe(std::span<const std::string> words) {
  if (words.size() != 3) throw InputError("{} takes one number, the nonce", probe_word);
  const auto nonce = static_cast<std::uint32_t>(parse_count(words[2], probe_word, 1, UINT32_MAX));
  const Found found = find_device();
  if (!found.device) throw InputError("metal cannot run: {}", found.reason);
  Shaders shaders(*found.device, Loading::runtime_msl, nonce);

  const SeriesProblem problem{Primitive::realized_fused, {8, 390}};
  const std::unique_ptr<SeriesRunner> runner = shaders.prepare(problem);
  fill_input(problem, Terrain::returns, nonce, runner->input());
  const std::vector<double> expected = reference_values(problem, runner->input());
  const double first_call = seconds_for([&] { runner->run(); });
  if (const auto fault = first_disagreement(problem, expected, runner->output()))
    throw Error(ExitStatus::verdict_failed, "the first call was wrong: " + *fault);
  fmt::print("{} {} {} {}\n", times_word, shaders.library_seconds(), shaders.pipeline_seconds(),
             first_call);
  return ExitStatus::success;
}

}  // namespace moebench::metal
