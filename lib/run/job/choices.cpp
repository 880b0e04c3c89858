#include "run/job/choices.hpp"

#include <algorithm>

#include "base/error.hpp"
#include "base/strings.hpp"
#include "record/keys.hpp"
#include "record/run.hpp"
#include "run/job/backends.hpp"
#include "run/launch/mpi_session.hpp"
#include "run/launch/variants.hpp"

namespace moebench {
namespace {

/// A line BACKEND.NAME=VALUE for each choice of the run that a route on the host made.
std::string choices_in(const std::string& run, std::span<const RouteInfo* const> routes) {
  std::string lines;
  for (const auto& [key, value] : load_run(run).environment) {
    for (const RouteInfo* route : routes) {
      if (key.starts_with(keys::choice + route->name + ".") && key.find(".fallback.") == key.npos)
        lines += key.substr(std::string_view(keys::choice).size()) + "=" + value + "\n";
    }
  }
  if (lines.empty()) {
    throw InputError("--choices: {} holds no choices of this run's back ends; name a run of shm",
                     run);
  }
  return lines;
}

}  // namespace

Option choices_option() {
  return {"--choices", "RUN|LIST",
          "Take shm's variants from a run, or as shm.allreduce=push, instead of measuring them"};
}

std::map<std::string, std::map<std::string, std::string>> fixed_choices(const Arguments& arguments,
                                                                        MpiRanks& world) {
  std::map<std::string, std::map<std::string, std::string>> choices;
  if (!arguments.given("--choices")) return choices;
  std::vector<const RouteInfo*> routes = wanted_routes(arguments);
  std::erase_if(routes, [](const RouteInfo* route) { return route->on_gpu || route->baseline; });
  std::string lines;
  agree_on_input(world, [&] {
    for (const std::string& item : arguments.list("--choices")) {
      if (world.rank() != 0) continue;
      const bool stated = item.find('=') != item.npos && !std::filesystem::exists(item);
      lines += stated ? one_line(item) + "\n" : choices_in(item, routes);
    }
  });
  for (const std::string& line : split(world.broadcast(lines, 0), '\n')) {
    if (line.empty()) continue;
    const std::size_t equals = line.find('=');
    const std::size_t dot = line.find('.');
    const std::string route(trim(line.substr(0, dot)));
    if (dot > equals || std::ranges::count(routes, route, &RouteInfo::name) == 0) {
      throw InputError(
          "--choices: '{}' is for no back end of this run that takes choices; write "
          "it as shm.allreduce=push, with shm in --backend",
          excerpt(line));
    }
    choices[route][std::string(trim(line.substr(dot + 1, equals - dot - 1)))] =
        line.substr(equals + 1);
  }
  return choices;
}

Texts choices_of(const Backends& backends, const MpiRanks& world) {
  Texts choices;
  for (const Backend& backend : backends.present) {
    for (const auto& [name, value] : backend.comm.choices())
      choices.emplace(fmt::format("{}{}.{}", keys::choice, backend.name(), name), value);
  }
  for (const Variant& variant : gather_variants(world.handle(), choices))
    choices.insert(variant.settings.begin(), variant.settings.end());
  return choices;
}

}  // namespace moebench
