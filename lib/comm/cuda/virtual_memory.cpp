#include "comm/cuda/virtual_memory.hpp"

#include <cuda.h>
#include <fmt/core.h>

#include <algorithm>

#include "base/blocks.hpp"
#include "base/cuda/fabric.hpp"
#include "base/cuda/memory.hpp"
#include "base/mpi/descriptor.hpp"

namespace moebench::comm {

VirtualMemory::~VirtualMemory() {
  // After a failure, a kernel may still be running in this memory.
  for (; may_free_collectively() && !undo_.empty(); undo_.pop_back()) undo_.back()();
}

#if CUDA_VERSION < 12040

bool has_multicast() { return false; }
std::string VirtualMemory::share(std::size_t /*bytes*/) {
  return "fabric handles need a build with CUDA 12.4 or later";
}
std::string VirtualMemory::bind_multicast() { return share(0); }

#else

// None of these functions has a second version under another name.
#define MOEBENCH_DRIVER(name, ...) call_driver<decltype(name)>(#name, __VA_ARGS__)
#define MOEBENCH_ATTEMPT(name, ...) attempt<decltype(name)>(#name, __VA_ARGS__)

namespace {

template <class Function, class... Arguments>
CUresult call_driver(const char* name, Arguments... arguments) {
  auto* function = reinterpret_cast<Function*>(driver_function("libcuda.so.1", name));
  return function != nullptr ? function(arguments...) : CUDA_ERROR_NOT_FOUND;
}

CUmemAllocationHandleType handle_type(bool fabric) {
  return fabric ? CU_MEM_HANDLE_TYPE_FABRIC : CU_MEM_HANDLE_TYPE_POSIX_FILE_DESCRIPTOR;
}

int current_ordinal() {
  int ordinal = 0;
  check_cuda(cudaGetDevice(&ordinal), "cudaGetDevice");
  return ordinal;
}

CUmemLocation location_of(int ordinal) {
  CUmemLocation location{};
  location.type = CU_MEM_LOCATION_TYPE_DEVICE;
  location.id = ordinal;
  return location;
}

}  // namespace

bool has_multicast() {
  CUdevice device = 0;
  int yes = 0;
  return MOEBENCH_DRIVER(cuDeviceGet, &device, current_ordinal()) == CUDA_SUCCESS &&
         MOEBENCH_DRIVER(cuDeviceGetAttribute, &yes, CU_DEVICE_ATTRIBUTE_MULTICAST_SUPPORTED,
                         device) == CUDA_SUCCESS &&
         yes != 0;
}

template <class Function, class... Arguments>
bool VirtualMemory::attempt(const char* name, Arguments... arguments) {
  if (!failure_.empty()) return false;
  const CUresult code = call_driver<Function>(name, arguments...);
  if (code == CUDA_SUCCESS) return true;
  const char* cause = nullptr;
  MOEBENCH_DRIVER(cuGetErrorName, code, &cause);
  const bool no_channel = fabric_ && code == CUDA_ERROR_NOT_PERMITTED;
  failure_ = fmt::format("{} failed on rank {} with {}{}", name, node_.world_ranks()[node_.rank()],
                         cause != nullptr ? cause : "an unknown error",
                         no_channel ? "; give the job an IMEX channel" : "");
  return false;
}

bool VirtualMemory::all_well() {
  failure_ = node_.first_text(failure_);
  return failure_.empty();
}

void VirtualMemory::release_later(Handle handle) {
  undo_.emplace_back([handle] { MOEBENCH_DRIVER(cuMemRelease, handle); });
}

VirtualMemory::Handle VirtualMemory::fetch(Handle handle, int root) {
  const bool exports = node_.rank() == root;
  CUmemFabricHandle name{};
  Descriptor descriptor;
  void* shareable = fabric_ ? static_cast<void*>(&name) : &descriptor.number;
  if (exports)
    MOEBENCH_ATTEMPT(cuMemExportToShareableHandle, shareable, handle, handle_type(fabric_), 0);
  if (!all_well()) return 0;
  if (fabric_) {
    check_mpi(MPI_Bcast(&name, sizeof name, MPI_BYTE, root, node_.handle()), "MPI_Bcast");
  } else {
    broadcast_descriptor(node_, descriptor, root);
    if (descriptor.number < 0) failure_ = "the ranks cannot pass descriptors over Unix sockets";
    // NOLINTNEXTLINE(performance-no-int-to-ptr): the driver takes the number for a pointer.
    shareable = reinterpret_cast<void*>(static_cast<std::intptr_t>(descriptor.number));
  }
  if (!exports &&
      MOEBENCH_ATTEMPT(cuMemImportFromShareableHandle, &handle, shareable, handle_type(fabric_))) {
    release_later(handle);
  }
  return handle;
}

std::byte* VirtualMemory::map(Handle handle, std::size_t bytes, std::size_t alignment) {
  CUdeviceptr address = 0;
  if (MOEBENCH_ATTEMPT(cuMemAddressReserve, &address, bytes, alignment, 0, 0))
    undo_.emplace_back([=] { MOEBENCH_DRIVER(cuMemAddressFree, address, bytes); });
  if (MOEBENCH_ATTEMPT(cuMemMap, address, bytes, 0, handle, 0))
    undo_.emplace_back([=] { MOEBENCH_DRIVER(cuMemUnmap, address, bytes); });
  const CUmemAccessDesc access{location_of(ordinal_), CU_MEM_ACCESS_FLAGS_PROT_READWRITE};
  MOEBENCH_ATTEMPT(cuMemSetAccess, address, bytes, &access, 1);
  return reinterpret_cast<std::byte*>(address);  // NOLINT(performance-no-int-to-ptr)
}

std::string VirtualMemory::share(std::size_t bytes) {
  ordinal_ = current_ordinal();
  CUmemAllocationProp kind{};
  kind.type = CU_MEM_ALLOCATION_TYPE_PINNED;
  kind.requestedHandleTypes = handle_type(fabric_);
  kind.location = location_of(ordinal_);
  std::size_t granularity = 1;
  MOEBENCH_ATTEMPT(cuMemGetAllocationGranularity, &granularity, &kind,
                   CU_MEM_ALLOC_GRANULARITY_RECOMMENDED);
  const std::vector<std::size_t> sizes = node_.all_gather(round_up(bytes, granularity));
  least_bytes_ = std::ranges::min(sizes);
  if (MOEBENCH_ATTEMPT(cuMemCreate, &own_, sizes[node_.rank()], &kind, 0)) release_later(own_);
  for (int member = 0; member < node_.size(); ++member)
    parts_.push_back(map(fetch(own_, member), sizes[member], granularity));
  all_well();
  return failure_;
}

std::string VirtualMemory::bind_multicast() {
  CUmulticastObjectProp kind{};
  kind.numDevices = node_.size();
  kind.size = least_bytes_;
  kind.handleTypes = handle_type(fabric_);
  std::size_t granularity = 1;
  MOEBENCH_ATTEMPT(cuMulticastGetGranularity, &granularity, &kind,
                   CU_MULTICAST_GRANULARITY_RECOMMENDED);
  kind.size = round_up(kind.size, granularity);
  Handle object = 0;
  if (node_.rank() == 0 && MOEBENCH_ATTEMPT(cuMulticastCreate, &object, &kind))
    release_later(object);
  object = fetch(object, 0);
  CUdevice device = 0;
  MOEBENCH_ATTEMPT(cuDeviceGet, &device, ordinal_);
  MOEBENCH_ATTEMPT(cuMulticastAddDevice, object, device);
  // Binding would wait for ever for a device that was not added.
  if (!all_well()) return failure_;
  if (MOEBENCH_ATTEMPT(cuMulticastBindMem, object, 0, own_, 0, least_bytes_, 0)) {
    undo_.emplace_back([object, device, bytes = least_bytes_] {
      MOEBENCH_DRIVER(cuMulticastUnbind, object, device, 0, bytes);
    });
  }
  if (!all_well()) return failure_;
  std::byte* address = map(object, kind.size, granularity);
  if (all_well()) multicast_ = address;
  return failure_;
}

#endif

}  // namespace moebench::comm
