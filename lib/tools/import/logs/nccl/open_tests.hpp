#pragma once

#include <deque>

#include "tools/import/logs/nccl/test.hpp"

namespace moebench {

/// The parts of a test, in the order of its log.
enum class NcclPart { origin, version, program, settings, devices, header, check, mean };

/// Tells which test a line belongs to. A part that comes again starts the next test, unless several
/// tasks are writing the same test into one file, as they do when each believes to be rank 0.
class OpenNcclTests {
 public:
  explicit OpenNcclTests(const Log& log) : log_(log) {}

  /// The test that a part of a heading belongs to, which may be a new one.
  NcclTest& enter(NcclPart part);
  /// The test that takes a line of a footer; null if none does.
  NcclTest* close(NcclPart part);
  /// The test that has begun that part and not the next; null if there is none.
  NcclTest* within(NcclPart part);
  /// The same for a row that is known to be one, which can show that there is another writer.
  NcclTest* for_row();
  /// The test that began last, whatever its task; null before the first.
  NcclTest* latest();

  /// In the order of their first lines.
  std::vector<NcclTest> take();

 private:
  struct Open {
    NcclTest test;
    NcclPart first{}, last{};
    /// How often each part has come.
    std::array<int, 8> counts{};
    /// The task's test before this one.
    Open* previous = nullptr;
    bool merged = false;

    int& count(NcclPart part) { return counts.at(static_cast<std::size_t>(part)); }
    int footers() { return std::max(count(NcclPart::check), count(NcclPart::mean)); }
  };

  Open* current();
  static bool admit(Open& open, NcclPart part);
  static bool merge_previous(Open& open, NcclPart lacking);

  const Log& log_;
  std::deque<Open> all_;
  std::map<std::string, Open*> by_task_;
};

}  // namespace moebench
