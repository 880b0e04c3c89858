#include "report/sections.hpp"

#include "report/fleet.hpp"

namespace moebench {

void report_sections(const Run& run, Document& document) {
  using Section = void (*)(const Run&, const Cases&, Document&);
  const std::map<std::string, Section> sections{{"moe", report_moe},
                                                {"coll", report_coll},
                                                {"async", report_async},
                                                {"p2p", report_p2p},
                                                {"primitives", report_primitives}};
  Cases good;
  for (const Case& one : run.cases) {
    // The health section also needs the cases that failed, and comes first.
    if (one.status == Status::ok && one.key.benchmark != "health") good.push_back(&one);
  }
  for (const auto& [benchmark, cases] :
       group_by(good, [](const Case& one) { return one.key.benchmark; })) {
    (sections.contains(benchmark) ? sections.at(benchmark) : report_plainly)(run, cases, document);
  }
}

}  // namespace moebench
