#include "tools/nccl_tests/live_log.hpp"

#include <algorithm>
#include <cstdio>

namespace moebench {

LiveLog::LiveLog(const NcclTestsCall& call, std::span<const Case> planned,
                 std::span<const LoggedRank> ranks, const Texts& environment) {
  for (const Case& one : planned) {
    if (std::ranges::count(tests_, one.key.backend, &Test::backend) > 0) continue;
    Case any = one;
    any.key.axes.erase(keys::group);
    if (!call.json_file.empty() && !json_) {
      const NcclTestsJson& json = json_.emplace(call, environment, logged_devices(ranks, any));
      std::printf("# Writing JSON output to %s\n", one_line(json.path()).c_str());
    }
    const NcclTestsTable table(call.sweep, any);
    tests_.push_back({one.key.backend, table, {}, table.header(ranks)});
  }
  print(tests_.at(0));
}

void LiveLog::add(Case measured) {
  Test& test = *std::ranges::find(tests_, measured.key.backend, &Test::backend);
  const std::optional<Case> half = std::exchange(test.half, std::nullopt);
  const bool in_place = measured.key.axis(keys::in_place) == "1";
  CaseKey other = measured.key;
  other.axes[keys::in_place] = "0";
  if (in_place && half && half->key == other) return add_row(test, {&*half, &measured});
  // Only one placement fitted in memory. That makes no row, but wrong data in it must count.
  if (half) add_row(test, {&*half});
  test.half = std::move(measured);
}

void LiveLog::add_row(Test& test, const Cases& placements) {
  const std::optional<NcclTestsRow> row = test.table.add(placements);
  if (!row) return;
  if (json_) json_->add(*row);
  test.unprinted += test.table.line(*row);
  print(tests_.front());
}

void LiveLog::finish() {
  for (Test& test : tests_) {
    if (test.half) add_row(test, {&*test.half});
    const std::string footer = test.table.footer();
    if (json_ && !footer.empty()) json_->finish(test.table);
    test.unprinted += footer;
    print(test);
  }
}

bool LiveLog::too_slow() const {
  return std::ranges::any_of(tests_, [](const Test& test) { return test.table.too_slow(); });
}

void LiveLog::print(Test& test) {
  std::fputs(std::exchange(test.unprinted, "").c_str(), stdout);
  std::fflush(stdout);
}

}  // namespace moebench
