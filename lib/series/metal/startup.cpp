#include <random>

#include "base/clock.hpp"
#include "base/process.hpp"
#include "base/units.hpp"
#include "kernels/series/inputs.hpp"
#include "kernels/series/reference.hpp"
#include "record/keys.hpp"
#include "series/metal/self_test.hpp"

namespace moebench::metal {
namespace {

/// Starts the line of times, since Metal's debugging layers may print too.
constexpr std::string_view times_word = "startup_seconds";

void probe(const std::vector<std::string>& words, const std::string& prefix, Texts& environment) {
  const ProcessResult result = run_process({.words = words, .timeout_seconds = 120});
  for (const std::string& line : split(result.succeeded() ? result.out : "", '\n')) {
    const std::vector<std::string> times = split(line, ' ');
    if (times.size() != 4 || times[0] != times_word) continue;
    environment.insert({{prefix + "compile_s", times[1]},
                        {prefix + "pipelines_s", times[2]},
                        {prefix + "first_call_s", times[3]}});
    return;
  }
  throw RunError("{} could not time the {} compile of the shaders ({}){}{}", words.front(),
                 prefix == keys::cold ? "cold" : "warm",
                 result.succeeded() ? "it printed no times" : result.describe(),
                 trim(result.err).empty() ? "" : ": ", one_line(trim(result.err)));
}

}  // namespace

Texts measure_startup(std::vector<std::string> program) {
  // Metal's shader cache cannot be switched off, so the cold compile gives the kernels new names.
  // The cache outlives a reboot, so a seed or a process id would come back.
  const std::uint32_t nonce = std::random_device()() | 1U;
  program.insert(program.end(), {std::string(probe_word), std::to_string(nonce)});
  Texts environment{{keys::library, name_in(loading_names, Loading::runtime_msl)}};
  for (const char* prefix : {keys::cold, keys::warm}) probe(program, prefix, environment);
  return environment;
}

ExitStatus run_probe(std::span<const std::string> words) {
  if (words.size() != 3) throw InputError("{} takes one number, the nonce", probe_word);
  const auto nonce = static_cast<std::uint32_t>(parse_count(words[2], probe_word, 1, UINT32_MAX));
  const Found found = find_device();
  if (!found.device) throw InputError("metal cannot run: {}", found.reason);
  Shaders shaders(*found.device, Loading::runtime_msl, nonce);

  const SeriesProblem problem{Primitive::realized_fused, {8, 390}};
  const std::unique_ptr<SeriesRunner> runner = shaders.prepare(problem);
  fill_input(problem, InputKind::returns, nonce, runner->input());
  const std::vector<double> expected = reference_values(problem, runner->input());
  const double first_call = seconds_for([&] { runner->run(); });
  if (const auto fault = first_disagreement(problem, expected, runner->output()))
    throw Error(ExitStatus::verdict_failed, "the first call was wrong: " + *fault);
  fmt::print("{} {} {} {}\n", times_word, shaders.compile_seconds(), shaders.pipeline_seconds(),
             first_call);
  return ExitStatus::success;
}

}  // namespace moebench::metal
