#pragma once

#include <nanobind/nanobind.h>
#include <nanobind/ndarray.h>

#include <memory>
#include <optional>
#include <span>
#include <string>

#include "moebench/memory.hpp"
#include "moebench/types.hpp"

namespace moebench::python {
namespace nb = nanobind;

/// Stands for the host where a GPU's ordinal is expected.
inline constexpr int no_gpu = -1;

/// One library's arrays, as moebench._arrays.Kind describes them.
struct ArrayKind {
  nb::object to_capsule, wrap, empty_like, current_stream;
  bool has_bf16 = false;

  /// These last as long as the process.
  static const ArrayKind& of(nb::handle array, const char* name);
  static const ArrayKind& named(const std::string& library);
  /// The stream with that number, or else the library's current one. Null on the host.
  Stream stream(std::optional<std::uintptr_t> number, int gpu) const;
};

/// A caller's contiguous array, which this keeps alive. Errors call it by its `name`.
class Array {
 public:
  enum class Access { read, write };

  Array() = default;
  Array(nb::handle source, const char* name, int gpu, Access access = Access::read);

  const ArrayKind& kind() const { return *kind_; }
  std::byte* data() const { return static_cast<std::byte*>(const_cast<void*>(array_.data())); }
  std::size_t size() const { return array_.size(); }
  std::size_t bytes() const { return size() * array_.itemsize(); }
  Dtype dtype() const;
  /// The number of rows of a matrix, which must have that type and width, and `rows` if given.
  std::size_t require_matrix(Dtype dtype, std::optional<std::size_t> rows,
                             std::size_t columns) const;

 private:
  std::optional<Dtype> known_dtype() const;

  const char* name_ = nullptr;
  const ArrayKind* kind_ = nullptr;
  nb::ndarray<nb::ro> array_;
};

/// Makes arrays of memory that is not Python's. Each keeps the `owner` alive.
struct Viewer {
  const ArrayKind& kind;
  int gpu = no_gpu;
  std::shared_ptr<const void> owner;

  /// `strides` count elements, and are those of a contiguous array if null.
  nb::object array(const void* data, Dtype dtype, std::span<const std::size_t> shape,
                   const std::int64_t* strides = nullptr) const;
  nb::object vector(const void* data, Dtype dtype, std::size_t count) const;
  /// With `row_bytes` from one row to the next, or 0 for no gaps.
  nb::object matrix(const void* data, Dtype dtype, std::size_t rows, std::size_t columns,
                    std::size_t row_bytes = 0) const;
};

/// A row of a block format, in bytes and without its padding.
struct BlockRow {
  explicit BlockRow(const MoeShape& shape);
  std::size_t code_bytes;
  std::size_t scale_bytes;
};

}  // namespace moebench::python
