#include <cuda.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cstring>
#include <map>

#include "sim/cuda/allocations.hpp"
#include "sim/cuda/multicast.hpp"
#include "sim/cuda/scheduler.hpp"

// The driver's virtual memory and multicast objects. A reserved range takes one whole allocation.

#if CUDA_VERSION >= 12040
namespace moebench::sim {
namespace {

constexpr std::size_t granularity = 2 << 20;
constexpr std::size_t multicast_granularity = 2 * granularity;

/// The first page of an allocation, and all of a multicast object.
struct Header {
  /// Allocation::users().
  std::atomic<int> users;
  std::size_t bytes;
  unsigned long long handle_types;
  std::size_t host;
  int domain;
  /// 0 for memory.
  unsigned devices;
  std::atomic<unsigned> added;
  std::atomic<unsigned> bound;
  std::atomic<std::size_t> bound_bytes;
  std::array<SharedPages::Address, 16> parts;
};

struct Range {
  std::size_t bytes = 0;
  /// From cuMemMap on.
  std::shared_ptr<SharedPages> mapped;
  /// From cuMemSetAccess on, one or the other.
  bool adopted = false;
  std::unique_ptr<MulticastRange> multicast;
  std::vector<std::unique_ptr<SharedPages>> parts;
};

struct VirtualMemory {
  std::map<CUmemGenericAllocationHandle, std::shared_ptr<SharedPages>> handles;
  CUmemGenericAllocationHandle last_handle = 0;
  std::map<CUdeviceptr, Range> ranges;
};

VirtualMemory& virtual_memory() { return immortal<VirtualMemory>(); }
Header& header_of(const SharedPages& pages) { return *reinterpret_cast<Header*>(pages.data()); }
std::byte* pointer_to(CUdeviceptr address) {
  return reinterpret_cast<std::byte*>(address);  // NOLINT(performance-no-int-to-ptr)
}
/// Before a range lie a fence and the header.
std::size_t lead_bytes() { return 2 * SharedPages::page_bytes(); }

void demand(bool condition, const char* reason) {
  require(condition, cudaErrorInvalidValue, reason);
}

const std::shared_ptr<SharedPages>& pages_of(CUmemGenericAllocationHandle handle) {
  demand(virtual_memory().handles.contains(handle), "the handle does not exist");
  return virtual_memory().handles.at(handle);
}

Range& range_at(CUdeviceptr address, std::size_t bytes) {
  const auto found = virtual_memory().ranges.find(address);
  demand(found != virtual_memory().ranges.end() && found->second.bytes == bytes,
         "that range was not reserved");
  return found->second;
}

CUmemGenericAllocationHandle add_handle(std::unique_ptr<SharedPages> pages) {
  demand(pages != nullptr, "the memory has been freed, or the host has no room");
  virtual_memory().handles[++virtual_memory().last_handle] = std::move(pages);
  return virtual_memory().last_handle;
}

CUmemGenericAllocationHandle create(std::size_t bytes, unsigned long long types, unsigned devices) {
  forbid_during_capture();
  demand(bytes > 0 && bytes % granularity == 0, "the size is no multiple of the granularity");
  if (types == CU_MEM_HANDLE_TYPE_FABRIC && driver().machine.domain == 0)
    throw Refusal{cudaErrorNotPermitted};
  const std::size_t data_bytes = devices == 0 ? bytes : 0;
  if (data_bytes > free_device_bytes()) throw Refusal{cudaErrorMemoryAllocation};
  const auto handle = add_handle(SharedPages::make(SharedPages::page_bytes() + data_bytes));
  std::byte* first = pages_of(handle)->data();
  new (first) Header{0, bytes, types, host_id(), driver().machine.domain, devices};
  std::memset(first + SharedPages::page_bytes(), 0x6b, data_bytes);
  return handle;
}

/// The codes in use have the same numbers in the driver and in the runtime.
CUresult driver_call(const char* name, const std::function<void()>& body) {
  const std::lock_guard lock(driver().mutex);
  try {
    if (driver().injects_failure(name)) return CUDA_ERROR_NOT_PERMITTED;
    if (!drops(name)) body();
    return CUDA_SUCCESS;
  } catch (const Refusal& refusal) {
    if (!refusal.reason.empty()) print_refusal(name, refusal.reason);
    return static_cast<CUresult>(refusal.code);
  }
}

}  // namespace
}  // namespace moebench::sim

