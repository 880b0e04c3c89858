#include "sim/cuda/handles.hpp"
#include "sim/cuda/scheduler.hpp"

namespace moebench::sim {

struct Event {
  int device = 0;
  bool timed = true;
  Point point;
  /// Each recording has a stamp of its own, set when the stream gets there.
  std::shared_ptr<Clock::time_point> stamp;
  CapturePoint captured;
};

namespace {

struct Graph {
  int device = 0;
  std::vector<GraphNode> nodes;
};

using Events = Handles<cudaEvent_t, Event>;
using Graphs = Handles<cudaGraph_t, Graph>;
using Executables = Handles<cudaGraphExec_t, Graph>;

void record(Event& event, Stream& stream) {
  event.captured = stream.captured;
  if (stream.captured.capture) return;
  event.stamp = std::make_shared<Clock::time_point>();
  stream.submit([stamp = event.stamp] { *stamp = Clock::now(); });
  event.point = stream.end();
}

/// The end of a stream's work, for the host to wait on.
Point host_view(cudaStream_t handle) {
  Stream& stream = stream_of(handle);
  if (stream.captured.capture) {
    spoil(*stream.captured.capture, cudaErrorStreamCaptureUnsupported,
          "the stream is being captured");
  }
  return stream.end();
}

Event host_view(cudaEvent_t handle) {
  const Event& event = *Events::get(handle);
  if (event.captured.capture)
    spoil(*event.captured.capture, cudaErrorCapturedEvent, "the event was recorded in a capture");
  return event;
}

void poll(const Point& point) {
  if (!point.poll()) throw Refusal{cudaErrorNotReady};
}

bool is_open(const Capture& capture) { return capture.origin != nullptr; }

}  // namespace

cudaError_t launch(cudaStream_t stream, dim3 grid, dim3 block, std::size_t shared_bytes,
                   std::function<void()> run_grid) {
  return cuda_call("cudaLaunchKernel", [&] {
    const std::size_t threads = std::size_t{block.x} * block.y * block.z;
    require(threads >= 1 && threads <= 1024 && block.z <= 64, cudaErrorInvalidConfiguration,
            "a block has 1 to 1024 threads");
    require(grid.x - 1 < INT32_MAX && grid.y - 1 < 65535 && grid.z - 1 < 65535,
            cudaErrorInvalidConfiguration, "the grid is empty or too large");
    require(shared_bytes <= 48 << 10, cudaErrorInvalidValue,
            "a block has at most 48 KiB of shared memory");
    require(stream_of(stream).device == current_device(), cudaErrorInvalidResourceHandle,
            "the stream belongs to another device than the current one");
    stream_of(stream).submit(std::move(run_grid));
  });
}

}  // namespace moebench::sim

using namespace moebench::sim;

cudaError_t cudaStreamCreateWithFlags(cudaStream_t* stream, unsigned flags) {
  return cuda_call(__func__, [&] {
    *stream = reinterpret_cast<cudaStream_t>(&make_stream(flags != cudaStreamNonBlocking));
  });
}

cudaError_t cudaStreamDestroy(cudaStream_t stream) {
  return cuda_call(__func__, [&] {
    require(stream != nullptr, cudaErrorInvalidResourceHandle, "that is the default stream");
    stream_of(stream).close();
  });
}

cudaError_t cudaStreamQuery(cudaStream_t stream) {
  return cuda_call(__func__, [&] { poll(host_view(stream)); });
}

cudaError_t cudaStreamSynchronize(cudaStream_t stream) {
  return cuda_call(__func__, [&] { host_view(stream).wait(); });
}

cudaError_t cudaDeviceSynchronize() { return cuda_call(__func__, synchronize_device); }

cudaError_t cudaStreamWaitEvent(cudaStream_t handle, cudaEvent_t event_handle, unsigned flags) {
  return cuda_call(__func__, [&] {
    require(flags == 0, cudaErrorInvalidValue, "external waits are not simulated");
    Stream& stream = stream_of(handle);
    const Event& event = *Events::get(event_handle);
    const std::shared_ptr<Capture> own = stream.captured.capture;
    const std::shared_ptr<Capture> other = event.captured.capture;
    if (!other) {
      if (own && event.stamp)
        spoil(*own, cudaErrorStreamCaptureIsolation, "the event is from outside the capture");
      return stream.submit({}, {event.point});
    }
    require(is_open(*other), cudaErrorInvalidValue, "the event's capture has ended");
    if (own && own != other)
      spoil(*own, cudaErrorStreamCaptureMerge, "the event is from another capture");
    stream.captured.capture = other;
    stream.captured.nodes.insert(event.captured.nodes.begin(), event.captured.nodes.end());
  });
}

cudaError_t cudaEventCreateWithFlags(cudaEvent_t* event, unsigned flags) {
  return cuda_call(__func__, [&] {
    *event = Events::add(Event{current_device(), (flags & cudaEventDisableTiming) == 0});
  });
}

cudaError_t cudaEventCreate(cudaEvent_t* event) {
  return cudaEventCreateWithFlags(event, cudaEventDefault);
}

