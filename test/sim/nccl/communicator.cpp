#include "sim/nccl/communicator.hpp"

#include <algorithm>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <utility>

#include "sim/cuda/allocations.hpp"
#include "sim/cuda/handles.hpp"

namespace moebench::sim {
namespace {

using Ranks = Handles<ncclComm_t, NcclRank>;

struct Library {
  /// Boards whose ids were made here and that not all ranks have opened yet.
  std::vector<std::unique_ptr<SharedPages>> offered;
  std::string last_error;
};

Library& library() { return immortal<Library>(); }

/// As in NCCL, NCCL_HOSTID stands for the host, and only its first reading counts.
std::size_t nccl_host() {
  static const std::optional<std::string> named = [] {
    const char* name = std::getenv("NCCL_HOSTID");
    return name != nullptr ? std::optional<std::string>(name) : std::nullopt;
  }();
  return named ? std::hash<std::string>()(*named) : host_id();
}

void finish_pending(NcclRank& self) {
  const NcclRank::Pending call = *std::exchange(self.pending, std::nullopt);
  if (self.held) std::exchange(self.held, nullptr)->awaits_nccl = false;
  call.finish();
}

/// Waits briefly, so that polling leaves the core to the other ranks.
bool becomes_ready(NcclRank& self) {
  const std::uint32_t heard = self.board().seats[self.rank].bell;
  if (self.pending->ready()) return true;
  driver().mutex.unlock();
  self.board().await_bell(self.rank, heard);
  driver().mutex.lock();
  return self.pending && self.pending->ready();
}

/// Begins a step that all ranks take, and returns the test of whether all have.
std::function<bool()> meet(const NcclRank& self) {
  const int step = ++self.board().seats[self.rank].steps;
  for (int peer = 0; peer < self.ranks; ++peer) self.board().ring_bell(peer);
  return [step, seats = std::span(self.board().seats).first(self.ranks)] {
    return std::all_of(seats.begin(), seats.end(),
                       [&](const Board::Seat& seat) { return seat.steps >= step; });
  };
}

void finish_joining(const NcclRank& self) {
  std::erase_if(library().offered, [&](const auto& pages) {
    return pages->address().inode == self.pages->address().inode;
  });
  const auto& seats = self.board().seats;
  for (int one = 0; one < self.ranks; ++one) {
    require(seats[one].ranks == self.ranks, ncclInvalidUsage, "the ranks disagree on their number");
    for (int other = 0; other < one; ++other) {
      require(seats[one].host != seats[other].host || seats[one].gpu != seats[other].gpu,
              ncclInvalidUsage, "two ranks use the same GPU");
    }
  }
  dump_topology(self);
}

void forget(ncclComm_t comm) {
  const std::shared_ptr<NcclRank> self = Ranks::get(comm);
  self->last_work.wait();
  for (void* window : self->windows) --find_allocation(window, 0)->users();
  for (const void* buffer : self->graph_buffers) --find_allocation(buffer, 0)->users();
  Ranks::remove(comm);
}

void require_no_graphs(const NcclRank& self) {
  self.last_work.wait();
  require(self.graph_token.use_count() == 1, ncclInvalidUsage,
          "NCCL would wait for ever for the graphs that use this communicator to be destroyed");
}

ncclResult_t refuse(const char* name, ncclResult_t code, const std::string& reason) {
  if (!reason.empty()) print_refusal(name, reason);
  library().last_error = reason;
  return code;
}

}  // namespace

void require(bool condition, ncclResult_t code, const char* reason) {
  if (!condition) throw NcclRefusal{code, reason};
}

ncclResult_t NcclRank::start(Pending call) {
  pending = std::move(call);
  if (!blocking) return ncclInProgress;
  while (!becomes_ready(*this)) continue;
  finish_pending(*this);
  return ncclSuccess;
}

void NcclRank::fail(ncclResult_t code, const std::string& reason) {
  {
    const std::lock_guard lock(driver().mutex);
    library().last_error = reason;
  }
  error = code;
  while (!aborted) board().await_bell(rank, board().seats[rank].bell);
}

std::shared_ptr<NcclRank> ready_rank(ncclComm_t comm) {
  std::shared_ptr<NcclRank> self = Ranks::get(comm);
  require(!self->pending, ncclInvalidArgument,
          "the call before is still ncclInProgress; poll ncclCommGetAsyncError first");
  require(!self->finalized, ncclInvalidArgument, "the communicator has been finalized");
  if (self->error != ncclSuccess) throw NcclRefusal{self->error};
  return self;
}

ncclResult_t nccl_call(const char* name, const std::function<ncclResult_t()>& body) {
  const std::lock_guard lock(driver().mutex);
  try {
    return body();
  } catch (const NcclRefusal& refusal) {
    return refusal.reason.empty() ? refusal.code : refuse(name, refusal.code, refusal.reason);
  } catch (const Refusal& refusal) {
    const bool misuse =
        refusal.code == cudaErrorInvalidValue || refusal.code == cudaErrorInvalidResourceHandle;
    return refuse(name, misuse ? ncclInvalidArgument : ncclUnhandledCudaError, refusal.reason);
  }
}

}  // namespace moebench::sim

