#include "tools/import/logs/nccl/open_tests.hpp"

#include <algorithm>

namespace moebench {

/// A prefix that changes from line to line names no task.
OpenNcclTests::Open* OpenNcclTests::current() {
  const auto found = by_task_.find(log_.task());
  if (found != by_task_.end() && !found->second->merged) return found->second;
  return all_.empty() ? nullptr : &all_.back();
}

/// A part that one writer cannot have twice shows that the test before has not failed, but runs
/// at the same time.
bool OpenNcclTests::merge_previous(Open& open, NcclPart lacking) {
  Open* other = open.previous;
  if (other == nullptr || other->merged || other->first != open.first || lacking <= open.first ||
      other->count(lacking) >= other->test.copies || other->test.finished ||
      !other->test.failure.empty())
    return false;
  NcclTest &from = other->test, &into = open.test;
  if (!from.program.empty() && !into.program.empty() && from.program != into.program) return false;
  into.line = from.line;
  into.copies += from.copies;
  into.finished = false;
  into.devices.insert(into.devices.end(), from.devices.begin(), from.devices.end());
  into.rows.insert(into.rows.begin(), from.rows.begin(), from.rows.end());
  std::ranges::copy(from.damaged_lines, std::back_inserter(into.damaged_lines));
  if (open.count(NcclPart::header) == 0) into.layout = from.layout;
  std::ranges::transform(open.counts, other->counts, open.counts.begin(), std::plus());
  open.previous = other->previous;
  from = {};
  other->merged = true;
  return true;
}

bool OpenNcclTests::admit(Open& open, NcclPart part) {
  const int copies = open.test.copies;
  const bool expected = open.count(part) < copies &&
                        (copies > 1 ? !open.test.finished || part > open.last : part > open.last);
  // Scripts repeat the mean after a test, so that line shows nothing.
  if (!expected && (part == NcclPart::mean || !merge_previous(open, part))) return false;
  ++open.count(part);
  open.last = part;
  open.test.finished = open.footers() >= open.test.copies;
  return true;
}

NcclTest& OpenNcclTests::enter(NcclPart part) {
  Open* open = current();
  if (open != nullptr && admit(*open, part)) return open->test;
  Open*& own = by_task_[log_.task()];
  // A task that has its own label gets its own test.
  Open* previous = open == own ? open : nullptr;
  own = &all_.emplace_back(Open{{.line = log_.line()}, part, part, {}, previous});
  own->count(part) = 1;
  return own->test;
}

NcclTest* OpenNcclTests::close(NcclPart part) {
  Open* open = current();
  return open != nullptr && admit(*open, part) ? &open->test : nullptr;
}

NcclTest* OpenNcclTests::within(NcclPart part) {
  Open* open = current();
  if (open == nullptr || open->test.finished || open->count(part) == 0) return nullptr;
  return open->last == part || open->test.copies > 1 ? &open->test : nullptr;
}

NcclTest* OpenNcclTests::for_row() {
  if (NcclTest* test = within(NcclPart::header)) return test;
  Open* open = current();
  const bool other_writes = open != nullptr && open->previous != nullptr &&
                            open->previous->count(NcclPart::header) > 0 &&
                            open->first < NcclPart::header;
  return other_writes && merge_previous(*open, NcclPart::check) ? &open->test : nullptr;
}

NcclTest* OpenNcclTests::latest() { return all_.empty() ? nullptr : &all_.back().test; }

std::vector<NcclTest> OpenNcclTests::take() {
  std::vector<NcclTest> tests;
  for (Open& open : all_) {
    if (!open.merged) tests.push_back(std::move(open.test));
  }
  return tests;
}

}  // namespace moebench