using namespace moebench::sim;

#pragma GCC visibility push(default)

CUresult cuGetErrorName(CUresult code, const char** name) {
  *name = code == CUDA_ERROR_NOT_PERMITTED   ? "CUDA_ERROR_NOT_PERMITTED"
          : code == CUDA_ERROR_OUT_OF_MEMORY ? "CUDA_ERROR_OUT_OF_MEMORY"
                                             : "CUDA_ERROR_INVALID_VALUE";
  return CUDA_SUCCESS;
}

CUresult cuDeviceGet(CUdevice* device, int ordinal) {
  return driver_call(__func__, [&] { *device = gpu_of(ordinal); });
}

CUresult cuDeviceGetAttribute(int* value, CUdevice_attribute attribute, CUdevice /*device*/) {
  return driver_call(__func__, [&] {
    demand(attribute == CU_DEVICE_ATTRIBUTE_MULTICAST_SUPPORTED, "that attribute is not simulated");
    *value = driver().machine.multicast ? 1 : 0;
  });
}

CUresult cuMemGetAllocationGranularity(std::size_t* bytes, const CUmemAllocationProp* /*kind*/,
                                       CUmemAllocationGranularity_flags /*option*/) {
  return driver_call(__func__, [&] { *bytes = granularity; });
}

CUresult cuMemCreate(CUmemGenericAllocationHandle* handle, std::size_t bytes,
                     const CUmemAllocationProp* kind, unsigned long long /*flags*/) {
  return driver_call(__func__, [&] {
    demand(kind->type == CU_MEM_ALLOCATION_TYPE_PINNED &&
               kind->location.type == CU_MEM_LOCATION_TYPE_DEVICE &&
               kind->location.id == current_device(),
           "only pinned memory of the current device is simulated");
    *handle = create(bytes, kind->requestedHandleTypes, 0);
  });
}

CUresult cuMemRelease(CUmemGenericAllocationHandle handle) {
  return driver_call(__func__, [&] {
    pages_of(handle);
    virtual_memory().handles.erase(handle);
  });
}

CUresult cuMemExportToShareableHandle(void* shareable, CUmemGenericAllocationHandle handle,
                                      CUmemAllocationHandleType type,
                                      unsigned long long /*flags*/) {
  return driver_call(__func__, [&] {
    demand((header_of(*pages_of(handle)).handle_types & type) != 0, "that type was not requested");
    const SharedPages::Address address = pages_of(handle)->address();
    if (type == CU_MEM_HANDLE_TYPE_FABRIC) {
      std::memcpy(shareable, &address, sizeof address);
    } else {
      *static_cast<int*>(shareable) = dup(address.descriptor);
    }
  });
}

CUresult cuMemImportFromShareableHandle(CUmemGenericAllocationHandle* handle, void* shareable,
                                        CUmemAllocationHandleType type) {
  return driver_call(__func__, [&] {
    const bool fabric = type == CU_MEM_HANDLE_TYPE_FABRIC;
    SharedPages::Address address{};
    if (fabric) {
      std::memcpy(&address, shareable, sizeof address);
    } else {
      const auto descriptor = static_cast<int>(reinterpret_cast<std::uintptr_t>(shareable));
      struct stat status{};
      demand(fstat(descriptor, &status) == 0, "that is no open descriptor");
      address = {getpid(), descriptor, status.st_ino, static_cast<std::size_t>(status.st_size)};
    }
    *handle = add_handle(SharedPages::open(address));
    const Header& header = header_of(*pages_of(*handle));
    demand(fabric ? header.domain == driver().machine.domain : header.host == host_id(),
           "the handle is from another domain or host");
  });
}

