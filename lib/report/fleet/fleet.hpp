#pragma once

#include <array>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "record/run.hpp"
#include "report/document.hpp"

namespace moebench {

inline constexpr const char* fleet_csv_path = "metal/fleet_summary.csv";
inline constexpr const char* fleet_json_path = "metal/fleet_summary.json";

/// The members of the family `keys::tests`: of the compiled shaders, and of their source.
inline constexpr std::array self_tests{"tests_metallib", "tests_runtime_msl"};

struct ReferenceShape {
  std::string_view kernel;
  std::string_view shape;
};

/// What moebench-metal runs by default, and what the fleet table has columns for.
inline constexpr auto reference_shapes =
    std::to_array<ReferenceShape>({{"realized_fused", "1000x3900"},
                                   {"realized_fused", "100x39000"},
                                   {"regression_stats", "1000x3900"},
                                   {"garch_nll_P64", "1000x390"},
                                   {"garch_nll_P64", "100x3900"},
                                   {"rolling_sumsq", "1000x3900"}});

/// One machine's facts and primitives cases.
struct FleetNode {
  std::string name;
  Texts facts;
  Cases cases;
  /// How many runs it was put together from.
  std::size_t runs = 1;

  /// Empty where it is not known.
  std::string fact(const std::string& field) const { return value_or(facts, field); }
  /// NaN where it is not known.
  double number(const std::string& field) const;
  /// Of a case with right data; NaN without one.
  double median_us(std::string_view kernel, std::string_view shape, std::string_view backend) const;
  /// "ok", "wrong", "incomplete" or "no results".
  std::string status() const;
};

/// The nodes of live and imported runs, by name; none for the runs of other benchmarks. Runs with
/// one name and the same hardware are one node, in which a later run's case replaces an earlier's.
std::vector<FleetNode> fleet_nodes(std::span<const Run> runs);

/// The readable table, and the two files. Nothing if there is no node.
void report_fleet(std::span<const Run> runs, Document& document);

/// The times and speed-ups of a run on one node.
void report_primitives(const Run& run, const Cases& cases, Document& document);

}  // namespace moebench
