#include "comm/cuda/nccl_comm.hpp"

#include <algorithm>
#include <cstdlib>
#include <future>
#include <thread>

#include "base/blocks.hpp"
#include "base/error.hpp"
#include "base/strings.hpp"
#include "base/units.hpp"

static_assert(NCCL_VERSION_CODE >= NCCL_VERSION(2, 17, 0), "moebench needs NCCL 2.17 or later");

namespace moebench {
namespace {

int library_version() {
  int version = 0;
  ncclGetVersion(&version);
  return version;
}

std::string cause_of(ncclResult_t result, ncclComm_t comm) {
  const char* last = ncclGetLastError(comm);
  const std::string detail = one_line(trim(last != nullptr ? last : ""));
  return fmt::format("{}{}{}; NCCL_DEBUG=WARN tells more", ncclGetErrorString(result),
                     detail.empty() ? "" : ": ", detail);
}

}  // namespace

int usable_nccl_version() { return std::min(library_version(), NCCL_VERSION_CODE); }

bool nccl_launches_from_threads() {
  const char* blocking = std::getenv("NCCL_COMM_BLOCKING");
  return library_version() >= NCCL_VERSION(2, 23, 0) && blocking != nullptr &&
         to_integer(blocking) == 0;
}

std::string nccl_version_text() {
  const int version = library_version();
  return fmt::format("{}.{}.{}", version / 10000, version / 100 % 100, version % 100);
}

NcclComm::NcclComm(const MpiRanks& comm, const Poller& poller, int blocks,
                   GraphMemory& graph_memory)
    : poller_(poller),
      graph_memory_(graph_memory),
      world_ranks_(comm.world_ranks().begin(), comm.world_ranks().end()) {
  ncclUniqueId id{};
  if (comm.rank() == 0) check(ncclGetUniqueId(&id), "ncclGetUniqueId");
  check_mpi(MPI_Bcast(&id, sizeof id, MPI_BYTE, 0, comm.handle()), "MPI_Bcast");
  ncclConfig_t config = NCCL_CONFIG_INITIALIZER;
  if (blocks > 0) config.maxCTAs = blocks;
  try {
    finish(ncclCommInitRankConfig(&handle_, comm.size(), id, comm.rank(), &config),
           "ncclCommInitRankConfig");
  } catch (const Error&) {
    abort();
    throw;
  }
}

NcclComm::~NcclComm() {
  spare_windows_.clear();
  try {
    if (may_free_collectively()) {
      finish(ncclCommFinalize(handle_), "ncclCommFinalize");
      ncclCommDestroy(std::exchange(handle_, nullptr));
    }
  } catch (const std::exception&) {  // NOLINT(bugprone-empty-catch): aborting is all that is left
  }
  abort();
}

void NcclComm::abort() noexcept {
  if (handle_ == nullptr) return;
  try {
    // An abort can hang on a broken GPU, and the failure has yet to reach the caller.
    std::packaged_task<void()> task([handle = handle_] { ncclCommAbort(handle); });
    const std::future<void> aborted = task.get_future();
    std::thread(std::move(task)).detach();
    aborted.wait_for(std::chrono::seconds(10));
  } catch (const std::exception&) {
    // There is no thread to be had.
    ncclCommAbort(handle_);
  }
}

std::vector<int> NcclComm::ranks_of(const MpiRanks& part) const {
  std::vector<int> ranks;
  for (const int rank : part.world_ranks())
    ranks.push_back(static_cast<int>(std::ranges::find(world_ranks_, rank) - world_ranks_.begin()));
  return ranks;
}

void NcclComm::check(ncclResult_t result, const char* call) const {
  if (result == ncclSuccess || result == ncclInProgress) return;
  throw RunError("{} failed: {}", call, cause_of(result, handle_));
}

bool NcclComm::settled() const {
  ncclResult_t state = ncclSuccess;
  check(ncclCommGetAsyncError(handle_, &state), "ncclCommGetAsyncError");
  if (state == ncclSuccess || state == ncclInProgress) return state == ncclSuccess;
  throw RunError("{} failed asynchronously: {}", last_call_, cause_of(state, handle_));
}

void NcclComm::finish(ncclResult_t result, const char* call) {
  last_call_ = call;
  check(result, call);
  if (!settled()) poller_.until(call, [this] { return settled(); });
}

void NcclComm::group(const std::function<void()>& messages) {
  messages();
  close_group();
}

void NcclComm::close_group() {
  if (std::exchange(group_open_, false))
    finish(ncclGroupEnd(), "a group of ncclSend, ncclRecv or collectives");
}

// Only once there is a message: in NCCL 2.19 to 2.25 an empty group follows a stale pointer.
void NcclComm::open_group() {
  if (!std::exchange(group_open_, true)) check(ncclGroupStart(), "ncclGroupStart");
}

void NcclComm::send(const std::byte* data, std::size_t bytes, int to, Stream stream) {
  if (bytes == 0) return;
  graph_memory_.note(data, stream);
  open_group();
  check(ncclSend(data, bytes, ncclUint8, to, handle_, stream), "ncclSend");
}

void NcclComm::receive(std::byte* data, std::size_t bytes, int from, Stream stream) {
  if (bytes == 0) return;
  graph_memory_.note(data, stream);
  open_group();
  check(ncclRecv(data, bytes, ncclUint8, from, handle_, stream), "ncclRecv");
}

Buffer NcclComm::allocate_window(std::size_t bytes) {
  auto fitting = spare_windows_.lower_bound(bytes);
  if (fitting == spare_windows_.end()) {
    spare_windows_.clear();
    fitting = spare_windows_.emplace(bytes, register_window(bytes));
  }
  const auto lent =
      std::make_shared<decltype(spare_windows_)::node_type>(spare_windows_.extract(fitting));
  return {lent->mapped().get(),
          [this, lent](std::byte* /*data*/) { spare_windows_.insert(std::move(*lent)); }};
}

Buffer NcclComm::allocate_registered([[maybe_unused]] std::size_t bytes) {
#if NCCL_VERSION_CODE >= NCCL_VERSION(2, 19, 0)
  if (usable_nccl_version() >= NCCL_VERSION(2, 19, 0)) {
    const std::size_t size = std::max<std::size_t>(bytes, 1);
    void* memory = nullptr;
    void* registration = nullptr;
    check(ncclMemAlloc(&memory, size), ("ncclMemAlloc of " + format_bytes(size)).c_str());
    finish(ncclCommRegister(handle_, memory, size, &registration), "ncclCommRegister");
    return {static_cast<std::byte*>(memory), [this, registration, size](std::byte* data) {
              if (!may_free_collectively()) return;
              // With NCCL_LOCAL_REGISTER=0 there is none.
              if (registration != nullptr) ncclCommDeregister(handle_, registration);
              graph_memory_.release({data, ncclMemFree}, size);
            }};
  }
#endif
  throw RunError("NCCL {} cannot register buffers; update it to 2.19", nccl_version_text());
}

Buffer NcclComm::register_window([[maybe_unused]] std::size_t bytes) {
#if NCCL_VERSION_CODE >= NCCL_VERSION(2, 27, 0)
  constexpr std::size_t alignment = 4 * kib;
  const std::size_t size = round_up(std::max<std::size_t>(bytes, 1), alignment);
  void* memory = nullptr;
  check(ncclMemAlloc(&memory, size), ("ncclMemAlloc of " + format_bytes(size)).c_str());
  // NCCL's own thread writes the handle, so it must stay put even if the wait throws.
  const auto window = std::make_shared<ncclWindow_t>();
  last_window_ = window;
  finish(ncclCommWindowRegister(handle_, memory, size, window.get(), NCCL_WIN_COLL_SYMMETRIC),
         "ncclCommWindowRegister");
  return {
      static_cast<std::byte*>(memory), [this, window, size](std::byte* data) {
        if (!may_free_collectively()) return;
        try {
          // Where windows are unsupported, registering succeeds and gives none.
          if (*window != nullptr)
            finish(ncclCommWindowDeregister(handle_, *window), "ncclCommWindowDeregister");
          graph_memory_.release({data, ncclMemFree}, size);
        } catch (const std::exception&) {  // NOLINT(bugprone-empty-catch): the next call fails too
        }
      }};
#else
  throw RunError("NCCL {} has no symmetric windows", nccl_version_text());
#endif
}

NcclComms::NcclComms(const MpiRanks& world, const Poller& poller, int blocks,
                     GraphMemory& graph_memory)
    : poller_(poller), blocks_(blocks), graph_memory_(graph_memory) {
  of(world);
}

NcclComms::~NcclComms() {
  while (!comms_.empty()) comms_.pop_back();
}

void NcclComms::probe() const {
  for (const auto& comm : comms_) comm->probe();
}

NcclComm& NcclComms::of(const MpiRanks& comm) {
  const std::span<const int> wanted = comm.world_ranks();
  for (const auto& known : comms_) {
    const std::span<const int> ranks = known->world_ranks();
    if (std::equal(ranks.begin(), ranks.end(), wanted.begin(), wanted.end())) return *known;
  }
  return *comms_.emplace_back(std::make_unique<NcclComm>(comm, poller_, blocks_, graph_memory_));
}

}  // namespace moebench
