#pragma once

#include <map>
#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "measure/device/queue.hpp"

namespace moebench {

/// Collects the named phases and figures of one sample, so that the code being measured never
/// reads a clock. Names must outlive the sample; literals do.
class Timer {
 public:
  /// `host` is a queue whose events follow the host's clock.
  explicit Timer(Queue& host) : host_(host) {}

  /// Times `work` between two events on `queue`. Phases may nest, and those of one name add up.
  template <class Work>
  void phase(std::string_view name, Queue& queue, Work&& work) {
    const std::size_t index = begin(name, queue);
    work();
    end(index, queue);
  }

  /// The same in two halves. `index` is what begin() returned.
  std::size_t begin(std::string_view name, Queue& queue);
  void end(std::size_t index, Queue& queue) { queue.record(*spans_[index].end); }

  /// Times `work` by the host's clock.
  template <class Work>
  void phase(std::string_view name, Work&& work) {
    phase(name, host_, work);
  }

  /// A figure that is not a time. Those of one name add up.
  void note(std::string_view name, double value) { notes_.emplace_back(name, value); }

  /// For each name, the start and end of each phase, one after another.
  using Timeline = std::map<std::string, std::vector<double>>;
  /// Of the later phases on the queue of the phase `whole`, in microseconds from its start. Their
  /// events must be done.
  Timeline timeline(std::string_view whole) const;

  /// Waits for the events, returns microseconds and figures by name, and starts afresh.
  std::map<std::string, double> take();

 private:
  struct Span {
    std::string_view name;
    const Queue* queue = nullptr;
    std::unique_ptr<Event> start;
    std::unique_ptr<Event> end;
  };

  Queue& host_;
  /// Kept between samples, so that events are made during warm-up only.
  std::vector<Span> spans_;
  std::size_t used_ = 0;
  std::vector<std::pair<std::string_view, double>> notes_;
};

}  // namespace moebench
