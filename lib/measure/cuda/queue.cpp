#include "measure/cuda/queue.hpp"

#include <atomic>

#include "base/blocks.hpp"
#include "base/clock.hpp"
#include "kernels/cuda/control.hpp"

namespace moebench {
namespace {

class CudaEvent final : public Event {
 public:
  CudaEvent(const Poller& poller) : poller_(poller) {
    check_cuda(cudaEventCreateWithFlags(&handle_, cudaEventDefault), "cudaEventCreateWithFlags");
  }
  ~CudaEvent() override { cudaEventDestroy(handle_); }
  CudaEvent(const CudaEvent&) = delete;
  CudaEvent& operator=(const CudaEvent&) = delete;

  static cudaEvent_t handle_of(const Event& event) {
    return static_cast<const CudaEvent&>(event).handle_;
  }

  void record(cudaStream_t stream) {
    check_cuda(cudaEventRecordWithFlags(handle_, stream, cudaEventRecordDefault),
               "cudaEventRecordWithFlags");
    recorded_seconds_ = now_seconds();
  }

  bool done() const override {
    if (ready()) return true;
    // Callers poll with this, and must not do so for ever.
    poller_.check_waiting("the work before a CUDA event", recorded_seconds_);
    return false;
  }
  void wait() const override {
    poller_.until("the work before a CUDA event", [this] { return ready(); });
  }
  double us_since(const Event& earlier) const override {
    float milliseconds = 0;
    check_cuda(cudaEventElapsedTime(&milliseconds, handle_of(earlier), handle_),
               "cudaEventElapsedTime");
    return 1e3 * milliseconds;
  }

 private:
  bool ready() const { return is_ready(cudaEventQuery(handle_), "cudaEventQuery"); }

  const Poller& poller_;
  cudaEvent_t handle_ = nullptr;
  double recorded_seconds_ = 0;
};

struct Gate {
  std::uint64_t releases;
  cuda::FailureWord gave_up;
};

}  // namespace

CudaQueue::CudaQueue(const Poller& poller, int sms, std::function<void(const CudaQueue*)> on_close)
    : poller_(poller), sms_(sms), on_close_(std::move(on_close)) {
  check_cuda(cudaStreamCreateWithFlags(&stream_, cudaStreamNonBlocking),
             "cudaStreamCreateWithFlags");
}

CudaQueue::~CudaQueue() {
  release();
  cudaStreamDestroy(stream_);
  if (on_close_) on_close_(this);
}

void CudaQueue::copy(void* to, const void* from, std::size_t bytes) {
  if (bytes == 0) return;
  check_cuda(cudaMemcpyAsync(to, from, bytes, cudaMemcpyDefault, stream()), "cudaMemcpyAsync");
}

std::unique_ptr<Event> CudaQueue::make_event() { return std::make_unique<CudaEvent>(poller_); }

void CudaQueue::record(Event& event) { static_cast<CudaEvent&>(event).record(stream()); }

void CudaQueue::wait_for(const Event& event) {
  check_cuda(cudaStreamWaitEvent(stream(), CudaEvent::handle_of(event), 0), "cudaStreamWaitEvent");
}

void CudaQueue::sleep(double seconds) {
  check_cuda(cuda::sleep(stream(), static_cast<std::uint64_t>(1e9 * seconds)), "the sleep kernel");
}

void CudaQueue::compute(std::size_t units) {
  // A GPU's links are faster than a host's memory by about as much as this shortens a unit.
  constexpr std::size_t units_a_microsecond = 8192;
  check_cuda(cuda::compute(stream(), ceil_div(units, units_a_microsecond), sms_),
             "the compute kernel");
}

void CudaQueue::synchronize() {
  poller_.until_idle(stream_);
  used_ = false;
}

void CudaQueue::hold() {
  // A stream takes only so many launches before it blocks the caller, who could then never
  // release it. So the gate opens by itself in the end, and that is no failure.
  constexpr std::uint64_t most_nanoseconds = 5'000'000'000;
  if (!gate_) gate_ = allocate_pinned(sizeof(Gate));
  auto& gate = *reinterpret_cast<Gate*>(gate_.get());
  gate.gave_up = {};
  check_cuda(cuda::gate(stream(), &gate.releases, ++holds_, {most_nanoseconds, &gate.gave_up}),
             "the gate kernel");
}

void CudaQueue::release() {
  if (gate_) std::atomic_ref(reinterpret_cast<Gate*>(gate_.get())->releases).store(holds_);
}

bool CudaQueue::slipped() const {
  return gate_ &&
         reinterpret_cast<const Gate*>(gate_.get())->gave_up.failure != cuda::Failure::none;
}

std::function<void()> CudaQueue::capture(std::function<void()> work) {
  // NCCL's and MPI's own threads go on calling CUDA, which the global mode would forbid.
  check_cuda(cudaStreamBeginCapture(stream_, cudaStreamCaptureModeThreadLocal),
             "cudaStreamBeginCapture");
  work();
  cudaGraph_t graph = nullptr;
  check_cuda(cudaStreamEndCapture(stream_, &graph), "cudaStreamEndCapture");
  const std::shared_ptr<CUgraph_st> graph_owner(graph, cudaGraphDestroy);
  cudaGraphExec_t instance = nullptr;
  check_cuda(cudaGraphInstantiateWithFlags(&instance, graph, 0), "cudaGraphInstantiateWithFlags");
  const std::shared_ptr<CUgraphExec_st> replay(instance, cudaGraphExecDestroy);
  check_cuda(cudaGraphUpload(instance, stream_), "cudaGraphUpload");
  synchronize();
  return [this, replay] { check_cuda(cudaGraphLaunch(replay.get(), stream()), "cudaGraphLaunch"); };
}

}  // namespace moebench
