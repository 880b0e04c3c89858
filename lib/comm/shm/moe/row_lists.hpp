#pragma once

#include <vector>

#include "base/thread_pool.hpp"
#include "kernels/cpu/rows.hpp"
#include "moebench/types.hpp"

// The work of a dispatch or a combine, listed first, so that it can be cut into pieces for the
// network and into shares for threads. What run() has stored is ordered before later stores.
namespace moebench {

enum class RowStores {
  /// Whole rows, by the C library.
  plain,
  /// Line by line, each asked for ahead of its store.
  prefetched,
  /// Past the caches.
  streaming,
};

/// Rows, each with the places to which it is copied.
class RowCopies {
 public:
  RowCopies(const MoeShape& shape, ThreadPool& threads) : shape_(shape), threads_(threads) {}

  /// The sources to come are either `tokens`, which may need a cast, or dispatched rows.
  void reset(bool tokens, RowStores stores);
  void add_target(std::byte* target) { targets_.push_back(target); }
  /// Makes an item of this row and the targets since the last.
  void close(const std::byte* source) { items_.push_back({source, targets_.size()}); }

  std::size_t size() const { return items_.size(); }
  void run(std::size_t first, std::size_t end) const;
  void run() const { run(0, size()); }

 private:
  struct Item {
    const std::byte* source;
    std::size_t targets_end;
  };

  /// Empty from `end` on.
  cpu::RowCopy item(std::size_t index, std::size_t end) const;
  void copy_share(std::size_t first, std::size_t end) const;
  void cast_and_stream(std::size_t first, std::size_t end) const;

  MoeShape shape_;
  ThreadPool& threads_;
  bool casts_ = false;
  RowStores stores_ = RowStores::plain;
  std::vector<Item> items_;
  std::vector<std::byte*> targets_;
};

/// Sums, each with its terms.
class RowSums {
 public:
  RowSums(const MoeShape& shape, ThreadPool& threads) : shape_(shape), threads_(threads) {}

  /// Streamed sums can neither be partial nor have partial terms.
  void reset(RowStores stores);
  void add_row(const std::byte* row, float weight) {
    rows_.push_back(row);
    weights_.push_back(weight);
  }
  void add_partial(const std::byte* partial) { partials_.push_back(partial); }
  /// Makes an item of the terms since the last. A `partial` sum is left in FP32.
  void close(std::byte* out, bool partial = false) {
    items_.push_back({out, partial, rows_.size(), partials_.size()});
  }

  std::size_t size() const { return items_.size(); }
  void run(std::size_t first, std::size_t end) const;
  void run() const { run(0, size()); }

 private:
  struct Item {
    std::byte* out;
    bool partial;
    std::size_t rows_end;
    std::size_t partials_end;
  };

  /// Empty from `end` on.
  cpu::RowSum item(std::size_t index, std::size_t end) const;

  MoeShape shape_;
  ThreadPool& threads_;
  bool streams_ = false;
  std::vector<Item> items_;
  std::vector<const std::byte*> rows_;
  std::vector<float> weights_;
  std::vector<const std::byte*> partials_;
};

}  // namespace moebench
