#include "kernels/series/cpu_series.hpp"

#include <numbers>

#include "base/blocks.hpp"
#include "base/units.hpp"
#include "kernels/series/pieces.hpp"

namespace moebench {
namespace {

/// Some ten microseconds of streaming, the least that is worth handing to another thread.
constexpr std::size_t piece_values = 32768;

/// Every series cut into even pieces, which are numbered through all the series.
class Cutting {
 public:
  struct Piece {
    std::size_t series;
    std::size_t first;
    std::size_t size;
  };

  Cutting(SeriesShape shape, std::size_t longest)
      : series_(shape.series), each_(ceil_div(shape.length, longest)), cuts_(shape.length, each_) {}

  std::size_t each() const { return each_; }
  std::size_t count() const { return series_ * each_; }
  std::size_t grain() const { return ceil_div(piece_values, cuts_.size(0)); }
  Piece operator[](std::size_t i) const {
    return {i / each_, cuts_.first(i % each_), cuts_.size(i % each_)};
  }

 private:
  std::size_t series_;
  std::size_t each_;
  Blocks cuts_;
};

/// Calls `finish` with each series' total of `sum` over its pieces.
template <class Sum, class Finish>
void reduce_series(SeriesShape shape, ThreadPool& pool, const Sum& sum, const Finish& finish) {
  const Cutting pieces(shape, piece_values);
  std::vector<decltype(sum(pieces[0]))> parts(pieces.each() > 1 ? pieces.count() : 0);
  pool.run(pieces.count(), pieces.grain(), [&](std::size_t first, std::size_t end) {
    for (std::size_t i = first; i < end; ++i) {
      if (parts.empty()) {
        finish(i, sum(Cutting::Piece{i, 0, shape.length}));
      } else {
        parts[i] = sum(pieces[i]);
      }
    }
  });
  for (std::size_t first = 0; first < parts.size(); first += pieces.each()) {
    for (std::size_t i = 1; i < pieces.each(); ++i) parts[first].add(parts[first + i]);
    finish(first / pieces.each(), parts[first]);
  }
}

void realized_fused(SeriesShape shape, std::span<const float> input, std::span<double> statistics,
                    ThreadPool& pool) {
  const auto sum = [&](const Cutting::Piece& piece) {
    const std::size_t at = piece.series * shape.length + piece.first;
    return tuned::realized_sums(input.subspan(at, piece.size), piece.first > 0 ? input[at - 1] : 0,
                                at);
  };
  reduce_series(shape, pool, sum, [&](std::size_t series, const tuned::RealizedSums& sums) {
    const std::span<double> out = statistics.subspan(series * realized::count);
    out[realized::variance] = sums.down + sums.up;
    out[realized::bipower] = std::numbers::pi / 2 * sums.bipower;
    out[realized::quarticity] = static_cast<double>(shape.length) / 3 * sums.fourth;
    out[realized::down] = sums.down;
    out[realized::up] = sums.up;
  });
}

template <class Finish>
void reduce_moments(SeriesShape shape, std::span<const float> x, std::span<const float> y,
                    ThreadPool& pool, const Finish& finish) {
  const auto sum = [&](const Cutting::Piece& piece) {
    const std::size_t at = piece.series * shape.length + piece.first;
    return tuned::moments(x.subspan(at, piece.size), y.subspan(at, piece.size));
  };
  reduce_series(shape, pool, sum, finish);
}

void regression_stats(SeriesShape shape, std::span<const float> input, std::span<double> statistics,
                      ThreadPool& pool) {
  reduce_moments(shape, input, input.subspan(input.size() / 2), pool,
                 [&](std::size_t series, const tuned::Moments& moments) {
                   const std::span<double> out = statistics.subspan(series * regression::count);
                   out[regression::mean_x] = moments.mean_x;
                   out[regression::mean_y] = moments.mean_y;
                   out[regression::xx] = moments.xx;
                   out[regression::xy] = moments.xy;
                   out[regression::yy] = moments.yy;
                 });
}

// The recursion keeps a series whole, so a long one is shared out by groups of parameter sets.
void garch_nll(const SeriesProblem& problem, std::span<const float> input,
               std::span<double> statistics, ThreadPool& pool) {
  const SeriesShape shape = problem.shape;
  const tuned::GarchTable table(problem.parameters);
  const auto evaluate = [&](std::size_t series, const tuned::Moments& moments, std::size_t first,
                            std::size_t sets) {
    tuned::garch_likelihoods(input.subspan(series * shape.length, shape.length), moments, table,
                             first, statistics.subspan(series * table.sets + first, sets));
  };
  const std::size_t group = tuned::garch_group_size();
  if (shape.length <= piece_values) {
    const std::size_t grain = ceil_div(4 * piece_values, shape.length * table.sets);
    return pool.run(shape.series, grain, [&](std::size_t first, std::size_t end) {
      for (std::size_t series = first; series < end; ++series) {
        const auto returns = input.subspan(series * shape.length, shape.length);
        const tuned::Moments moments = tuned::moments(returns, returns);
        for (std::size_t set = 0; set < table.sets; set += group)
          evaluate(series, moments, set, std::min(group, table.sets - set));
      }
    });
  }
  std::vector<tuned::Moments> moments(shape.series);
  reduce_moments(shape, input, input, pool,
                 [&](std::size_t series, const tuned::Moments& all) { moments[series] = all; });
  const std::size_t groups = ceil_div(table.sets, group);
  pool.run(shape.series * groups, 1, [&](std::size_t first, std::size_t end) {
    for (std::size_t i = first; i < end; ++i) {
      const std::size_t set = i % groups * group;
      evaluate(i / groups, moments[i / groups], set, std::min(group, table.sets - set));
    }
  });
}

void rolling_sumsq(const SeriesProblem& problem, std::span<const float> input,
                   std::span<float> windows, ThreadPool& pool) {
  const std::size_t outputs = problem.outputs_per_series();
  const Cutting pieces({problem.shape.series, outputs}, std::max(piece_values, 4 * problem.window));
  const bool stream = windows.size_bytes() > 4 * mib;
  pool.run(pieces.count(), pieces.grain(), [&](std::size_t first, std::size_t end) {
    for (std::size_t i = first; i < end; ++i) {
      const Cutting::Piece piece = pieces[i];
      tuned::rolling_sums(&input[piece.series * problem.shape.length + piece.first], problem.window,
                          windows.subspan(piece.series * outputs + piece.first, piece.size),
                          stream);
    }
    tuned::finish_rolling_sums();
  });
}

}  // namespace

void run_on_cpu(const SeriesProblem& problem, std::span<const float> input,
                const SeriesOutput& output, ThreadPool& pool) {
  switch (problem.primitive) {
    case Primitive::realized_fused:
      return realized_fused(problem.shape, input, output.statistics, pool);
    case Primitive::regression_stats:
      return regression_stats(problem.shape, input, output.statistics, pool);
    case Primitive::garch_nll:
      return garch_nll(problem, input, output.statistics, pool);
    case Primitive::rolling_sumsq:
      return rolling_sumsq(problem, input, output.windows, pool);
  }
}

}  // namespace moebench
