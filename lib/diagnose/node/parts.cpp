#include "diagnose/node/parts.hpp"

#include <cmath>

namespace moebench {
namespace {

NodePart::Kind kind_of_part(const std::string& name) {
  if (name == "host") return NodePart::Kind::host;
  if (name.starts_with("NUMA")) return NodePart::Kind::numa;
  return name.starts_with("GPU") ? NodePart::Kind::gpu : NodePart::Kind::port;
}

}  // namespace

double reading_in(const Case* state, const std::string& reading) {
  return state != nullptr ? state->fact(keys::reading + reading) : no_value;
}

double NodePart::reading(const std::string& reading) const {
  const double last = reading_in(after, reading);
  return std::isnan(last) ? reading_in(before, reading) : last;
}

std::string NodePart::identity(const std::string& what) const {
  const Case* known = before != nullptr ? before : !tests.empty() ? tests[0] : nullptr;
  return known != nullptr ? known->key.axis(keys::identity + what) : "";
}

Finding NodePart::finding(Finding::Kind what, bool decisive, std::string detail) const {
  const bool whole = kind == Kind::host;
  return {.kind = what,
          .subject = whole ? host : host + ' ' + name,
          .peer = whole ? "" : name,
          .detail = std::move(detail),
          .node = host,
          .decisive = decisive};
}

std::vector<NodePart> node_parts(const Run& run) {
  const Cases all = pointers_to(run.cases, [](const Case& one) {
    return one.key.benchmark == "node" && one.key.axes.contains(keys::part);
  });
  std::vector<NodePart> parts;
  for (const auto& [place, cases] : group_by(all, [](const Case& one) {
         return std::pair(one.key.axis(keys::node), one.key.axis(keys::part));
       })) {
    NodePart part{place.first, place.second, kind_of_part(place.second)};
    for (const Case* one : cases) {
      if (one->key.op != "state") {
        part.tests.push_back(one);
      } else if (one->status == Status::ok) {
        (one->key.axis(keys::moment) == "before" ? part.before : part.after) = one;
      }
    }
    parts.push_back(std::move(part));
  }
  std::ranges::stable_sort(parts, {}, [](const NodePart& part) {
    return std::tuple(part.host.size(), part.host, part.kind, part.name.size(), part.name);
  });
  return parts;
}

}  // namespace moebench
