#include "arrays.hpp"

#include <algorithm>
#include <bit>
#include <unordered_map>

#include "base/blocks.hpp"
#include "base/dtype.hpp"

namespace moebench::python {
namespace {

using Code = nb::dlpack::dtype_code;

constexpr nb::dlpack::dtype element(Code code, std::uint8_t bits) {
  return {static_cast<std::uint8_t>(code), bits, 1};
}

constexpr auto elements = std::to_array<std::pair<Dtype, nb::dlpack::dtype>>({
    {Dtype::bf16, element(Code::Bfloat, 16)},
    {Dtype::fp32, element(Code::Float, 32)},
    {Dtype::int32, element(Code::Int, 32)},
    {Dtype::fp16, element(Code::Float, 16)},
    {Dtype::fp64, element(Code::Float, 64)},
    {Dtype::int64, element(Code::Int, 64)},
    {Dtype::int8, element(Code::Int, 8)},
    {Dtype::uint8, element(Code::UInt, 8)},
    {Dtype::fp8, element(Code::Float8_E4M3FN, 8)},
});
constexpr nb::dlpack::dtype bf16_bits = element(Code::UInt, 16);

[[noreturn]] void wrong_type(const std::string& message) { throw nb::type_error(message.c_str()); }

std::string place_name(int gpu) { return gpu == no_gpu ? "the host" : fmt::format("GPU {}", gpu); }

/// Null if arrays of that type have no library.
const ArrayKind* kind_of_type(nb::handle type) {
  // Never destroyed, since the interpreter may be gone by then.
  static auto& known = *new std::unordered_map<PyObject*, ArrayKind>;
  if (const auto found = known.find(type.ptr()); found != known.end()) return &found->second;
  const nb::object kind = nb::module_::import_("moebench._arrays").attr("kind_of")(type);
  if (kind.is_none()) return nullptr;
  ArrayKind read{kind.attr("to_capsule"), kind.attr("wrap"), kind.attr("empty_like"),
                 kind.attr("current_stream"), nb::cast<bool>(kind.attr("has_bf16"))};
  return &known.try_emplace(type.inc_ref().ptr(), std::move(read)).first->second;
}

bool is_contiguous(const nb::ndarray<nb::ro>& array) {
  std::int64_t step = 1;
  for (std::size_t axis = array.ndim(); axis-- > 0;) {
    if (array.shape(axis) > 1 && array.stride(axis) != step) return array.size() == 0;
    step *= static_cast<std::int64_t>(array.shape(axis));
  }
  return true;
}

}  // namespace

const ArrayKind& ArrayKind::of(nb::handle array, const char* name) {
  if (const ArrayKind* kind = kind_of_type(array.type())) return *kind;
  wrong_type(fmt::format("{} is a {}; give a NumPy array or a PyTorch tensor", name,
                         nb::inst_name(array).c_str()));
}

const ArrayKind& ArrayKind::named(const std::string& library) {
  return *kind_of_type(
      nb::module_::import_("moebench._arrays").attr("array_type")(library.c_str()));
}

Stream ArrayKind::stream(std::optional<std::uintptr_t> number, int gpu) const {
  if (gpu == no_gpu) return nullptr;
  return std::bit_cast<Stream>(number ? *number : nb::cast<std::uintptr_t>(current_stream(gpu)));
}

Array::Array(nb::handle source, const char* name, int gpu, Access access)
    : name_(name), kind_(&ArrayKind::of(source, name)) {
  const nb::object offer =
      kind_->to_capsule.is_none() ? nb::borrow(source) : kind_->to_capsule(source);
  if (nb::ndarray<> writable; access == Access::write && nb::try_cast(offer, writable, false)) {
    array_ = nb::ndarray<nb::ro>(writable);
  } else if (!nb::try_cast(offer, array_, false)) {
    wrong_type(fmt::format("DLPack cannot carry the type of {}; for bfloat16, give .view('uint16')",
                           name));
  } else if (access == Access::write) {
    throw std::invalid_argument(fmt::format("{} is read-only; give a writable array", name));
  }
  const int device = array_.device_type();
  const bool on_host = device == nb::device::cpu::value || device == nb::device::cuda_host::value;
  const bool on_gpu =
      device == nb::device::cuda::value || device == nb::device::cuda_managed::value;
  if (gpu == no_gpu ? !on_host : !on_gpu || array_.device_id() != gpu) {
    wrong_type(
        fmt::format("{} is not on {}, where the route works; move it, or choose another route",
                    name, place_name(gpu)));
  }
  if (!is_contiguous(array_))
    throw std::invalid_argument(fmt::format("{} is not contiguous; give a copy that is", name));
}

std::optional<Dtype> Array::known_dtype() const {
  if (!kind_->has_bf16 && array_.dtype() == bf16_bits) return Dtype::bf16;
  for (const auto& [dtype, code] : elements) {
    if (array_.dtype() == code) return dtype;
  }
  return {};
}

Dtype Array::dtype() const {
  if (const std::optional<Dtype> known = known_dtype()) return *known;
  wrong_type(fmt::format("{} has a type that no route takes; view it as uint8", name_));
}

std::size_t Array::require_matrix(Dtype dtype, std::optional<std::size_t> rows,
                                  std::size_t columns) const {
  if (const std::optional<Dtype> found = known_dtype(); found != dtype) {
    const bool as_bits = dtype == Dtype::bf16 && !kind_->has_bf16;
    wrong_type(fmt::format("{} must be {}{}, not {}; convert it", name_, name_of(dtype),
                           as_bits ? " (as uint16)" : "", found ? name_of(*found) : "this type"));
  }
  if (array_.ndim() == 2 && array_.shape(1) == columns && (!rows || array_.shape(0) == *rows))
    return array_.shape(0);
  std::vector<std::string> shape(array_.ndim());
  for (std::size_t axis = 0; axis < shape.size(); ++axis)
    shape[axis] = std::to_string(array_.shape(axis));
  throw std::invalid_argument(fmt::format("{} must have the shape [{}, {}], not [{}]", name_,
                                          rows ? std::to_string(*rows) : "n", columns,
                                          join(shape, ", ")));
}

nb::object Viewer::array(const void* data, Dtype dtype, std::span<const std::size_t> shape,
                         const std::int64_t* strides) const {
  const auto known =
      std::ranges::find(elements, dtype, [](const auto& pair) { return pair.first; });
  if (known == elements.end() || (dtype == Dtype::fp8 && !kind.has_bf16))
    throw std::invalid_argument(
        fmt::format("there is no such array of {}; use uint8", name_of(dtype)));
  using Owner = std::shared_ptr<const void>;
  const nb::capsule keeper(new Owner(owner),
                           [](void* kept) noexcept { delete static_cast<Owner*>(kept); });
  nb::ndarray<> view(const_cast<void*>(data), shape.size(), shape.data(), keeper, strides,
                     dtype == Dtype::bf16 && !kind.has_bf16 ? bf16_bits : known->second,
                     gpu == no_gpu ? nb::device::cpu::value : nb::device::cuda::value,
                     std::max(gpu, 0));
  if (kind.to_capsule.is_none()) return kind.wrap(nb::ndarray<nb::array_api>(view));
  return kind.wrap(view);
}

nb::object Viewer::vector(const void* data, Dtype dtype, std::size_t count) const {
  return array(data, dtype, {&count, 1});
}

nb::object Viewer::matrix(const void* data, Dtype dtype, std::size_t rows, std::size_t columns,
                          std::size_t row_bytes) const {
  const std::array<std::int64_t, 2> strides{static_cast<std::int64_t>(row_bytes / size_of(dtype)),
                                            1};
  return array(data, dtype, std::array{rows, columns}, row_bytes > 0 ? strides.data() : nullptr);
}

BlockRow::BlockRow(const MoeShape& shape) {
  const BlockFormat format = block_format(shape.dtype);
  code_bytes = ceil_div(shape.hidden, format.codes_per_byte);
  scale_bytes = ceil_div(shape.hidden, format.block) * format.scale_bytes;
}

}  // namespace moebench::python
