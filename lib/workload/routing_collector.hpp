#pragma once

#include <map>
#include <set>
#include <span>

#include "text/line_reader.hpp"
#include "workload/routing_file.hpp"

namespace moebench {

inline constexpr std::int64_t last_layer = 1'000'000;
/// Far above any real count, and low enough that sums stay finite.
inline constexpr double largest_count = 1e28;

/// Where a record of a routing file is, and what it is filed under.
struct RoutingKey {
  std::size_t line = 0;
  std::optional<std::int64_t> layer;
  /// For a trace only the selected labels, since its other columns differ from token to token.
  std::vector<Label> labels;
};

/// Checks the records of a routing file, whatever its format, and keeps the selected ones.
class RoutingCollector {
 public:
  RoutingCollector(std::string name, Selection selection);

  bool selects(std::string_view label) const;
  /// Throws unless every selected label is among `names`.
  void expect_labels(std::span<const std::string> names, std::size_t line) const;
  /// Which of these columns or members numbers the layers.
  std::optional<std::size_t> find_layer(std::span<const std::string> names) const;

  /// Every expert's count. Records without a layer are numbered from 0 as they are selected.
  void add_counts(RoutingKey key, std::span<const double> counts);
  void add_count(const RoutingKey& key, std::int64_t expert, double count);
  void add_token(const RoutingKey& key, std::span<const std::int64_t> ids);

  /// Throws if the selection is empty, all zero or ambiguous.
  RoutingFile finish();

 private:
  struct Candidate {
    RoutingKey key;
    RoutingLayer layer;
  };
  /// A candidate that is gathered from many records.
  struct Gathered {
    RoutingLayer* layer;
    std::vector<double> sums;
  };

  void check_count(std::size_t line, std::size_t expert, double count) const;
  void note_expert(std::size_t line, std::int64_t expert);
  void note_stored(std::size_t line, std::size_t bytes);
  bool labels_match(const RoutingKey& key);
  bool layer_matches(const RoutingKey& key);
  /// The selected layer that gathers such records, or null.
  Gathered* layer_for(const RoutingKey& key);
  RoutingLayer& add_candidate(const RoutingKey& key);
  void add_load(Gathered& layer, std::size_t line, std::size_t expert, double load);
  std::set<std::string> values_among_candidates(std::string_view label) const;
  std::vector<int> layers_seen() const;
  [[noreturn]] void refuse_layerless() const;
  [[noreturn]] void refuse_empty() const;
  [[noreturn]] void refuse_ambiguous() const;

  Selection selection_;
  RoutingFile file_;
  std::deque<Candidate> candidates_;
  std::map<std::string, Gathered> gathered_;
  RoutingKey latest_key_;
  Gathered* latest_ = nullptr;
  std::vector<bool> is_named_;
  std::size_t stored_bytes_ = 0;
  std::int64_t unnumbered_rows_ = 0;
  // What was on offer, for messages.
  std::size_t first_line_ = 0;
  bool has_layers_ = false;
  std::vector<bool> layers_seen_;
  std::vector<std::set<std::string>> values_seen_;
};

void collect_table(LineReader lines, RoutingCollector& collector);
void collect_json(LineReader& lines, RoutingCollector& collector);

}  // namespace moebench
