#pragma once

#include <memory>

#include "measure/device/queue.hpp"

namespace moebench {

/// A queue whose work runs at once on the calling thread. Its events read the host's clock.
std::unique_ptr<Queue> make_inline_queue();

/// A queue with a thread of its own, which sleeps when idle. `on_close` runs as it is destroyed.
std::unique_ptr<Queue> make_worker_queue(std::function<void(const Queue*)> on_close);

}  // namespace moebench
