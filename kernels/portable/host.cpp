#include "kernels/portable/host.hpp"

#include <cstdlib>
#include <exception>
#include <mutex>
#include <thread>

#include "base/dtype.hpp"
#include "kernels/portable/rows.hpp"

namespace moebench::portable {
namespace {

using Host = Kokkos::DefaultHostExecutionSpace;

template <class Functor>
void run(const char* label, std::size_t count, const Functor& functor) {
  const Host space;
  for_each_row(space, label, count, functor);
  space.fence();
}

template <Dtype Type>
void sum_rows_of(std::byte* sums, const std::byte* rows, std::span<const std::int32_t> places,
                 const float* weights, const MoeShape& shape) {
  using Element = typename SumRows<Type>::Element;
  run("moebench::sum_rows", places.size() / shape.topk,
      SumRows<Type>{reinterpret_cast<Element*>(sums), reinterpret_cast<const Element*>(rows),
                    places.data(), weights, shape.topk, shape.hidden});
}

/// Kokkos keeps its threads, and a static schedule of as many items gives each of them one.
void greet_threads(const std::function<void(int)>& greet) {
  const std::thread::id caller = std::this_thread::get_id();
  std::mutex mutex;
  int number = 0;
  std::exception_ptr failure;
  const Host space;
  Kokkos::RangePolicy<Host, Kokkos::Schedule<Kokkos::Static>> policy(space, 0, threads());
  Kokkos::parallel_for("moebench::greet_threads", policy.set_chunk_size(1), [&](int /*item*/) {
    if (std::this_thread::get_id() == caller) return;
    const std::scoped_lock lock(mutex);
    try {
      greet(++number);
    } catch (...) {
      failure = std::current_exception();
    }
  });
  space.fence();
  if (failure) std::rethrow_exception(failure);
}

}  // namespace

void start(int threads, const std::function<void(int)>& on_thread_start) {
  if (Kokkos::is_initialized()) return;
  // The warnings are about OpenMP's own binding, which the caller's pinning replaces.
#if KOKKOS_VERSION >= 30700
  Kokkos::initialize(
      Kokkos::InitializationSettings().set_num_threads(threads).set_disable_warnings(true));
#else
  Kokkos::InitArguments settings;
  settings.num_threads = threads;
  settings.disable_warnings = true;
  Kokkos::initialize(settings);
#endif
  std::atexit([] {
    if (Kokkos::is_initialized()) Kokkos::finalize();
  });
  if (on_thread_start) greet_threads(on_thread_start);
}

int threads() { return Kokkos::is_initialized() ? Host().concurrency() : 1; }

bool is_serial() { return std::string_view(Host::name()) == "Serial"; }

std::string describe() {
  return fmt::format("{}.{}.{} {}", KOKKOS_VERSION / 10000, KOKKOS_VERSION / 100 % 100,
                     KOKKOS_VERSION % 100, Host::name());
}

void scatter_rows(std::byte* to, const std::byte* from, std::span<const std::int32_t> places,
                  std::size_t fanout, std::size_t row_bytes) {
  run("moebench::scatter_rows", places.size(),
      ScatterRows{to, from, places.data(), fanout, row_bytes});
}

void gather_rows(std::byte* to, const std::byte* from, std::span<const std::int32_t> places,
                 std::size_t row_bytes) {
  run("moebench::gather_rows", places.size(), GatherRows{to, from, places.data(), row_bytes});
}

void sum_rows(std::byte* sums, const std::byte* rows, std::span<const std::int32_t> places,
              const float* weights, const MoeShape& shape) {
  switch (shape.value_dtype()) {
    case Dtype::bf16:
      return sum_rows_of<Dtype::bf16>(sums, rows, places, weights, shape);
    case Dtype::fp16:
      return sum_rows_of<Dtype::fp16>(sums, rows, places, weights, shape);
    case Dtype::fp32:
      return sum_rows_of<Dtype::fp32>(sums, rows, places, weights, shape);
    case Dtype::int32:
      return sum_rows_of<Dtype::int32>(sums, rows, places, weights, shape);
    default:
      throw RunError("there is no weighted sum of {}", name_of(shape.dtype));
  }
}

void cast_rows(std::byte* rows, const std::byte* tokens, std::size_t count, const MoeShape& shape) {
  auto* to = reinterpret_cast<std::uint8_t*>(rows);
  const auto* from = reinterpret_cast<const std::uint16_t*>(tokens);
  const std::size_t row_bytes = shape.dispatch_row_bytes();
  with_block_format(shape.dtype, [&]<Dtype Type>() {
    if constexpr (Type == Dtype::fp8) {
      run("moebench::cast_rows", count, CastFp8Rows{to, from, shape.hidden, row_bytes});
    } else {
      run("moebench::cast_rows", count,
          CastSmallBlocks<Type>{to, from, shape.hidden, row_bytes, shape.scales_offset(),
                                shape.tensor_scale});
    }
  });
}

}  // namespace moebench::portable
