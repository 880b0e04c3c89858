#include <dlfcn.h>
#include <link.h>

#include <algorithm>
#include <cmath>
#include <filesystem>
#include <mutex>
#include <vector>

#include "base/error.hpp"
#include "bench/layer/products/onednn.hpp"
#include "kernels/cpu/casts.hpp"
#include "kernels/cpu/swiglu.hpp"

namespace moebench {
namespace {

std::filesystem::path onednn_path() {
  const std::filesystem::path from_program = MOEBENCH_ONEDNN_MODULE;
  Dl_info symbol{};
  link_map* object = nullptr;
  dladdr1(reinterpret_cast<void*>(&onednn_path), &symbol, reinterpret_cast<void**>(&object),
          RTLD_DL_LINKMAP);
  // A program has no name here. The Python extension has one, and the module lies beside it.
  if (object != nullptr && *object->l_name != 0)
    return std::filesystem::path(object->l_name).replace_filename(from_program.filename());
  return (std::filesystem::read_symlink("/proc/self/exe").parent_path() / from_program)
      .lexically_normal();
}

std::unique_ptr<Onednn> load_onednn(int threads, const std::function<void(int)>& on_thread_start) {
  void* module = dlopen(onednn_path().c_str(), RTLD_NOW);
  if (module == nullptr)
    throw RunError("oneDNN could not be loaded ({}); install it and build again", dlerror());
  std::unique_ptr<Onednn> onednn;
  reinterpret_cast<decltype(&moebench_start_onednn)>(dlsym(module, "moebench_start_onednn"))(
      onednn, threads, on_thread_start);
  return onednn;
}

/// This thread's room for a row or a few in FP32.
float* row_scratch(std::size_t count) {
  thread_local std::vector<float> values;
  if (values.size() < count) values.resize(count);
  return values.data();
}

/// Has `make` write a row of `to` in FP32, in place if it can.
template <class Make>
void write_row(const Matrix& to, std::size_t row, float* scratch, const Make& make) {
  if (to.dtype == Dtype::fp32) return make(reinterpret_cast<float*>(to.row(row)));
  make(scratch);
  cpu::narrow_to(to.row(row), scratch, to.columns, to.dtype);
}

const float* floats_of(const Matrix& matrix, std::size_t row) {
  return reinterpret_cast<const float*>(matrix.row(row));
}

/// Writes out the rows of a Periodic, with loops that vectorise whatever its period.
class PeriodicRows {
 public:
  PeriodicRows(const Periodic& periodic, std::size_t columns)
      : periodic_(periodic), signs_(columns) {
    for (std::size_t i = 0; i < columns; ++i) signs_[i] = sign_at(periodic.column_key, i);
  }

  void expand(std::size_t row, float* values, float* errors) const {
    const std::size_t count = signs_.size();
    const Periodic::Entry* entries = periodic_.table + row % periodic_.rows * periodic_.columns;
    const float sign = sign_at(periodic_.row_key, row);
    std::size_t done = std::min(periodic_.columns, count);
    for (std::size_t i = 0; i < done; ++i) {
      values[i] = sign * entries[i].value;
      errors[i] = entries[i].error;
    }
    for (; done < count; done *= 2) {
      for (float* part : {values, errors})
        std::copy_n(part, std::min(done, count - done), part + done);
    }
    for (std::size_t i = 0; i < count; ++i) values[i] *= signs_[i];
  }

 private:
  const Periodic& periodic_;
  std::vector<float> signs_;
};

class HostLayerKernels final : public LayerKernels {
 public:
  HostLayerKernels(int threads, const std::function<void(int)>& on_thread_start)
      : threads_(threads), onednn_(load_onednn(threads, on_thread_start)) {}

  std::string library() const override { return onednn_->version(); }
  bool multiplies(Dtype dtype) const override {
    return dtype == Dtype::fp32 || (dtype == Dtype::bf16 && onednn_->has_bf16());
  }
  /// oneDNN repacks the weights for each product, which this many rows make up for.
  std::size_t tile_rows() const override { return std::min(threads_, 8) * std::size_t{1024}; }

  void multiply(const Product& product) override {
    const Matrix& out = product.out;
    if (out.dtype == Dtype::fp32) return onednn_->multiply(product);
    // oneDNN would allocate the same for each call.
    sums_.resize(std::max(sums_.size(), out.rows * out.columns));
    Product wide = product;
    wide.out = {reinterpret_cast<std::byte*>(sums_.data()), out.rows, out.columns};
    onednn_->multiply(wide);
    convert(out, wide.out, false);
  }

