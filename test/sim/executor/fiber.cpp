// The fortified longjmp refuses to change stacks.
#undef _FORTIFY_SOURCE

// macOS declares contexts only on request, as deprecated, and has no MAP_STACK.
#ifdef __APPLE__
#define _XOPEN_SOURCE 700
#define _DARWIN_C_SOURCE
#define MAP_STACK 0
#pragma clang diagnostic ignored "-Wdeprecated-declarations"
#endif

#include "sim/executor/fiber.hpp"

#include <sys/mman.h>
#include <ucontext.h>

#include <cerrno>
#include <cstdint>
#include <system_error>
#include <utility>

#ifdef MOEBENCH_ASAN
#include <sanitizer/asan_interface.h>
#endif

// A context only sets up the stack. Switching is by _longjmp, which makes no system call.

namespace moebench::sim {
namespace {

constexpr std::size_t stack_bytes = std::size_t{256} << 10U;
/// A multiple of every page size.
constexpr std::size_t guard_bytes = std::size_t{64} << 10U;

// AddressSanitizer must be told which stack is in use.
#ifdef MOEBENCH_ASAN
constexpr auto leave_for = __sanitizer_start_switch_fiber;
constexpr auto arrive_from = __sanitizer_finish_switch_fiber;
constexpr auto forget = __asan_unpoison_memory_region;
#else
void leave_for(void** /*frames*/, const void* /*stack*/, std::size_t /*bytes*/) {}
void arrive_from(void* /*frames*/, const void** /*stack*/, std::size_t* /*bytes*/) {}
void forget(const void* /*stack*/, std::size_t /*bytes*/) {}
#endif

std::byte* map_stack() {
  void* memory = mmap(nullptr, stack_bytes, PROT_READ | PROT_WRITE,
                      MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE | MAP_STACK, -1, 0);
  if (memory == MAP_FAILED || mprotect(memory, guard_bytes, PROT_NONE) != 0) {
    throw std::system_error(errno, std::generic_category(), "no room for a fiber's stack");
  }
  return static_cast<std::byte*>(memory);
}

}  // namespace

Fiber::Fiber() : stack_(map_stack()) {}

Fiber::~Fiber() {
  forget(stack_, stack_bytes);
  munmap(stack_, stack_bytes);
}

void Fiber::enter(unsigned high, unsigned low) {
  // NOLINTNEXTLINE(performance-no-int-to-ptr): makecontext passes only ints.
  Fiber& fiber = *reinterpret_cast<Fiber*>(std::uintptr_t{high} << 32U | low);
  arrive_from(nullptr, &fiber.outer_stack_, &fiber.outer_bytes_);
  for (;;) {
    try {
      (*fiber.body_)();
    } catch (...) {
      fiber.error_ = std::current_exception();
    }
    fiber.body_ = nullptr;
    fiber.suspend();
  }
}

bool Fiber::resume() {
  void* frames = nullptr;
  leave_for(&frames, stack_, stack_bytes);
  if (_setjmp(outside_) == 0) {
    if (std::exchange(entered_, true)) _longjmp(inside_, 1);
    ucontext_t context;
    getcontext(&context);
    context.uc_stack.ss_sp = stack_;
    context.uc_stack.ss_size = stack_bytes;
    const auto address = reinterpret_cast<std::uintptr_t>(this);
    makecontext(&context, reinterpret_cast<void (*)()>(enter), 2,
                static_cast<unsigned>(address >> 32U), static_cast<unsigned>(address));
    setcontext(&context);
  }
  arrive_from(frames, nullptr, nullptr);
  if (error_) std::rethrow_exception(std::exchange(error_, nullptr));
  return body_ == nullptr;
}

void Fiber::suspend() {
  void* frames = nullptr;
  leave_for(&frames, outer_stack_, outer_bytes_);
  if (_setjmp(inside_) == 0) _longjmp(outside_, 1);
  arrive_from(frames, &outer_stack_, &outer_bytes_);
}

}  // namespace moebench::sim
