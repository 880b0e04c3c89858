#include "comm/shm/moe/row_pipeline.hpp"

#include <algorithm>
#include <utility>

namespace moebench {
namespace {

constexpr int dispatch_tag = 2;
constexpr int combine_tag = 3;

}  // namespace

void RowPipeline::list_relayed(const std::function<void(std::size_t, std::size_t)>& list) {
  const std::span<const NodeMessage> incoming = relay_.incoming();
  steps_.clear();
  for (std::size_t first = 0, items = 0; items < relay_.relayed_rows(); first += step_rows_) {
    for (std::size_t i = 0; i < incoming.size(); ++i) {
      const std::size_t end = std::min(first + step_rows_, incoming[i].tokens.size());
      if (end <= first) continue;
      for (std::size_t row = first; row < end; ++row) list(i, row);
      items += end - first;
      steps_.push_back({i, end, items});
    }
  }
}

void RowPipeline::send_tokens(const Rows& rows, std::size_t tokens, const Work& make) {
  messages_.start({relay_.outgoing(), rows.forwarded}, {relay_.incoming(), rows.relayed},
                  rows.row_bytes, rows.piece_bytes, dispatch_tag);
  for (std::size_t first = 0; first < tokens; first += step_rows_) {
    const std::size_t end = std::min(first + step_rows_, tokens);
    make(first, end);
    for (std::size_t i = 0; i < relay_.outgoing().size(); ++i)
      messages_.send(i, rows_among(i, end));
    messages_.poll();
  }
}

void RowPipeline::receive_relayed(const Work& use) {
  for (std::size_t done = 0; const Step& step : steps_) {
    messages_.await(step.message, step.rows);
    use(std::exchange(done, step.items), step.items);
    messages_.poll();
  }
  messages_.finish();
}

void RowPipeline::send_relayed(const Rows& rows, const Work& make) {
  messages_.start({relay_.incoming(), rows.relayed}, {relay_.outgoing(), rows.forwarded},
                  rows.row_bytes, rows.piece_bytes, combine_tag);
  for (std::size_t done = 0; const Step& step : steps_) {
    make(std::exchange(done, step.items), step.items);
    messages_.send(step.message, step.rows);
    messages_.poll();
  }
}

void RowPipeline::receive_tokens(std::size_t tokens, const Work& use) {
  for (std::size_t first = 0; first < tokens; first += step_rows_) {
    const std::size_t end = std::min(first + step_rows_, tokens);
    for (std::size_t i = 0; i < relay_.outgoing().size(); ++i)
      messages_.await(i, rows_among(i, end));
    use(first, end);
    messages_.poll();
  }
  messages_.finish();
}

std::size_t RowPipeline::rows_among(std::size_t message, std::size_t tokens) const {
  const std::span<const std::int32_t> listed = relay_.outgoing()[message].tokens;
  return std::ranges::lower_bound(listed, static_cast<std::int32_t>(tokens)) - listed.begin();
}

}  // namespace moebench
