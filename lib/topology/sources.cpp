#include "topology/sources.hpp"

#include <algorithm>

#include "base/error.hpp"
#include "topology/smi_matrix.hpp"

namespace moebench {
namespace {

/// The kind whose reader can best say what is wrong with the text.
SourceKind likeliest_kind(const TopologyText& source) {
  for (const auto& [sign, kind] : {std::pair{"<system", &TopologySources::nccl_xml},
                                   {"GPU0", &TopologySources::smi_matrix},
                                   {"GPU 0:", &TopologySources::nvlink_status}}) {
    if (source.text.find(sign) != std::string::npos) return kind;
  }
  throw InputError(
      "{} is nothing that topo reads; give it the XML of lstopo or NCCL_TOPO_DUMP_FILE, or the "
      "output of 'nvidia-smi topo -m' or 'nvidia-smi nvlink --status'",
      source.name);
}

}  // namespace

std::vector<SourceKind> kinds_of_source(std::string_view text) {
  const auto has = [&](std::string_view part) { return text.find(part) != std::string_view::npos; };
  if (has("<topology")) return {&TopologySources::hwloc_xml};
  if (has("<system") && has("<cpu")) return {&TopologySources::nccl_xml};
  std::vector<SourceKind> kinds;
  if (has_nvlink_status(text)) kinds.push_back(&TopologySources::nvlink_status);
  if (has_smi_matrix(text)) kinds.push_back(&TopologySources::smi_matrix);
  return kinds;
}

void add_source(TopologySources& sources, const TopologyText& source, SourceKind stated) {
  std::vector<SourceKind> kinds = kinds_of_source(source.text);
  if (kinds.empty() || std::ranges::count(kinds, stated) > 0)
    kinds = {stated != nullptr ? stated : likeliest_kind(source)};
  for (const SourceKind kind : kinds) {
    if (const std::optional<TopologyText>& other = sources.*kind) {
      throw InputError("{} and {} are of the same kind; give one of each kind, all of one node",
                       other->name, source.name);
    }
    sources.*kind = source;
  }
}

}  // namespace moebench
