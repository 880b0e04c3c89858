#include "bench/layer/products/onednn.hpp"

#include <omp.h>

#include <array>
#include <map>
#include <oneapi/dnnl/dnnl.hpp>

#include "base/blocks.hpp"

namespace moebench {
namespace {

using Layout = dnnl::memory::desc;

/// A matrix as if it had that many rows.
Layout layout_of(const Matrix& matrix, dnnl::memory::dim rows, bool transposed) {
  using Type = dnnl::memory::data_type;
  using Dims = dnnl::memory::dims;
  const auto columns = static_cast<dnnl::memory::dim>(matrix.columns);
  const Type type = matrix.dtype == Dtype::bf16 ? Type::bf16 : Type::f32;
  return transposed ? Layout({columns, rows}, type, Dims{1, columns})
                    : Layout({rows, columns}, type, Dims{columns, 1});
}

/// Of `a`, `b` and `out`, with `rows` in place of each count that the routing decides.
std::array<Layout, 3> layouts_of(const Product& product, dnnl::memory::dim rows) {
  const bool accumulated = product.form == Product::Form::accumulated;
  const auto own = [](const Matrix& matrix) { return static_cast<dnnl::memory::dim>(matrix.rows); };
  return {layout_of(product.a, rows, accumulated),
          layout_of(product.b, accumulated ? rows : own(product.b),
                    product.form == Product::Form::by_transposed),
          layout_of(product.out, accumulated ? own(product.out) : rows, false)};
}

class LoadedOnednn final : public Onednn {
 public:
  LoadedOnednn(int threads, const std::function<void(int)>& on_thread_start) {
    omp_set_dynamic(0);
    omp_set_num_threads(threads);
#pragma omp parallel
    if (omp_get_thread_num() > 0 && on_thread_start) on_thread_start(omp_get_thread_num());
  }

  std::string version() const override {
    const dnnl::version_t& numbers = *dnnl::version();
    return "oneDNN " + std::to_string(numbers.major) + "." + std::to_string(numbers.minor) + "." +
           std::to_string(numbers.patch);
  }

  /// Plain AVX-512 has them too, but emulated, and slower than FP32.
  bool has_bf16() const override {
    const auto needed = static_cast<unsigned>(dnnl::cpu_isa::avx512_core_bf16);
    return (static_cast<unsigned>(dnnl::get_effective_cpu_isa()) & needed) == needed;
  }

  void multiply(const Product& product) override {
    const auto [a, b, out] = layouts_of(product, static_cast<dnnl::memory::dim>(product.a.rows));
    primitive_for(product).execute(stream_, {{DNNL_ARG_SRC, {a, engine_, product.a.data}},
                                             {DNNL_ARG_WEIGHTS, {b, engine_, product.b.data}},
                                             {DNNL_ARG_DST, {out, engine_, product.out.data}}});
    stream_.wait();
  }

  void share(std::size_t items, const std::function<void(std::size_t, std::size_t)>& job) override {
#pragma omp parallel
    {
      const Blocks runs(items, omp_get_num_threads());
      job(runs.first(omp_get_thread_num()), runs.first(omp_get_thread_num() + 1));
    }
  }

 private:
  /// The row count is left open, or each new one would compile a kernel in the timed region.
  const dnnl::matmul& primitive_for(const Product& product) {
    const std::size_t rows = product.fixed_rows ? product.a.rows : 0;
    dnnl::matmul& primitive =
        primitives_[{rows, product.a.columns, product.out.columns,
                     static_cast<std::size_t>(product.form), size_of(product.a.dtype)}];
    if (primitive) return primitive;
    const auto [a, b, out] =
        layouts_of(product, rows > 0 ? static_cast<dnnl::memory::dim>(rows) : DNNL_RUNTIME_DIM_VAL);
    dnnl::post_ops after;
    if (product.form == Product::Form::accumulated) after.append_sum();
    dnnl::primitive_attr attributes;
    attributes.set_post_ops(after);
#if DNNL_VERSION_MAJOR >= 3
    const dnnl::matmul::primitive_desc description(engine_, a, b, out, attributes);
#else
    const dnnl::matmul::primitive_desc description({a, b, out}, attributes, engine_);
#endif
    return primitive = dnnl::matmul(description);
  }

  dnnl::engine engine_{dnnl::engine::kind::cpu, 0};
  dnnl::stream stream_{engine_};
  std::map<std::array<std::size_t, 5>, dnnl::matmul> primitives_;
};

}  // namespace

void moebench_start_onednn(std::unique_ptr<Onednn>& started, int threads,
                           const std::function<void(int)>& on_thread_start) {
  started = std::make_unique<LoadedOnednn>(threads, on_thread_start);
}

}  // namespace moebench
