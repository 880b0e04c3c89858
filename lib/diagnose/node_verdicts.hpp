#pragma once

#include "diagnose/diagnosis.hpp"
#include "diagnose/link_findings.hpp"

namespace moebench {

/// Fills the diagnosis's `nodes`, and what it says about the drain list.
void give_verdicts(const Fabric& fabric, const LinkEvidence& links, const OtherChecks& checks,
                   Diagnosis& diagnosis);

/// Whether a counter that rose is that of a port or GPU which the finding's links pass.
bool explains(const Finding& counter, const LinkFinding& found, const Fabric& fabric);

}  // namespace moebench
