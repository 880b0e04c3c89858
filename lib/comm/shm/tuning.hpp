#pragma once

#include <functional>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "base/clock.hpp"
#include "base/mpi/mpi_ranks.hpp"
#include "comm/api/device.hpp"
#include "moebench/comm.hpp"

namespace moebench {

/// Which variant, by its number, serves each size.
class SizeTable {
 public:
  using Names = std::span<const std::string_view>;

  explicit SizeTable(std::size_t variant = 0) : rows_{{0, variant}} {}
  /// "a 4K:b 1M:c" is a below 4K, b from there on, and c from 1M. Throws std::invalid_argument,
  /// which names the `key`.
  static SizeTable parse(std::string_view text, Names names, std::string_view key);
  std::string text(Names names) const;

  std::size_t at(std::size_t size) const {
    auto row = rows_.begin();
    while (row + 1 != rows_.end() && row[1].from <= size) ++row;
    return row->variant;
  }
  /// For this size and all larger ones.
  void set_from(std::size_t size, std::size_t variant);

 private:
  struct Row {
    std::size_t from;
    std::size_t variant;
  };
  std::vector<Row> rows_;
};

/// Throws std::invalid_argument, which names the `key`.
std::size_t parse_piece(const std::string& text, std::string_view key);
/// Noise must not decide, so a later rival has to beat the first clearly.
std::size_t winner_of(std::span<const double> times);

/// Makes a route's choices by a short measurement, alike on all of `ranks`.
class Tuner {
 public:
  Tuner(MpiRanks& ranks, const CommOptions& options, comm::Device& device)
      : ranks_(ranks), options_(options), device_(device) {}

  /// Throws std::invalid_argument if the caller fixed a choice that is neither one of `keys` nor of
  /// MoE, and Refusal if the ranks fixed different ones. Collective.
  void check_given(std::span<const std::string> keys) const;
  /// What the caller fixed, or else what was recorded before.
  std::optional<std::string> known(const std::string& key) const;
  void record(const std::string& key, const std::string& text) const {
    device_.record_choice(key, text);
  }

  /// Whether to go on measuring: no ranks share a core, and `seconds` have not passed since this
  /// was made. Collective.
  bool has_time(double seconds) const;
  /// The median time of each variant on its slowest rank. They take turns, and `seconds_of` runs
  /// one once. Collective.
  std::vector<double> compare(std::span<const std::size_t> variants, std::size_t rounds,
                              const std::function<double(std::size_t)>& seconds_of) const;
  /// Compares `sizes` of the pieces that cross between nodes. The first stays if the link is too
  /// slow for that. Collective.
  std::size_t fastest_piece(std::span<const std::size_t> sizes,
                            const std::function<double(std::size_t)>& seconds_of) const;

 private:
  MpiRanks& ranks_;
  const CommOptions& options_;
  comm::Device& device_;
  double start_ = now_seconds();
};

}  // namespace moebench
