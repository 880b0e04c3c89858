#include "predict/system.hpp"

#include <algorithm>
#include <cmath>
#include <filesystem>

#include "base/error.hpp"
#include "base/strings.hpp"
#include "base/units.hpp"
#include "text/json.hpp"
#include "text/text_file.hpp"

namespace moebench {
namespace {

const std::vector<System>& built_in_systems() {
  const auto system = [](const char* name, const char* relative, const Hardware& hardware) {
    return System{hardware, name, name, relative};
  };
  constexpr double none = no_value;
  constexpr double gibi = gib;
  // NVIDIA's figures. The networks are the usual ones: a NIC for each GPU.
  static const std::vector<System> all{
      system("a100-sxm", "h100-sxm", {8, 8, 300, 25, 32, 2039, 80 * gibi, 312, none, none}),
      system("h100-sxm", "", {8, 8, 450, 50, 64, 3350, 80 * gibi, 989, 1978, none}),
      system("h200-sxm", "h100-sxm", {8, 8, 450, 50, 64, 4800, 141 * gibi, 989, 1978, none}),
      system("gh200", "h200-sxm", {4, 4, 450, 25, 64, 4000, 96 * gibi, 989, 1978, none}),
      system("b200-sxm", "h100-sxm", {8, 8, 900, 100, 128, 7700, 180 * gibi, 2250, 4500, 9000}),
      system("b300-sxm", "b200-sxm", {8, 8, 900, 100, 128, 7750, 268.6 * gibi, 2250, 4500, 14000}),
      system("gb200", "b200-sxm", {4, 72, 900, 100, 64, 8000, 185 * gibi, 2500, 5000, 10000}),
      system("gb300", "gb200", {4, 72, 900, 100, 64, 8000, 277.5 * gibi, 2500, 5000, 15000})};
  return all;
}

struct HardwareKey {
  const char* name;
  double Hardware::* member;
  /// Wide, but narrow enough to catch a wrong unit.
  double least, most;
};

constexpr auto hardware_keys = std::to_array<HardwareKey>(
    {{"gpus_per_node", &Hardware::gpus_per_node, 1, 65536},
     {"gpus_per_nvlink_domain", &Hardware::gpus_per_nvlink_domain, 1, 65536},
     {"nvlink_GBps", &Hardware::nvlink_GBps, 0.001, 1e5},
     {"network_GBps", &Hardware::network_GBps, 0.001, 1e5},
     {"pcie_GBps", &Hardware::pcie_GBps, 0.001, 1e5},
     {"memory_GBps", &Hardware::memory_GBps, 1, 1e6},
     {"memory_bytes", &Hardware::memory_bytes, 1e6, 1e15},
     {"bf16_TFLOPS", &Hardware::bf16_TFLOPS, 0.01, 1e6},
     {"fp8_TFLOPS", &Hardware::fp8_TFLOPS, 0.01, 1e6},
     {"fp4_TFLOPS", &Hardware::fp4_TFLOPS, 0.01, 1e6}});

void set_figure(System& system, const std::string& key, const Json& value,
                const std::string& where) {
  const auto* known = std::ranges::find(hardware_keys, key, &HardwareKey::name);
  if (known == hardware_keys.end()) {
    std::string names = "base, name";
    for (const HardwareKey& other : hardware_keys) names += fmt::format(", {}", other.name);
    throw InputError("{}: '{}' is not known; choose from {}", where, excerpt(key), names);
  }
  const double number = json_number(value).value_or(0);
  const bool whole = key.starts_with("gpus");
  if (number < known->least || number > known->most || (whole && number != std::floor(number))) {
    throw InputError("{}: {} is {}, not a {}number from {:g} to {:g}; correct it", where, key,
                     excerpt(json_text(value)), whole ? "whole " : "", known->least, known->most);
  }
  system.*known->member = number;
}

System parse_system(std::string_view text, const std::filesystem::path& file) {
  const JsonDocument document(text, file.string());
  const Json& root = document.root();
  const Json* base = json_member(root, {"base"});
  const System* known = base != nullptr ? find_system(json_text(*base)) : nullptr;
  if (known == nullptr) {
    throw InputError(
        R"({} does not name the system that it resembles; write {{"base": "h100-sxm", ...}} with )"
        "one of {}",
        file.string(), system_names());
  }
  System system = *known;
  system.name = one_line(file.stem().string());
  for (const auto& [key, value] : root.items()) {
    if (key == "name") {
      const std::string name = excerpt(trim(json_text(value)));
      if (!value.is_null() && !name.empty()) system.name = name;
    } else if (key != "base") {
      set_figure(system, key, value,
                 fmt::format("{}, line {}", file.string(), document.line_of(value)));
    }
  }
  if (!known->spans_nodes() && json_member(root, {"gpus_per_nvlink_domain"}) == nullptr)
    system.gpus_per_nvlink_domain = system.gpus_per_node;
  return system;
}

}  // namespace

bool System::altered() const {
  const System* known = find_system(base);
  return known != nullptr &&
         (nvlink_GBps != known->nvlink_GBps || network_GBps != known->network_GBps ||
          memory_GBps != known->memory_GBps || bf16_TFLOPS != known->bf16_TFLOPS);
}

const System* find_system(std::string_view name) {
  std::string wanted = lower(trim(name));
  std::ranges::replace(wanted, '_', '-');
  const auto found = std::ranges::find(built_in_systems(), wanted, &System::name);
  return found != built_in_systems().end() ? &*found : nullptr;
}

const System* system_of_gpu(std::string_view gpu_name) {
  std::string name = lower(trim(gpu_name));
  if (name.starts_with("nvidia ")) name.erase(0, name.find(' ') + 1);
  // Cards for PCIe slots share these names' beginnings, and a list of names is of mixed GPUs.
  for (const char* doubt : {"pcie", "nvl", "mig", ",", ";"}) {
    if (name.find(doubt) != std::string::npos) return nullptr;
  }
  for (const auto& [start, system] : {std::pair("a100-sxm", "a100-sxm"),
                                      {"h100 80gb hbm3", "h100-sxm"},
                                      {"h100 sxm", "h100-sxm"},
                                      {"h200", "h200-sxm"},
                                      {"gh200", "gh200"},
                                      {"b200", "b200-sxm"},
                                      {"b300", "b300-sxm"},
                                      {"gb200", "gb200"},
                                      {"gb300", "gb300"}}) {
    if (name.starts_with(start)) return find_system(system);
  }
  return nullptr;
}

System load_system(const std::string& name_or_path) {
  if (const System* known = find_system(name_or_path)) return *known;
  std::error_code ignored;
  const auto type = std::filesystem::status(name_or_path, ignored).type();
  if (type == std::filesystem::file_type::directory) {
    throw InputError(
        "--system: '{}' is a folder, and only plan takes a run; to hold one run against another, "
        "use 'moebench compare'",
        one_line(name_or_path));
  }
  if (type == std::filesystem::file_type::not_found) {
    throw InputError("--system: '{}' is neither a known system nor a file; choose from {}",
                     one_line(name_or_path), system_names());
  }
  return parse_system(read_text(name_or_path, mib), name_or_path);
}

std::string stored_form(const System& system) {
  const System& base = *find_system(system.base);
  OrderedJson json{{"base", system.base}, {"name", system.name}};
  for (const HardwareKey& key : hardware_keys) {
    const double value = system.*key.member;
    if (!std::isnan(value) && value != base.*key.member) json[key.name] = value;
  }
  if (json.size() == 2 && system.name == system.base) return system.name;
  json["gpus_per_nvlink_domain"] = system.gpus_per_nvlink_domain;
  return json.dump(-1, ' ', false, OrderedJson::error_handler_t::replace);
}

System from_stored_form(const std::string& text) {
  const System* known = find_system(text);
  return known != nullptr ? *known : parse_system(text, "the run's system");
}

std::string system_names() {
  std::vector<std::string> names;
  for (const System& system : built_in_systems()) names.push_back(system.name);
  return join(names, ", ");
}

Option system_option() {
  return {
      "--system", "NAME|FILE",
      fmt::format("The hardware whose times to expect: {}, or a JSON file [from the GPU's name]",
                  system_names())};
}

}  // namespace moebench
