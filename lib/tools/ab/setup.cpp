#include "tools/ab/ab.hpp"

#include <unistd.h>

#include <algorithm>
#include <cctype>

#include "base/error.hpp"
#include "base/strings.hpp"
#include "base/units.hpp"
#include "text/line_reader.hpp"
#include "tools/ab/protocol.hpp"

namespace moebench {
namespace {

void require_variable(const std::string& name, const std::string& option) {
  if (name == warm_variable)
    throw InputError("{}: ab sets {} itself; use --steady-ms", option, warm_variable);
  const auto is_odd = [](unsigned char c) { return std::isspace(c) != 0 || c == '='; };
  if (name.empty() || std::ranges::any_of(name, is_odd)) {
    throw InputError("{}: '{}' is not a variable's name; give one such as NCCL_ALGO", option,
                     excerpt(name));
  }
}

std::pair<std::string, std::string> split_setting(const std::string& text,
                                                  const std::string& option, const char* form) {
  const std::size_t equals = text.find('=');
  if (equals == std::string::npos || trim(text.substr(0, equals)).empty())
    throw InputError("{}: '{}' needs a name and '='; write {}", option, excerpt(text), form);
  return {std::string(trim(text.substr(0, equals))), text.substr(equals + 1)};
}

Process read_side(const Arguments& arguments, const std::string& option) {
  Process side{.words = split_words(arguments.text(option), option),
               .timeout_seconds = parse_seconds(arguments.text("--timeout"), "--timeout")};
  if (side.words.empty() || arguments.values(option).size() > 1) {
    throw InputError("{0} needs one command; give it in quotes, as {0} 'moebench kernel'", option);
  }
  const std::string env_option = option + "-env";
  for (const std::string& setting : arguments.values(env_option)) {
    const auto [name, value] = split_setting(setting, env_option, "NAME=VALUE");
    require_variable(name, env_option);
    side.environment[name] = value;
  }
  side.environment[warm_variable] = std::nullopt;
  const std::optional<std::string> program = find_program(side);
  std::error_code unknown;
  if (!program || access(program->c_str(), X_OK) != 0 ||
      std::filesystem::is_directory(*program, unknown)) {
    const std::string& first = side.words[0];
    throw InputError("{}: '{}' is {}; {}", option, one_line(first),
                     program ? "not an executable file" : "not found",
                     first.find('=') != std::string::npos ? "set variables with " + env_option
                     : first.find_first_of("~$*") != std::string::npos
                         ? "no shell reads the command, so write the path out"
                         : "check the path and its permissions");
  }
  return side;
}

CaptureRule read_capture(const std::string& text) {
  const auto [name, pattern] = split_setting(text, "--capture", "NAME=REGEX");
  if (pattern.empty()) throw InputError("--capture {}: the expression is empty; give one", name);
  try {
    return {name, std::regex(pattern)};
  } catch (const std::regex_error& error) {
    throw InputError("--capture {}: '{}' is not a regular expression ({}); write one such as {}",
                     name, excerpt(pattern), error.what(), "'took ([0-9.]+) ms'");
  }
}

int read_nice(const std::string& text) {
  constexpr int most = 39;
  const std::int64_t nice = to_integer(trim(text)).value_or(most + 1);
  if (nice < -most || nice > most) {
    throw InputError("--nice: '{}' is not a step of niceness; give one such as 10 or -5",
                     excerpt(text));
  }
  return static_cast<int>(nice);
}

}  // namespace

std::string CaptureRule::find_in(std::string_view text) const {
  // The matcher recurses for each character, so a long line goes in overlapping pieces.
  constexpr std::size_t piece = 2048;
  for (const std::string& whole : split(without_colour(text), '\n')) {
    const std::string_view line(whole.data(), whole.size() - (whole.ends_with('\r') ? 1 : 0));
    for (std::size_t at = 0; at < line.size(); at += piece / 2) {
      const std::string_view part = line.substr(at, piece);
      const bool last = at + piece >= line.size();
      auto flags = std::regex_constants::match_default;
      if (at > 0) flags |= std::regex_constants::match_prev_avail;
      std::cmatch match;
      // Near the cut a match may be only the start of the true one.
      if (std::regex_search(part.data(), part.data() + part.size(), match, pattern, flags) &&
          (last || std::cmp_greater(match.suffix().length(), piece / 8))) {
        return std::string(trim(match.str(match.size() > 1 ? 1 : 0)));
      }
      if (last) break;
    }
  }
  return {};
}

std::vector<Option> ab_options() {
  return {{"KERNEL", "[NAME]", "The kernels to compare [all that the base names with --list]"},
          {"--base", "CMD", "The program to compare against; no shell reads it"},
          {"--candidate", "CMD", "The program under test"},
          {"--rounds", "N", "Fresh processes for each kernel and side; the best counts", "2"},
          {"--steady-ms", "N", "The warm-up of the steady runs; 0 leaves them out", "2000"},
          {"--timeout", "SECONDS", "The limit for one process", "300"},
          {"--nice", "N", "Run the programs this much nicer", "0"},
          {"--base-env", "NAME=VALUE", "A variable for the base; may be repeated"},
          {"--candidate-env", "NAME=VALUE", "A variable for the candidate; may be repeated"},
          {"--capture", "NAME=REGEX", "A column for each side from its stderr; may be repeated"},
          {"--profile-dir", "DIR", "Where the candidate keeps a profile for each kernel"},
          {"--profile-env", "VAR", "The variable that tells the candidate its profile's path"},
          {"--out", "DIR", "Also write ab.csv and ab.md there"}};
}

AbSetup read_ab_setup(const Arguments& arguments) {
  AbSetup setup{.sides = {read_side(arguments, "--base"), read_side(arguments, "--candidate")},
                .rounds = arguments.count("--rounds", 1, 10'000),
                .steady_ms = arguments.count("--steady-ms", 0, 86'400'000),
                .nice = read_nice(arguments.text("--nice"))};
  for (const std::string& kernel : arguments.values("KERNEL")) {
    if (trim(kernel).empty()) throw InputError("a kernel's name is empty; give one, or none");
    if (std::ranges::find(setup.kernels, kernel) == setup.kernels.end())
      setup.kernels.push_back(kernel);
  }
  for (const std::string& text : arguments.values("--capture")) {
    CaptureRule rule = read_capture(text);
    const auto same = [&](const CaptureRule& other) { return other.name == rule.name; };
    if (rule.name == "ms" || std::ranges::any_of(setup.captures, same))
      throw InputError("--capture: there is a column '{}' already; choose another name", rule.name);
    setup.captures.push_back(std::move(rule));
  }
  if (arguments.given("--profile-dir") || arguments.given("--profile-env")) {
    if (arguments.text("--profile-dir").empty() || arguments.text("--profile-env").empty())
      throw InputError("--profile-dir and --profile-env go together; give both");
    setup.profile_folder = std::filesystem::absolute(arguments.text("--profile-dir"));
    setup.profile_variable = arguments.text("--profile-env");
    require_variable(setup.profile_variable, "--profile-env");
    setup.sides[1].environment[setup.profile_variable] = std::nullopt;
  }
  return setup;
}

std::vector<std::string> split_words(std::string_view text, std::string_view what) {
  const auto among = [](char c, std::string_view set) {
    return set.find(c) != std::string_view::npos;
  };
  std::vector<std::string> words;
  bool in_word = false;
  char quote = 0;
  for (std::size_t at = 0; at < text.size(); ++at) {
    const char c = text[at];
    const bool escape = c == '\\' && at + 1 < text.size() && quote != '\'' &&
                        (quote == 0 || among(text[at + 1], "\"\\$`\n"));
    if (escape && text[at + 1] == '\n') {
      ++at;
    } else if (quote == 0 && among(c, " \t\r\n")) {
      in_word = false;
    } else {
      if (!in_word) words.emplace_back();
      in_word = true;
      if (quote == 0 ? among(c, "'\"") : c == quote) {
        quote = quote == 0 ? c : '\0';
      } else {
        words.back() += escape ? text[++at] : c;
      }
    }
  }
  if (quote != 0) {
    throw InputError("{}: a {} quote is left open in: {}; close it, or put a backslash before it",
                     what, quote == '"' ? "double" : "single", excerpt(text));
  }
  return words;
}

}  // namespace moebench
