#include "measure/device/timer.hpp"

namespace moebench {

std::size_t Timer::begin(std::string_view name, Queue& queue) {
  if (used_ == spans_.size()) spans_.emplace_back();
  Span& span = spans_[used_];
  if (span.queue != &queue) span = {name, &queue, queue.make_event(), queue.make_event()};
  span.name = name;
  queue.record(*span.start);
  return used_++;
}

std::map<std::string, double> Timer::take() {
  std::map<std::string, double> figures;
  for (std::size_t i = 0; i < used_; ++i) {
    spans_[i].end->wait();
    figures[std::string(spans_[i].name)] += spans_[i].end->us_since(*spans_[i].start);
  }
  for (const auto& [name, value] : notes_) figures[std::string(name)] += value;
  used_ = 0;
  notes_.clear();
  return figures;
}

}  // namespace moebench
