#include "tools/compare/key_parts.hpp"

namespace moebench {

Texts parts_of(const CaseKey& key) {
  Texts parts = key.axes;
  parts.insert({{"benchmark", key.benchmark},
                {"op", key.op},
                {"backend", key.backend},
                {"ranks", std::to_string(key.ranks)},
                {"nodes", std::to_string(key.nodes)},
                {"dtype", key.dtype},
                {"size_bytes", std::to_string(key.size_bytes)}});
  return parts;
}

CaseKey without_parts(CaseKey key, std::span<const std::string> names) {
  for (const std::string& name : names) {
    if (name == "benchmark") key.benchmark.clear();
    if (name == "op") key.op.clear();
    if (name == "backend") key.backend.clear();
    if (name == "ranks") key.ranks = 0;
    if (name == "nodes") key.nodes = 0;
    if (name == "dtype") key.dtype.clear();
    if (name == "size_bytes") key.size_bytes = 0;
    key.axes.erase(name);
  }
  return key;
}

PartDifferences differing_parts(const Texts& base, const Texts& fresh) {
  PartDifferences differences;
  for (const auto& [name, value] : base) {
    const std::string other = value_or(fresh, name, "none");
    if (value != other) differences[name] = {value, other};
  }
  for (const auto& [name, value] : fresh) {
    if (!base.contains(name)) differences[name] = {"none", value};
  }
  return differences;
}

}  // namespace moebench
