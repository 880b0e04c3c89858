#pragma once

#include "record/run.hpp"
#include "report/document.hpp"

namespace moebench {

/// With more sweeps than these, a section leaves their tables to summary.md, or to summary.csv.
inline constexpr std::size_t most_printed_sweeps = 60;
inline constexpr std::size_t most_written_sweeps = 600;

using Sweeps = std::vector<std::pair<std::string, Cases>>;

std::string sweep_label(const CaseKey& key, bool imported);

/// Cases that differ in their size and back end alone, by rising size, under a label that tells
/// them from the others.
Sweeps sweeps_of(const Run& run, const Cases& cases);

/// Says where the cases are, and returns true, if there are too many sweeps for a table each.
bool refer_to_csv(std::size_t sweeps, Document& document);

/// A row for each test that logs repeat on many pairs of hosts. False, with nothing added, for any
/// other sweeps.
bool report_pair_sweeps(const Sweeps& sweeps, Document& document);

/// Moves the cases that come from OSU's logs out of `cases`, and gives each of their sweeps a
/// table. They have one value each, and so none of what a benchmark's own tables are made of.
void report_logged(const Run& run, const std::string& title, Cases& cases, Document& document);

}  // namespace moebench
