#include "workload/routing_file.hpp"

#include "base/strings.hpp"
#include "base/units.hpp"
#include "workload/routing_collector.hpp"

namespace moebench {

RoutingFile read_routing_file(const std::filesystem::path& path, const Selection& selection) {
  constexpr std::size_t largest_file = 16 * gib;
  LineReader lines(path, largest_file);
  RoutingCollector collector(lines.name(), selection);
  const std::string_view start = trim(lines.ahead(mib));
  // A table's title can start with a bracket too.
  const bool list =
      start.starts_with('[') && trim(start.substr(1)).find_first_of("[{0123456789") == 0;
  if (start.starts_with('{') || list || lower(path.extension().string()).starts_with(".json")) {
    collect_json(lines, collector);
  } else {
    collect_table(std::move(lines), collector);
  }
  return collector.finish();
}

}  // namespace moebench
