#pragma once

#include "record/run.hpp"
#include "report/document.hpp"

namespace moebench {

/// The rates and the state of the nodes' parts. The findings are listed with those of the links.
void report_node(const Run& run, const Cases& cases, Document& document);

}  // namespace moebench
