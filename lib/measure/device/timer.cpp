#include "measure/device/timer.hpp"

#include <span>

namespace moebench {

std::size_t Timer::begin(std::string_view name, Queue& queue) {
  if (used_ == spans_.size()) spans_.emplace_back();
  Span& span = spans_[used_];
  if (span.queue != &queue) span = {name, &queue, queue.make_event(), queue.make_event()};
  span.name = name;
  queue.record(*span.start);
  return used_++;
}

Timer::Timeline Timer::timeline(std::string_view whole) const {
  Timeline times;
  const Span* origin = nullptr;
  for (const Span& span : std::span(spans_).first(used_)) {
    if (span.name == whole) {
      origin = &span;
    } else if (origin != nullptr && span.queue == origin->queue) {
      for (const Event* event : {span.start.get(), span.end.get()})
        times[std::string(span.name)].push_back(event->us_since(*origin->start));
    }
  }
  return times;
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
