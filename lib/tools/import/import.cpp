#include "tools/import/import.hpp"

#include <algorithm>

#include "tools/import/inputs.hpp"
#include "tools/import/logs/log.hpp"
#include "tools/import/logs/operations.hpp"
#include "tools/import/raw/table.hpp"

namespace moebench {
namespace fs = std::filesystem;

// A format is a file that defines its function, which is declared and listed here. Cases are
// stored in the order of these lists.
LogFormat nccl_tests_format(), nccl_json_format(), osu_format();
LogFormat imb_format(), deepep_format(), nvbandwidth_format(), nvbandwidth_json_format(),
    p2p_sample_format();
constexpr std::array log_formats{
    nccl_tests_format,  nccl_json_format,        osu_format,       imb_format, deepep_format,
    nvbandwidth_format, nvbandwidth_json_format, p2p_sample_format};

std::unique_ptr<RawLayout> moe_layout(), p2p_layout(), async_layout();
constexpr std::array raw_layouts{moe_layout, p2p_layout, async_layout};

namespace {

/// A job's own output can come before a test's, but a large file of another kind is not read whole.
constexpr std::size_t searched_bytes = 16 * mib;

bool is_summary(ColumnKeys header) {
  return (header[0] == "metric" && header[1] == "value") ||
         has_column(header, {"mediantimeus", "medianaggregategbs", "medianhostcallus", "medianus",
                             "nbenchrecords"});
}

LineReader reopen(const fs::path& file) {
  std::error_code unknown;
  if (fs::is_regular_file(file, unknown)) return open_input(file);
  throw InputError("{} is a pipe that holds more than one kind of output; save it as a file",
                   file.string());
}

class Importer {
 public:
  explicit Importer(const LogHints& hints) : hints_(hints) {
    for (const auto make : raw_layouts) layouts_.push_back(make());
  }

  Imported run(std::span<const fs::path> paths) {
    Inputs inputs = find_inputs(paths, imported_);
    for (InputFile& file : inputs.files) {
      try {
        if (!is_fleet_file(file.path)) read(file.path);
      } catch (const InputError& error) {
        file.refusal = error.what();
      }
    }
    complete_pairs(inputs, imported_);
    label_tests(imported_.tests);
    for (const auto& layout : layouts_) layout->finish(imported_);
    read_fleet(inputs, imported_);
    return std::move(imported_);
  }

 private:
  void read(const fs::path& file) {
    LineReader lines = open_input(file);
    const std::string_view start = lines.ahead(searched_bytes);
    if (trim(start).empty())
      throw InputError("{} is empty; check that it is the right file", lines.name());
    std::vector<LogFormat> formats;
    const std::string spaced = single_spaced(start);
    for (const auto make : log_formats) {
      LogFormat format = make();
      if (contains_any(spaced, format.signs) || contains_any(spaced, format.inner_signs))
        formats.push_back(std::move(format));
    }
    if (formats.empty()) {
      for (const auto& layout : layouts_) {
        if (layout->take_description(file, start)) return;
      }
      read_table(std::move(lines));
    } else if (!read_log(std::move(lines), formats)) {
      read_table(reopen(file));
    }
    imported_.files.push_back(file);
  }

  /// One job script can run several tools. False if the log has no test of any.
  bool read_log(LineReader lines, std::span<const LogFormat> formats) {
    const std::size_t before = imported_.tests.size();
    LineUse use;
    std::vector<std::string> refusals;
    for (const LogFormat& format : formats) {
      try {
        if (&format != formats.data()) lines = reopen(lines.name());
        Log(lines, format, hints_, use, imported_).read(format);
      } catch (const InputError& error) {
        if (std::ranges::count(refusals, error.what()) == 0) refusals.emplace_back(error.what());
      }
    }
    if (imported_.tests.size() == before) {
      if (refusals.empty()) return false;
      throw InputError("{}", refusals[0]);
    }
    for (const std::string& refusal : refusals) imported_.warn("{}", refusal);
    use.warn_of_unused(lines.name(), imported_);
    warn_of_padding(lines.name(), lines.padded_line());
    return true;
  }

  void warn_of_padding(const std::string& file, std::size_t line) {
    if (line == 0) return;
    imported_.warn("{}, line {}: the file has NULs here, as a crash leaves them; rows may be lost",
                   file, line);
  }

  RawLayout* layout_of(ColumnKeys header) const {
    for (const auto& layout : layouts_) {
      if (layout->knows(header)) return layout.get();
    }
    return nullptr;
  }

  void read_table(LineReader lines) {
    const std::string name = lines.name();
    bool recognised = false;
    const auto is_header = [&](ColumnKeys header) {
      const bool known = header.size() > 1 && (layout_of(header) != nullptr || is_summary(header));
      recognised |= known;
      return known;
    };
    try {
      RawTable table(std::move(lines), is_header, "");
      if (RawLayout* layout = layout_of(table.keys())) {
        layout->read(table, imported_);
        return warn_of_padding(name, table.padded_line());
      }
      throw InputError(
          "{} is a summary, which holds no samples; import the raw files that it was made from",
          name);
    } catch (const InputError&) {
      if (recognised) throw;
    }
    std::vector<std::string> tools;
    for (const auto make : log_formats) {
      if (std::ranges::count(tools, make().tool) == 0) tools.emplace_back(make().tool);
    }
    throw InputError(
        "{} is in no known format; import reads logs of {}, and the raw MoE, peer-to-peer, async "
        "and fleet layouts",
        name, join(tools, ", "));
  }

  const LogHints& hints_;
  Imported imported_;
  std::vector<std::unique_ptr<RawLayout>> layouts_;
};

}  // namespace

Imported read_inputs(std::span<const fs::path> paths, const LogHints& hints) {
  if (!hints.op.empty() && find_operation(hints.op) == nullptr) {
    throw InputError("--op: '{}' is not known; name a collective, such as allreduce or all_gather",
                     excerpt(hints.op));
  }
  if (paths.empty()) throw InputError("name the files or folders to import");
  Imported imported = Importer(hints).run(paths);
  if (!imported.files.empty()) return imported;
  constexpr std::size_t most_shown = 10;
  std::vector<std::string>& reasons = imported.warnings;
  if (reasons.size() > most_shown) {
    reasons[most_shown] = fmt::format("and {} more", reasons.size() - most_shown);
    reasons.resize(most_shown + 1);
  }
  throw InputError("there is nothing to import in {}{}{}{}", paths[0].string(),
                   paths.size() > 1 ? " or the other paths" : "",
                   reasons.empty() ? "; name the folder that holds the logs" : "\n  ",
                   join(reasons, "\n  "));
}

}  // namespace moebench