CUresult cuMemAddressReserve(CUdeviceptr* address, std::size_t bytes, std::size_t /*alignment*/,
                             CUdeviceptr /*wish*/, unsigned long long /*flags*/) {
  return driver_call(__func__, [&] {
    void* first = mmap(nullptr, lead_bytes() + bytes + SharedPages::page_bytes(), PROT_NONE,
                       MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (first == MAP_FAILED) throw Refusal{cudaErrorMemoryAllocation};
    *address = reinterpret_cast<CUdeviceptr>(first) + lead_bytes();
    virtual_memory().ranges[*address].bytes = bytes;
  });
}

CUresult cuMemAddressFree(CUdeviceptr address, std::size_t bytes) {
  return driver_call(__func__, [&] {
    const Range& range = range_at(address, bytes);
    demand(!range.mapped, "the range is still mapped");
    // Adopted pages took the range with them.
    if (!range.adopted)
      munmap(pointer_to(address) - lead_bytes(), lead_bytes() + bytes + SharedPages::page_bytes());
    virtual_memory().ranges.erase(address);
  });
}

CUresult cuMemMap(CUdeviceptr address, std::size_t bytes, std::size_t offset,
                  CUmemGenericAllocationHandle handle, unsigned long long /*flags*/) {
  return driver_call(__func__, [&] {
    demand(offset == 0 && bytes == header_of(*pages_of(handle)).bytes, "map all of an allocation");
    range_at(address, bytes).mapped = pages_of(handle);
  });
}

CUresult cuMemSetAccess(CUdeviceptr address, std::size_t bytes, const CUmemAccessDesc* access,
                        std::size_t count) {
  return driver_call(__func__, [&] {
    Range& range = range_at(address, bytes);
    demand(range.mapped && count == 1 && access->location.id == current_device() &&
               access->flags == CU_MEM_ACCESS_FLAGS_PROT_READWRITE,
           "only full access of the current device to a mapped range is simulated");
    Header& header = header_of(*range.mapped);
    if (header.devices == 0) {
      ++header.users;
      adopt({Origin::ipc_handle, current_device(), bytes,
             SharedPages::open(range.mapped->address(), pointer_to(address) - lead_bytes()),
             SharedPages::page_bytes()});
      range.adopted = true;
      return;
    }
    demand(header.bound == header.devices, "some device has not bound its memory yet");
    std::vector<std::byte*> targets;
    for (unsigned part = 0; part < header.devices; ++part) {
      range.parts.push_back(SharedPages::open(header.parts.at(part)));
      targets.push_back(range.parts.back()->data() + SharedPages::page_bytes());
    }
    range.multicast = std::make_unique<MulticastRange>(pointer_to(address), header.bound_bytes,
                                                       std::move(targets));
  });
}

CUresult cuMemUnmap(CUdeviceptr address, std::size_t bytes) {
  return driver_call(__func__, [&] {
    Range& range = range_at(address, bytes);
    if (range.adopted) release(Origin::ipc_handle, pointer_to(address));
    range = {.bytes = bytes, .adopted = range.adopted};
  });
}

CUresult cuMulticastGetGranularity(std::size_t* bytes, const CUmulticastObjectProp* /*kind*/,
                                   CUmulticastGranularity_flags /*option*/) {
  return driver_call(__func__, [&] { *bytes = multicast_granularity; });
}

CUresult cuMulticastCreate(CUmemGenericAllocationHandle* handle,
                           const CUmulticastObjectProp* kind) {
  return driver_call(__func__, [&] {
    demand(driver().machine.multicast && kind->numDevices >= 2 &&
               kind->size % multicast_granularity == 0,
           "multicast needs the hardware, two devices and whole granules");
    *handle = create(kind->size, kind->handleTypes, kind->numDevices);
  });
}

CUresult cuMulticastAddDevice(CUmemGenericAllocationHandle handle, CUdevice /*device*/) {
  return driver_call(__func__, [&] {
    Header& header = header_of(*pages_of(handle));
    demand(++header.added <= header.devices, "the object has all its devices");
  });
}

CUresult cuMulticastBindMem(CUmemGenericAllocationHandle handle, std::size_t offset,
                            CUmemGenericAllocationHandle memory, std::size_t memory_offset,
                            std::size_t bytes, unsigned long long /*flags*/) {
  return driver_call(__func__, [&] {
    Header& header = header_of(*pages_of(handle));
    demand(header.added == header.devices, "it would block until all devices have been added");
    demand(offset == 0 && memory_offset == 0 && bytes % granularity == 0 &&
               bytes <= std::min(header.bytes, header_of(*pages_of(memory)).bytes),
           "only the first granules of both can be bound");
    header.bound_bytes = bytes;
    header.parts.at(header.bound++) = pages_of(memory)->address();
  });
}

CUresult cuMulticastUnbind(CUmemGenericAllocationHandle handle, CUdevice /*device*/,
                           std::size_t offset, std::size_t bytes) {
  return driver_call(__func__, [&] {
    demand(offset == 0 && bytes == header_of(*pages_of(handle)).bound_bytes, "that was not bound");
  });
}

#pragma GCC visibility pop
#endif
