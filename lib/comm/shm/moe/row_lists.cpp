#include "comm/shm/moe/row_lists.hpp"

#include "base/blocks.hpp"
#include "base/units.hpp"
#include "kernels/cpu/casts.hpp"
#include "kernels/cpu/reduce.hpp"

namespace moebench {
namespace {

/// Shares the items from `first` to `end` among the threads. `bytes` are those of all `items`.
template <class Work>
void share_items(ThreadPool& threads, std::size_t first, std::size_t end, std::size_t items,
                 std::size_t bytes, const Work& work) {
  // A share must outlast the waking of a thread, which takes tens of microseconds.
  constexpr std::size_t least_share_bytes = 512 * kib;
  if (first == end) return;
  threads.run(end - first, ceil_div(least_share_bytes * items, bytes + 1),
              [&](std::size_t from, std::size_t to) { work(first + from, first + to); });
}

}  // namespace

void RowCopies::reset(bool tokens, RowStores stores) {
  casts_ = tokens && shape_.casts();
  stores_ = stores;
  items_.clear();
  targets_.clear();
}

void RowCopies::run(std::size_t first, std::size_t end) const {
  share_items(threads_, first, end, size(), targets_.size() * shape_.dispatch_row_bytes(),
              [this](std::size_t from, std::size_t to) {
                const bool streams = stores_ == RowStores::streaming;
                if (casts_ && streams) {
                  cast_and_stream(from, to);
                } else {
                  copy_share(from, to);
                }
                if (streams) cpu::finish_streaming();
              });
}

cpu::RowCopy RowCopies::item(std::size_t index, std::size_t end) const {
  if (index >= end) return {};
  const std::size_t first = index == 0 ? 0 : items_[index - 1].targets_end;
  return {items_[index].source,
          std::span(targets_).subspan(first, items_[index].targets_end - first)};
}

void RowCopies::copy_share(std::size_t first, std::size_t end) const {
  const std::size_t bytes = shape_.dispatch_row_bytes();
  for (std::size_t i = first; i < end; ++i) {
    cpu::RowCopy copy = item(i, end);
    if (casts_ && !copy.destinations.empty()) {
      cpu::cast_row(copy.destinations[0], copy.source, shape_);
      copy = {copy.destinations[0], copy.destinations.subspan(1)};
    }
    if (copy.destinations.empty()) continue;
    const cpu::RowCopy next = item(i + 1, end);
    if (stores_ == RowStores::prefetched) {
      cpu::copy_by_lines(copy, next, bytes);
    } else {
      cpu::copy_to_all(copy.destinations, copy.source, bytes,
                       stores_ == RowStores::plain ? cpu::Stores::cached : cpu::Stores::streaming,
                       next.source);
    }
  }
}

void RowCopies::cast_and_stream(std::size_t first, std::size_t end) const {
  const std::size_t bytes = shape_.dispatch_row_bytes();
  std::vector<std::byte> ready(bytes);
  std::vector<std::byte> next(bytes);
  cpu::cast_row(ready.data(), items_[first].source, shape_);
  for (std::size_t i = first; i + 1 < end; ++i) {
    cpu::stream_while_casting(item(i, end).destinations, ready, next.data(), items_[i + 1].source,
                              shape_);
    ready.swap(next);
  }
  cpu::copy_to_all(item(end - 1, end).destinations, ready.data(), bytes, cpu::Stores::streaming);
}

void RowSums::reset(RowStores stores) {
  streams_ = stores == RowStores::streaming;
  items_.clear();
  rows_.clear();
  weights_.clear();
  partials_.clear();
}

void RowSums::run(std::size_t first, std::size_t end) const {
  share_items(threads_, first, end, size(), (rows_.size() + size()) * shape_.value_row_bytes(),
              [this](std::size_t from, std::size_t to) {
                for (std::size_t i = from; i < to; ++i) {
                  const cpu::RowSum sum = item(i, to);
                  const cpu::RowSum next = item(i + 1, to);
                  if (streams_) {
                    cpu::weighted_sum(items_[i].out, sum.rows, sum.weights, shape_.hidden,
                                      shape_.value_dtype(), cpu::Stores::streaming, next.rows);
                  } else {
                    cpu::sum_terms(items_[i].out, items_[i].partial, sum, next, shape_.hidden,
                                   shape_.value_dtype());
                  }
                }
                if (streams_) cpu::finish_streaming();
              });
}

cpu::RowSum RowSums::item(std::size_t index, std::size_t end) const {
  if (index >= end) return {};
  const Item before = index == 0 ? Item{} : items_[index - 1];
  const Item& own = items_[index];
  return {
      std::span(rows_).subspan(before.rows_end, own.rows_end - before.rows_end),
      weights_.data() + before.rows_end,
      std::span(partials_).subspan(before.partials_end, own.partials_end - before.partials_end)};
}

}  // namespace moebench
