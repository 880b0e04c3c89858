#pragma once

#include <functional>
#include <memory>

#include "moebench/memory.hpp"

namespace moebench {

/// A point in a queue's work. It may be recorded again; it then means the new point.
class Event {
 public:
  virtual ~Event() = default;
  /// Does not block.
  virtual bool done() const = 0;
  /// Blocks until the event is done.
  virtual void wait() const = 0;
  /// Both events are done and come from one device.
  virtual double us_since(const Event& earlier) const = 0;
};

/// How a sample's operations reach the device.
struct Launch {
  /// All are queued before any starts, so that the cost of launching them stays out.
  bool gated = false;
  /// They are captured once and then replayed.
  bool graph = false;
};

/// Runs work in the order given, as a CUDA stream does. Only synchronize() need block.
class Queue {
 public:
  virtual ~Queue() = default;

  /// For queuing work; null on the host.
  virtual Stream stream() { return nullptr; }
  virtual std::unique_ptr<Event> make_event() = 0;
  virtual void record(Event& event) = 0;
  /// Later work on this queue waits for `event`, as it is recorded now.
  virtual void wait_for(const Event& event) = 0;
  /// Host code runs in its turn. On a GPU `work` runs at once, to queue something on the stream.
  virtual void submit(std::function<void(Stream)> work) = 0;
  /// Holds the queue up without using the device's memory.
  virtual void sleep(double seconds) = 0;
  /// Arithmetic that occupies the device for a time proportional to `units`.
  virtual void compute(std::size_t units) = 0;
  /// Blocks until all work so far is done, and throws what that work threw.
  virtual void synchronize() = 0;

  /// Work queued after hold() waits for release(), and must not block the caller. A queue whose
  /// work costs nothing to launch need not wait.
  virtual void hold() {}
  virtual void release() {}
  /// Whether the last hold ended by itself, before its release.
  virtual bool slipped() const { return false; }
  /// Returns a function that queues what `work` queues here, each time it is called. `work`
  /// records no events.
  virtual std::function<void()> capture(std::function<void()> work) { return work; }
};

}  // namespace moebench
