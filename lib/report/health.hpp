#pragma once

#include "diagnose/diagnosis.hpp"
#include "report/document.hpp"

namespace moebench {

inline constexpr const char* findings_path = "health/findings.csv";

/// The findings, for the top of a summary; nothing if there are none.
void report_unhealthy(const Survey& survey, const Diagnosis& diagnosis, Document& document);
/// What was compared, and findings.csv; nothing if the survey has no links.
void report_health(const Run& run, const Survey& survey, const Diagnosis& diagnosis,
                   Document& document);

}  // namespace moebench
