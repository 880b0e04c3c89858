#include "series/primitives/cpu_backend.hpp"

#include "base/host_memory.hpp"
#include "kernels/series/cpu_series.hpp"

namespace moebench {
namespace {

template <class T>
class HostArray {
 public:
  explicit HostArray(std::size_t count) : count_(count), bytes_(allocate_host(count * sizeof(T))) {}
  std::span<T> values() const { return {reinterpret_cast<T*>(bytes_.get()), count_}; }

 private:
  std::size_t count_;
  Buffer bytes_;
};

class CpuRunner : public SeriesRunner {
 public:
  CpuRunner(const SeriesProblem& problem, ThreadPool& pool)
      : problem_(problem),
        pool_(pool),
        input_(problem.input_count()),
        statistics_(problem.statistics_count()),
        windows_(problem.windows_count()) {}

  std::span<float> input() override { return input_.values(); }
  SeriesOutput output() override { return {statistics_.values(), windows_.values()}; }
  void expect_run() override { pool_.start_polling(); }
  std::optional<double> run() override {
    run_on_cpu(problem_, input(), output(), pool_);
    return std::nullopt;
  }

 private:
  SeriesProblem problem_;
  ThreadPool& pool_;
  HostArray<float> input_;
  HostArray<double> statistics_;
  HostArray<float> windows_;
};

class CpuBackend : public SeriesBackend {
 public:
  explicit CpuBackend(std::size_t threads) : pool_(threads) {}

  std::unique_ptr<SeriesRunner> prepare(const SeriesProblem& problem) override {
    return std::make_unique<CpuRunner>(problem, pool_);
  }

 private:
  ThreadPool pool_;
};

}  // namespace

std::unique_ptr<SeriesBackend> make_cpu_backend(std::size_t threads) {
  return std::make_unique<CpuBackend>(threads);
}

}  // namespace moebench