using namespace moebench::sim;

ncclResult_t ncclGetVersion(int* version) {
  *version = NCCL_VERSION_CODE;
  return ncclSuccess;
}

const char* ncclGetErrorString(ncclResult_t result) {
  constexpr std::array meanings{"no error",       "unhandled cuda error", "unhandled system error",
                                "internal error", "invalid argument",     "invalid usage",
                                "remote error",   "in progress"};
  return static_cast<std::size_t>(result) < meanings.size() ? meanings[result] : "unknown error";
}

const char* ncclGetLastError(ncclComm_t /*comm*/) {
  thread_local std::string copy;
  const std::lock_guard lock(driver().mutex);
  copy = library().last_error;
  return copy.c_str();
}

ncclResult_t ncclGetUniqueId(ncclUniqueId* id) {
  return nccl_call(__func__, [&] {
    auto pages = SharedPages::make(SharedPages::whole_pages(sizeof(Board)));
    require(pages != nullptr, ncclSystemError, "the host has no memory for a communicator");
    const SharedPages::Address address = pages->address();
    *id = {};
    std::memcpy(id, &address, sizeof address);
    library().offered.push_back(std::move(pages));
    return ncclSuccess;
  });
}

ncclResult_t ncclCommInitRankConfig(ncclComm_t* comm, int ranks, ncclUniqueId id, int rank,
                                    ncclConfig_t* config) {
  return nccl_call(__func__, [&] {
    forbid_during_capture();
    const ncclConfig_t plain = NCCL_CONFIG_INITIALIZER;
    const ncclConfig_t& chosen = config != nullptr ? *config : plain;
    require(chosen.magic == plain.magic, ncclInvalidArgument,
            "the configuration must start from NCCL_CONFIG_INITIALIZER");
    require(chosen.maxCTAs == plain.maxCTAs || chosen.maxCTAs > 0, ncclInvalidArgument,
            "maxCTAs must be positive");
    require(rank >= 0 && rank < ranks && ranks <= most_ranks, ncclInvalidArgument,
            "there is no such rank, or there are more than 16");
    SharedPages::Address address{};
    std::memcpy(&address, &id, sizeof address);
    auto pages = SharedPages::open(address);
    require(pages != nullptr, ncclInvalidArgument, "the id is not from ncclGetUniqueId, or used");
    Board::Seat& seat = reinterpret_cast<Board*>(pages->data())->seats[rank];
    require(!seat.taken.exchange(true), ncclInvalidUsage, "that rank has joined already");
    seat.ranks = ranks;
    seat.host = nccl_host();
    seat.gpu = gpu_of(current_device());

    *comm = Ranks::add();
    NcclRank& self = *Ranks::get(*comm);
    self.pages = std::move(pages);
    self.rank = rank;
    self.ranks = ranks;
    self.device = current_device();
    const char* blocking = std::getenv("NCCL_COMM_BLOCKING");
    self.blocking = blocking != nullptr ? *blocking != '0' : chosen.blocking != 0;
    if (const char* debug = std::getenv("NCCL_DEBUG"); debug && std::strcmp(debug, "INFO") == 0)
      std::fprintf(stderr, "NCCL INFO rank %d blocking %d\n", rank, self.blocking ? 1 : 0);
    return self.start({meet(self), [&self] { finish_joining(self); }});
  });
}

ncclResult_t ncclCommGetAsyncError(ncclComm_t comm, ncclResult_t* state) {
  return nccl_call(__func__, [&] {
    const std::shared_ptr<NcclRank> self = Ranks::get(comm);
    try {
      // The first poll always fails, to catch a caller who does not loop.
      if (self->pending && std::exchange(self->pending->polled, true) && becomes_ready(*self))
        finish_pending(*self);
    } catch (const NcclRefusal& refusal) {
      self->error = refuse("an unfinished call", refusal.code, refusal.reason);
    }
    *state = self->error == ncclSuccess && self->pending ? ncclInProgress : self->error.load();
    return ncclSuccess;
  });
}

