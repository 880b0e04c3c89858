#pragma once

#include "diagnose/diagnosis.hpp"
#include "record/run.hpp"
#include "report/document.hpp"
#include "report/normal/expectations.hpp"

namespace moebench {

inline constexpr const char* findings_path = "health/findings.csv";
inline constexpr const char* nodes_path = "health/nodes.csv";

/// What to do with each node and why, for the top of a summary, with both tables. Nothing if the
/// run judged no node.
void report_verdict(const Run& run, const Diagnosis& diagnosis, Document& document);
/// What was compared; nothing if the run tested no links.
void report_health(const Run& run, const Fabric& fabric, const Diagnosis& diagnosis,
                   Document& document);

// A benchmark's section gets its cases that finished with right data, and is never called with
// none.

void report_moe(const Run& run, const Cases& cases, Document& document);
void report_moe_traffic(const Cases& cases, Document& document);
/// Where the faster route changes, among cases that differ only in tokens and route, which
/// `sweep_of` names. Nothing unless some ran on both.
void report_moe_routes(const Cases& cases, std::string (*sweep_of)(const Case&),
                       Document& document);
void report_layer(const Run& run, const Cases& cases, Document& document);
void report_coll(const Run& run, const Cases& cases, Document& document);
void report_async(const Run& run, const Cases& cases, Document& document);
void report_p2p(const Run& run, const Cases& cases, Document& document);
/// For a benchmark without a section of its own.
void report_plainly(const Run& run, const Cases& cases, Document& document);

/// Where --blocks gave several values, the sections above show only the highest.
Cases with_most_blocks(const Run& run, const Cases& cases);
// These add nothing to a run that lacks their figures.
void report_blocks(const Run& run, const Cases& cases, Document& document);
void report_launching(const Cases& cases, Document& document);

/// The round trips of runs on different numbers of ranks, side by side; otherwise nothing.
void report_moe_scaling(std::span<const Run> runs, std::span<const std::string> names,
                        Document& document);

/// One row for each case. Several runs are told apart by a `run` column holding their `names`.
std::string summary_csv(std::span<const Run> runs, std::span<const std::string> names,
                        std::span<const Expectations> expected);

/// The verdict and what a reader must know before trusting a number.
void report_findings(const Run& run, const Expectations& expected, Document& document);
void report_environment(const Run& run, Document& document);

/// The back end that others are compared with: the highest baseline, or else the first.
const std::string& baseline_of(const Cases& cases);
/// Goes beside every ratio between back ends.
std::string buffers_note(const Cases& cases);
/// Tells an MoE workload from the others of its run, as "128 x 7168, top-8 of 256, bf16, gate".
std::string moe_label(const Case& one);

}  // namespace moebench
