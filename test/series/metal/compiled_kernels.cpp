#include "compiled_kernels.hpp"

#include <stdexcept>
#include <type_traits>
#include <utility>

#define MOEBENCH_NONCE moebench::metal::running_nonce
#include MOEBENCH_SHADERS

namespace moebench::metal {
namespace {

template <class Parameter>
Parameter from_slot(const Slot& slot) {
  if constexpr (std::is_reference_v<Parameter>) {
    if (slot.bytes != sizeof(Parameter))
      throw std::logic_error("a kernel's arguments do not have the size that it declares");
    return *reinterpret_cast<std::add_pointer_t<Parameter>>(slot.memory);
  } else if constexpr (std::is_pointer_v<Parameter>) {
    return reinterpret_cast<Parameter>(slot.memory);
  } else {
    return slot.number;
  }
}

template <class... Parameters>
void call(void (*function)(Parameters...), std::span<const Slot> slots) {
  if (slots.size() != sizeof...(Parameters))
    throw std::logic_error("a parameter of a kernel has no attribute");
  [&]<std::size_t... index>(std::index_sequence<index...>) {
    function(from_slot<Parameters>(slots[index])...);
  }(std::index_sequence_for<Parameters...>());
}

template <auto function>
void compiled(std::span<const Slot> slots) {
  call(function, slots);
}

}  // namespace

CompiledKernel compiled_kernel(std::string_view name) {
  if (name == "realized_pieces") return compiled<realized_pieces>;
  if (name == "regression_pieces") return compiled<regression_pieces>;
  if (name == "garch_carries") return compiled<garch_carries>;
  if (name == "garch_terms") return compiled<garch_terms>;
  if (name == "rolling_narrow") return compiled<rolling_narrow>;
  if (name == "rolling_wide") return compiled<rolling_wide>;
  return nullptr;
}

}  // namespace moebench::metal
