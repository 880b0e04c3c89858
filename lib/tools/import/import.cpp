#include "tools/import/import.hpp"

#include <algorithm>

#include "tools/import/inputs.hpp"
#include "tools/import/labels.hpp"
#include "tools/import/nccl_log.hpp"
#include "tools/import/osu_log.hpp"
#include "tools/import/pairs.hpp"
#include "tools/import/raw_async.hpp"
#include "tools/import/raw_fleet.hpp"
#include "tools/import/raw_moe.hpp"
#include "tools/import/raw_p2p.hpp"

namespace moebench {
namespace fs = std::filesystem;
namespace {

/// A job's own output can come before a test's, but a large file of another kind is not read whole.
constexpr std::size_t searched_bytes = 16 * mib;

enum class Sheet { none, moe, p2p, async, summary };

Sheet sheet_of(std::span<const std::string> keys) {
  const auto has = [&](std::initializer_list<std::string_view> names) {
    return std::find_first_of(keys.begin(), keys.end(), names.begin(), names.end()) != keys.end();
  };
  if (keys.size() < 2) return Sheet::none;
  if (has({"coremaxtime/us", "globaldatasize/b"})) return Sheet::moe;
  if (has({"hostcallus", "streamdependencyus", "sleepgpuus"})) return Sheet::async;
  if (has({"timeusperiteration", "sizebytesperedge"}) || (has({"src"}) && has({"cycle", "timeus"})))
    return Sheet::p2p;
  if (has({"mediantimeus", "medianaggregategbs", "medianhostcallus", "medianus",
           "nbenchrecords"}) ||
      (keys[0] == "metric" && keys[1] == "value"))
    return Sheet::summary;
  return Sheet::none;
}

class Importer {
 public:
  explicit Importer(const LogHints& hints) : hints_(hints) {}

  Harvest run(std::span<const fs::path> paths) {
    const Inputs inputs = find_inputs(paths, harvest_);
    for (const Inputs::File& file : inputs.files) {
      try {
        if (!fleet_.claim(file.path)) read(file.path);
      } catch (const InputError& error) {
        refused_.emplace_back(file, error.what());
      }
    }
    const PairNames names(harvest_.tests);
    complete_hosts(harvest_.tests, names);
    settle_refusals(names);
    label_tests(harvest_);
    moe_.finish(harvest_);
    p2p_.finish(harvest_);
    async_.finish(harvest_);
    fleet_.finish(inputs.folders, harvest_);
    if (harvest_.files.empty()) refuse_all(paths);
    return std::move(harvest_);
  }

 private:
  void read(const fs::path& file) {
    LineReader lines = open_input(file);
    const std::string_view start = lines.ahead(searched_bytes);
    const auto has = [&](std::string_view sign) {
      return start.find(sign) != std::string_view::npos;
    };
    const bool nccl =
        has("nThread") || has("busbw") || has("nccl-tests version") || has("Collective test");
    const bool osu = has(" OSU ");
    if (trim(start).empty())
      throw InputError("{} is empty; check that it is the right file", lines.name());
    if (!nccl && !osu) {
      if (const auto kind = recognise_link_file(start, lines.name()))
        return p2p_.add_link_file(file, *kind, std::string(start));
    }
    if (!(nccl || osu) || !read_logs(lines, nccl, osu))
      read_sheet(nccl || osu ? reopen(file) : std::move(lines));
    harvest_.files.push_back(file);
  }

  /// One job script can run both suites.
  bool read_logs(LineReader& lines, bool nccl, bool osu) {
    if (nccl != osu) return (nccl ? read_nccl_log : read_osu_log)(lines, hints_, harvest_);
    const bool found = read_nccl_log(lines, hints_, harvest_);
    try {
      LineReader again = reopen(lines.name());
      return read_osu_log(again, hints_, harvest_) || found;
    } catch (const InputError& error) {
      if (!found) throw;
      harvest_.warn("{}", error.what());
    }
    return true;
  }

  static LineReader reopen(const fs::path& file) {
    std::error_code unknown;
    if (fs::is_regular_file(file, unknown)) return open_input(file);
    throw InputError("{} is a pipe that holds more than one kind of output; save it as a file",
                     file.string());
  }

  void read_sheet(LineReader lines) {
    const std::string name = lines.name();
    bool recognised = false;
    try {
      const auto is_header = [&](std::span<const std::string> keys) {
        recognised |= sheet_of(keys) != Sheet::none;
        return sheet_of(keys) != Sheet::none;
      };
      TableReader table(std::move(lines), is_header, "");
      switch (sheet_of(table.keys())) {
        case Sheet::moe:
          return moe_.read(table);
        case Sheet::p2p:
          return p2p_.read(table, harvest_);
        case Sheet::async:
          return async_.read(table);
        default:
          throw InputError(
              "{} is a summary, which holds no samples; import the raw files that it was made from",
              name);
      }
    } catch (const InputError&) {
      if (recognised) throw;
    }
    throw InputError(
        "{} is in no known format; import reads logs of nccl-tests and OSU, and the "
        "raw MoE, peer-to-peer, async and fleet layouts",
        name);
  }

  void settle_refusals(const PairNames& names) {
    for (const auto& [file, reason] : refused_) {
      std::vector<std::string> hosts = names.by_pattern(file.path);
      if (hosts.empty() && file.named) throw InputError("{}", reason);
      if (hosts.empty()) {
        harvest_.warn("not imported: {}", reason);
        continue;
      }
      harvest_.warn("taken by its name for a failed test of {}: {}", join(hosts, " and "), reason);
      harvest_.tests.push_back(silent_pair(file.path, std::move(hosts)));
    }
  }

  [[noreturn]] void refuse_all(std::span<const fs::path> paths) {
    constexpr std::size_t most_shown = 10;
    std::string message = fmt::format("there is nothing to import in {}{}", paths[0].string(),
                                      paths.size() > 1 ? " or the other paths" : "");
    const std::vector<std::string>& reasons = harvest_.warnings;
    if (reasons.empty()) message += "; name the folder that holds the logs";
    for (std::size_t i = 0; i < std::min(reasons.size(), most_shown); ++i)
      message += "\n  " + reasons[i];
    if (reasons.size() > most_shown)
      message += fmt::format("\n  and {} more", reasons.size() - most_shown);
    throw InputError("{}", message);
  }

  const LogHints& hints_;
  Harvest harvest_;
  RawMoe moe_;
  RawP2p p2p_;
  RawAsync async_;
  RawFleet fleet_;
  std::vector<std::pair<Inputs::File, std::string>> refused_;
};

}  // namespace

Harvest read_inputs(std::span<const fs::path> paths, const LogHints& hints) {
  if (!hints.op.empty() && find_operation(hints.op) == nullptr) {
    throw InputError("--op: '{}' is not known; name a collective, such as allreduce or all_gather",
                     excerpt(hints.op));
  }
  if (paths.empty()) throw InputError("name the files or folders to import");
  return Importer(hints).run(paths);
}

}  // namespace moebench