ncclResult_t ncclCommFinalize(ncclComm_t comm) {
  return nccl_call(__func__, [&] {
    NcclRank& self = *ready_rank(comm);
    require_no_graphs(self);
    self.finalized = true;
    return self.start({[] { return true; }, [] {}});
  });
}

ncclResult_t ncclCommDestroy(ncclComm_t comm) {
  return nccl_call(__func__, [&] {
    const std::shared_ptr<NcclRank> self = Ranks::get(comm);
    require(!self->pending && self->error == ncclSuccess, ncclInvalidArgument,
            "only ncclCommAbort frees a communicator that has failed or is in progress");
    require_no_graphs(*self);
    forget(comm);
    return ncclSuccess;
  });
}

ncclResult_t ncclCommAbort(ncclComm_t comm) {
  return nccl_call(__func__, [&] {
    const std::shared_ptr<NcclRank> self = Ranks::get(comm);
    self->aborted = true;
    self->board().ring_bell(self->rank);
    self->pending.reset();
    if (self->held) self->held->awaits_nccl = false;
    forget(comm);
    return ncclSuccess;
  });
}

#if NCCL_VERSION_CODE >= NCCL_VERSION(2, 19, 0)

ncclResult_t ncclMemAlloc(void** pointer, std::size_t bytes) {
  return nccl_call(__func__, [&] {
    if (driver().injects_failure("ncclMemAlloc")) throw Refusal{cudaErrorMemoryAllocation};
    *pointer = allocate(Origin::nccl_mem_alloc, bytes);
    return ncclSuccess;
  });
}

ncclResult_t ncclMemFree(void* pointer) {
  return nccl_call(__func__, [&] {
    release(Origin::nccl_mem_alloc, pointer);
    return ncclSuccess;
  });
}

ncclResult_t ncclCommRegister(ncclComm_t comm, void* buffer, std::size_t bytes, void** handle) {
  return nccl_call(__func__, [&] {
    NcclRank& self = *ready_rank(comm);
    const Allocation* allocation = find_allocation(buffer, bytes);
    require(allocation != nullptr, ncclInvalidArgument, "the buffer is not in a GPU's memory");
    if (driver().injects_failure("ncclCommRegister")) throw Refusal{cudaErrorMemoryAllocation};
    ++allocation->users();
    self.windows.push_back(*handle = buffer);
    return ncclSuccess;
  });
}

ncclResult_t ncclCommDeregister(ncclComm_t comm, void* handle) {
  return nccl_call(__func__, [&] {
    require(std::erase(ready_rank(comm)->windows, handle) == 1, ncclInvalidUsage,
            "the buffer is not registered");
    --find_allocation(handle, 0)->users();
    return ncclSuccess;
  });
}

#endif
#if NCCL_VERSION_CODE >= NCCL_VERSION(2, 27, 0)

ncclResult_t ncclCommWindowRegister(ncclComm_t comm, void* buffer, std::size_t bytes,
                                    ncclWindow_t* window, int /*flags*/) {
  return nccl_call(__func__, [&] {
    forbid_during_capture();
    NcclRank& self = *ready_rank(comm);
    const Allocation* allocation = find_allocation(buffer, bytes);
    require(allocation != nullptr && allocation->origin == Origin::nccl_mem_alloc &&
                reinterpret_cast<std::uintptr_t>(buffer) % 4096 == 0,
            ncclInvalidArgument, "a window is memory from ncclMemAlloc, aligned to 4096 bytes");
    ++allocation->users();
    self.windows.push_back(buffer);
    return self.start({meet(self), [=] { *window = static_cast<ncclWindow_t>(buffer); }});
  });
}

ncclResult_t ncclCommWindowDeregister(ncclComm_t comm, ncclWindow_t window) {
  return nccl_call(__func__, [&] {
    NcclRank& self = *ready_rank(comm);
    const auto found = std::find(self.windows.begin(), self.windows.end(), window);
    require(found != self.windows.end(), ncclInvalidArgument, "the window is not registered");
    self.windows.erase(found);
    --find_allocation(window, 0)->users();
    return ncclSuccess;
  });
}

#endif