  void convert(const Matrix& to, const Matrix& from, bool add) override {
    const std::size_t count = to.columns;
    for_each_row(to.rows, 2 * count, [&](std::size_t row, float* scratch) {
      if (from.dtype == Dtype::fp32 && !add)
        return cpu::narrow_to(to.row(row), floats_of(from, row), count, to.dtype);
      float* before = scratch + count;
      if (add) cpu::widen(before, to.row(row), count, to.dtype);
      write_row(to, row, scratch, [&](float* values) {
        cpu::widen(values, from.row(row), count, from.dtype);
        if (add) std::transform(values, values + count, before, values, std::plus());
      });
    });
  }

  void decode(const Matrix& to, const std::byte* rows, const MoeShape& shape) override {
    for_each_row(to.rows, to.columns, [&](std::size_t row, float* scratch) {
      write_row(to, row, scratch, [&](float* values) {
        cpu::decode_row(values, rows + row * shape.dispatch_row_bytes(), shape);
      });
    });
  }

  void swiglu(const Matrix& activations, const Matrix& gate_up) override {
    for_each_row(gate_up.rows, activations.columns, [&](std::size_t row, float* scratch) {
      write_row(activations, row, scratch, [&](float* values) {
        cpu::swiglu(values, floats_of(gate_up, row), activations.columns);
      });
    });
  }

  void swiglu_gradient(const SwigluGradient& rows) override {
    const std::size_t width = rows.incoming.columns;
    for_each_row(rows.incoming.rows, 3 * width, [&](std::size_t row, float* scratch) {
      float unweighted = 1;
      float* weights = rows.weights != nullptr ? rows.weights + row * rows.topk : nullptr;
      float& weight = weights != nullptr ? weights[rows.slot_of(row)] : unweighted;
      float gradient = 0;
      write_row(rows.outgoing, row, scratch, [&](float* outgoing) {
        write_row(rows.activations, row, scratch + 2 * width, [&](float* activations) {
          gradient = cpu::swiglu_gradient(outgoing, activations, floats_of(rows.gate_up, row),
                                          floats_of(rows.incoming, row), weight, width);
        });
      });
      if (weights != nullptr) std::fill_n(weights, rows.topk, 0);
      weight = gradient;
    });
  }

  void fill(const Matrix& matrix, const Periodic& periodic) override {
    const PeriodicRows rows(periodic, matrix.columns);
    for_each_row(matrix.rows, 2 * matrix.columns, [&](std::size_t row, float* scratch) {
      write_row(matrix, row, scratch,
                [&](float* values) { rows.expand(row, values, scratch + matrix.columns); });
    });
  }

  std::optional<std::size_t> find_wrong(const Matrix& matrix, const Periodic& periodic) override {
    const std::size_t count = matrix.columns;
    const PeriodicRows rows(periodic, count);
    std::optional<std::size_t> first;
    std::mutex mutex;
    for_each_row(matrix.rows, 3 * count, [&](std::size_t row, float* found) {
      float* values = found + count;
      float* errors = values + count;
      cpu::widen(found, matrix.row(row), count, matrix.dtype);
      rows.expand(row, values, errors);
      const auto right = [&](std::size_t i) { return std::abs(found[i] - values[i]) <= errors[i]; };
      unsigned wrong = 0;
      for (std::size_t i = 0; i < count; ++i) wrong += right(i) ? 0 : 1;
      if (wrong == 0) return;
      std::size_t column = 0;
      while (right(column)) ++column;
      const std::scoped_lock lock(mutex);
      first = std::min(first.value_or(SIZE_MAX), row * count + column);
    });
    return first;
  }

 private:
  template <class Job>
  void for_each_row(std::size_t rows, std::size_t scratch_floats, const Job& job) {
    onednn_->share(rows, [&](std::size_t first, std::size_t end) {
      float* scratch = row_scratch(scratch_floats);
      for (std::size_t row = first; row < end; ++row) job(row, scratch);
    });
  }

  int threads_;
  std::unique_ptr<Onednn> onednn_;
  std::vector<float> sums_;
};

}  // namespace

std::unique_ptr<LayerKernels> make_host_layer_kernels(
    int threads, const std::function<void(int)>& on_thread_start) {
  return std::make_unique<HostLayerKernels>(threads, on_thread_start);
}

}  // namespace moebench
