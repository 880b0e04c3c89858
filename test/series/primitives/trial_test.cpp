#include "measure/device/host_device.hpp"
#include "measure/harness.hpp"
#include "record/keys.hpp"
#include "series/primitives/cpu_backend.hpp"
#include "series/primitives/node.hpp"
#include "series/primitives/plan.hpp"
#include "support/fixtures.hpp"

namespace moebench::test {
namespace {

enum class Flaw { none, one_value, idle, stale_input };

/// The CPU back end, but for a flaw in its fifth call. It also claims a GPU's time.
class Flawed : public SeriesBackend, public SeriesRunner {
 public:
  explicit Flawed(Flaw flaw) : flaw_(flaw) {}

  std::unique_ptr<SeriesRunner> prepare(const SeriesProblem& problem) override {
    auto runner = std::make_unique<Flawed>(flaw_);
    runner->real_ = cpu_->prepare(problem);
    return runner;
  }
  std::span<float> input() override { return real_->input(); }
  SeriesOutput output() override { return real_->output(); }
  std::optional<double> run() override {
    const Flaw flaw = ++calls_ == 5 ? flaw_ : Flaw::none;
    if (flaw == Flaw::stale_input) std::ranges::copy(last_input_, input().begin());
    last_input_.assign(input().begin(), input().end());
    if (flaw != Flaw::idle) real_->run();
    if (flaw == Flaw::one_value && output().windows.empty()) output().statistics.back() *= 1.0001;
    if (flaw == Flaw::one_value && output().statistics.empty()) output().windows.back() *= 1.0001F;
    return 0.25;
  }

 private:
  Flaw flaw_;
  std::unique_ptr<SeriesBackend> cpu_ = make_cpu_backend(1);
  std::unique_ptr<SeriesRunner> real_;
  std::vector<float> last_input_;
  int calls_ = 0;
};

CaseRecord measure(Primitive primitive, Flaw flaw, Cache cache = Cache::fresh) {
  const Scratch scratch;
  const auto host = make_host_device({});
  const SeriesContext context{{{.name = "flawed", .backend = std::make_shared<Flawed>(flaw)}},
                              *host};
  const std::vector experiments{plan_primitive(standard_problem(primitive, {1, 101}), context)};
  Journal journal(scratch.path("journal"), {.ranks = 1, .cases = planned_cases(experiments)});
  run_experiments(experiments, {.samples = 6, .cache = cache}, *single_rank(), journal);
  return journal.record().cases.at(0);
}

TEST(Samples, EachIsChecked) {
  for (const Primitive primitive : values_in(primitive_names)) {
    EXPECT_EQ(measure(primitive, Flaw::none).status, Status::ok);
    for (const Flaw flaw : {Flaw::one_value, Flaw::idle, Flaw::stale_input}) {
      const CaseRecord record = measure(primitive, flaw);
      EXPECT_EQ(record.status, Status::wrong);
      EXPECT_THAT(record.note, AllOf(HasSubstr("sample 2, series 0"), HasSubstr("1 wrong sample")));
    }
    EXPECT_EQ(measure(primitive, Flaw::idle, Cache::warm).status, Status::wrong);
  }
}

TEST(Samples, KeepTheDevicesTimeBesideTheWalls) {
  const CaseRecord record = measure(Primitive::realized_fused, Flaw::none);
  EXPECT_EQ(record.series.at("gpu_us").values, std::vector<double>(6, 250000));
  EXPECT_EQ(record.series.at(keys::time_us).values.size(), 6U);
}

TEST(Node, FindsTheChipOnIntelAndArm) {
  EXPECT_EQ(chip_in_cpuinfo("cpu family\t: 6\nmodel\t\t: 106\nmodel name\t: Xeon @ 2.6GHz\n"),
            "Xeon @ 2.6GHz");
  EXPECT_EQ(chip_in_cpuinfo("processor\t: 0\nCPU implementer\t: 0x41\nCPU part\t: 0xd4f\n"),
            "Arm implementer 0x41 part 0xd4f");
  EXPECT_EQ(chip_in_cpuinfo(""), "");
}

}  // namespace
}  // namespace moebench::test
