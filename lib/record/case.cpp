#include "record/case.hpp"

namespace moebench {

namespace {

/// Closed: a new route declares its traits and needs no line here.
constexpr auto undeclared_routes = std::to_array<std::pair<std::string_view, RecordedTraits>>(
    {{"mpi", {.baseline = RecordedTraits::host}},
     {"shm", {.peer_memory = true}},
     {"nccl", {.baseline = RecordedTraits::gpu, .gpu_memory = true}},
     {"cuda-mpi", {.gpu_memory = true}},
     {"ipc", {.peer_memory = true, .gpu_memory = true}}});

}  // namespace

RecordedTraits traits_of(const CaseRecord& record) {
  RecordedTraits traits;
  for (const auto& [name, known] : undeclared_routes) {
    if (name == record.key.backend) traits = known;
  }
  traits.imported_table = record.key.backend.starts_with("imported");
  for (const auto& [name, value] : record.facts) {
    if (name == keys::peer_memory) traits.peer_memory = value == 1;
    if (name == keys::gpu_memory) traits.gpu_memory = value == 1;
    if (name != keys::baseline) continue;
    traits.baseline = value == 1 || value == 2 ? static_cast<int>(value) : 0;
    traits.declared = true;
  }
  return traits;
}

std::vector<std::string> undeclared_peer_routes() {
  std::vector<std::string> names;
  for (const auto& [name, traits] : undeclared_routes) {
    if (traits.peer_memory) names.emplace_back(name);
  }
  return names;
}

std::string CaseKey::describe() const {
  std::string text =
      fmt::format("{} {} on {}, {}, {}, {}{}{} B", benchmark, op, backend, counted(ranks, "rank"),
                  counted(nodes, "node"), dtype, dtype.empty() ? "" : ", ", size_bytes);
  for (const auto& [name, value] : axes) text += fmt::format(", {}={}", name, value);
  return text;
}

}  // namespace moebench