cudaError_t cudaEventDestroy(cudaEvent_t event) {
  return cuda_call(__func__, [&] { Events::remove(event); });
}

cudaError_t cudaEventRecordWithFlags(cudaEvent_t event_handle, cudaStream_t handle,
                                     unsigned flags) {
  return cuda_call("cudaEventRecord", [&] {
    Stream& stream = stream_of(handle);
    const std::shared_ptr<Event> event = Events::get(event_handle);
    require(event->device == stream.device, cudaErrorInvalidResourceHandle,
            "the event and the stream belong to different devices");
    if (flags != cudaEventRecordExternal) return record(*event, stream);
    require(stream.captured.capture != nullptr, cudaErrorIllegalState,
            "cudaEventRecordExternal is for captures only");
    stream.capture({.event = event});
  });
}

cudaError_t cudaEventRecord(cudaEvent_t event, cudaStream_t stream) {
  return cudaEventRecordWithFlags(event, stream, cudaEventRecordDefault);
}

cudaError_t cudaEventQuery(cudaEvent_t event) {
  return cuda_call(__func__, [&] { poll(host_view(event).point); });
}

cudaError_t cudaEventSynchronize(cudaEvent_t event) {
  return cuda_call(__func__, [&] { host_view(event).point.wait(); });
}

cudaError_t cudaEventElapsedTime(float* milliseconds, cudaEvent_t start, cudaEvent_t end) {
  return cuda_call(__func__, [&] {
    const Event first = host_view(start);
    const Event last = host_view(end);
    require(first.stamp && last.stamp && first.timed && last.timed && first.device == last.device,
            cudaErrorInvalidResourceHandle, "both events must be timed and recorded on one device");
    require(first.point.reached() && last.point.reached(), cudaErrorNotReady,
            "an event has not completed");
    *milliseconds = std::chrono::duration<float, std::milli>(*last.stamp - *first.stamp).count();
  });
}

cudaError_t cudaStreamBeginCapture(cudaStream_t handle, cudaStreamCaptureMode mode) {
  return cuda_call(__func__, [&] {
    Stream& stream = stream_of(handle);
    require(!stream.is_default, cudaErrorStreamCaptureUnsupported,
            "the default stream cannot be captured");
    require(!stream.captured.capture, cudaErrorIllegalState, "the stream is being captured");
    const auto thread =
        mode == cudaStreamCaptureModeRelaxed ? std::thread::id() : std::this_thread::get_id();
    stream.captured = {std::make_shared<Capture>(Capture{&stream, thread})};
  });
}

cudaError_t cudaStreamIsCapturing(cudaStream_t stream, cudaStreamCaptureStatus* status) {
  return cuda_call(__func__, [&] {
    *status = stream_of(stream).captured.capture ? cudaStreamCaptureStatusActive
                                                 : cudaStreamCaptureStatusNone;
  });
}

cudaError_t cudaStreamEndCapture(cudaStream_t handle, cudaGraph_t* graph) {
  return cuda_call(__func__, [&] {
    *graph = nullptr;
    Stream& origin = stream_of(handle);
    const CapturePoint end = origin.captured;
    require(end.capture != nullptr, cudaErrorIllegalState, "the stream is not being captured");
    require(end.capture->origin == &origin, cudaErrorStreamCaptureUnmatched,
            "the capture began in another stream");
    for (const auto& stream : all_streams()) {
      if (stream->captured.capture == end.capture) stream->captured = {};
    }
    end.capture->origin = nullptr;
    Graph result{origin.device, std::move(end.capture->nodes)};
    if (end.capture->spoilt) throw Refusal{cudaErrorStreamCaptureInvalidated};
    require(end.nodes.size() == result.nodes.size(), cudaErrorStreamCaptureUnjoined,
            "the first stream does not wait for all work of the others");
    *graph = Graphs::add(std::move(result));
  });
}

cudaError_t cudaGraphInstantiateWithFlags(cudaGraphExec_t* executable, cudaGraph_t graph,
                                          unsigned long long /*flags*/) {
  return cuda_call(__func__, [&] { *executable = Executables::add(*Graphs::get(graph)); });
}

cudaError_t cudaGraphUpload(cudaGraphExec_t executable, cudaStream_t stream) {
  return cuda_call(__func__, [&] {
    Executables::get(executable);
    stream_of(stream);
  });
}

cudaError_t cudaGraphLaunch(cudaGraphExec_t executable, cudaStream_t handle) {
  return cuda_call(__func__, [&] {
    const Graph& graph = *Executables::get(executable);
    Stream& stream = *host_view(handle).stream;
    require(graph.device == stream.device, cudaErrorInvalidValue,
            "the graph and the stream belong to different devices");
    for (const GraphNode& node : graph.nodes) {
      if (node.event) {
        record(*node.event, stream);
      } else {
        stream.submit(node.work);
      }
    }
  });
}

cudaError_t cudaGraphDestroy(cudaGraph_t graph) {
  return cuda_call(__func__, [&] { Graphs::remove(graph); });
}

cudaError_t cudaGraphExecDestroy(cudaGraphExec_t executable) {
  return cuda_call(__func__, [&] { Executables::remove(executable); });
}
