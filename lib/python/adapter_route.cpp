#include "adapter_route.hpp"

#include "base/blocks.hpp"
#include "base/dtype.hpp"
#include "bench/moe/cases.hpp"
#include "bindings.hpp"
#include "gpu.hpp"

namespace moebench::python {
namespace {

nb::object from_bridge(const char* name) {
  return nb::module_::import_("moebench._bridge").attr(name);
}

/// Does `work` with the GIL. An exception of Python's is printed, and then ends the run.
template <class Work>
auto in_python(const Route& route, const Work& work) {
  const nb::gil_scoped_acquire held;
  try {
    return work();
  } catch (const nb::python_error& error) {
    const auto summary = nb::cast<std::string>(from_bridge("print_failure")(error.value()));
    throw RunError("the adapter {} raised {}", route.info().name, one_line(summary));
  }
}

nb::object case_of(const Route& route, const MoeRoom& room) {
  MpiRanks& ranks = route.ranks();
  const auto all_gather = [&ranks](const nb::bytes& mine) {
    const std::vector sent(ranks.size(), std::vector(mine.c_str(), mine.c_str() + mine.size()));
    nb::list all;
    for (const auto& one : ranks.exchange(sent)) all.append(nb::bytes(one.data(), one.size()));
    return all;
  };
  const MoeShape& shape = room.shape;
  return from_bridge("Case")(
      "rank"_a = ranks.rank(), "ranks"_a = ranks.size(), "nodes"_a = ranks.nodes(),
      "hidden"_a = shape.hidden, "experts"_a = shape.experts, "topk"_a = shape.topk,
      "dtype"_a = name_of(shape.dtype), "layout"_a = name_in(moe_layout_names, room.layout),
      "tokens"_a = std::ranges::max(room.tokens_of), "handles"_a = room.handles,
      "threads"_a = route.options().threads, "all_gather"_a = nb::cpp_function(all_gather),
      "mpi_handle"_a = MPI_Comm_c2f(ranks.handle()));
}

/// One case's adapter, and what it holds for each handle. Only dispatch() and combine() are timed.
class AdapterCase final : public MoeConverter {
 public:
  AdapterCase(const Route& route, const MoeRoom& room, nb::handle type)
      : route_(route), room_(room), gpu_(route.info().on_gpu ? current_gpu() : no_gpu) {
    in_python(route_, [&] {
      kind_ = &ArrayKind::named(nb::cast<std::string>(type.attr("arrays")));
      const nb::object bridge = from_bridge("Bridge")(type, case_of(route, room), gpu_);
      objects_ = std::make_unique<Objects>(bridge, bridge.attr("adapter").attr("dispatch"),
                                           bridge.attr("adapter").attr("combine"));
    });
  }
  AdapterCase(const AdapterCase&) = delete;
  AdapterCase& operator=(const AdapterCase&) = delete;

  ~AdapterCase() override {
    // Freeing a library's buffers may wait for ranks that know nothing of this one's failure.
    if (may_free_collectively()) {
      const ExitStatus status = guarded([&] {
        in_python(route_, [&] {
          objects_->bridge.attr("adapter").attr("close")();
          objects_.reset();
        });
        return ExitStatus::success;
      });
      if (status != ExitStatus::success) MPI_Abort(MPI_COMM_WORLD, static_cast<int>(status));
    }
    if (objects_) leak(std::move(objects_));
  }

  void before_dispatch(const MoeTokens& tokens, Stream stream) override {
    in_python(route_, [&] {
      const MoeShape& shape = room_.shape;
      const Viewer view = viewer();
      objects_->inputs[tokens.rows] = nb::cast<nb::tuple>(objects_->bridge.attr("inputs")(
          view.matrix(tokens.rows, shape.value_dtype(), tokens.count, shape.hidden),
          view.matrix(tokens.ids, Dtype::int32, tokens.count, shape.topk),
          view.matrix(tokens.weights, Dtype::fp32, tokens.count, shape.topk),
          std::bit_cast<std::uintptr_t>(stream)));
    });
  }

  void dispatch(const Dispatched& handle, const MoeTokens& tokens) {
    in_python(route_, [&] {
      const nb::tuple& inputs = objects_->inputs.at(tokens.rows);
      Transfer& transfer = objects_->transfers[handle.expert_counts];
      transfer.tokens = tokens.count;
      transfer.handle = objects_->dispatch(inputs[0], inputs[1], inputs[2]);
    });
  }

  void after_dispatch(const Dispatched& handle) override {
    in_python(route_, [&] {
      const MoeShape& shape = room_.shape;
      const Viewer view = viewer();
      const auto bytes = [&](std::size_t offset, std::size_t width) {
        return view.matrix(handle.rows + offset, Dtype::uint8, room_.rows, width,
                           shape.dispatch_row_bytes());
      };
      nb::dict targets;
      targets["rows"] =
          bytes(0, shape.casts() ? BlockRow(shape).code_bytes : shape.value_row_bytes());
      targets["counts"] = view.vector(handle.expert_counts, Dtype::int32, room_.experts);
      if (shape.casts())
        targets["scales"] = bytes(shape.scales_offset(), BlockRow(shape).scale_bytes);
      if (room_.layout == MoeLayout::rank) {
        targets["row_count"] = view.vector(handle.row_count, Dtype::int32, 1);
        targets["ids"] = view.matrix(handle.ids, Dtype::int32, room_.rows, shape.topk);
        targets["weights"] = view.matrix(handle.weights, Dtype::fp32, room_.rows, shape.topk);
      }
      Transfer& transfer = transfer_of(handle);
      transfer.places = objects_->bridge.attr("read_rows")(transfer.handle, **targets);
    });
  }

  void before_combine(const Dispatched& handle) override {
    in_python(route_, [&] {
      Transfer& transfer = transfer_of(handle);
      transfer.outputs = objects_->bridge.attr("write_outputs")(transfer.places,
                                                                values(handle.outputs, room_.rows));
    });
  }

  void combine(const Dispatched& handle, std::byte* sums) {
    in_python(route_, [&] {
      Transfer& transfer = transfer_of(handle);
      transfer.sums_to = sums;
      transfer.sums = objects_->combine(transfer.handle, transfer.outputs);
    });
  }

  void after_combine(const Dispatched& handle) override {
    in_python(route_, [&] {
      Transfer& transfer = transfer_of(handle);
      objects_->bridge.attr("read_sums")(transfer.sums, values(transfer.sums_to, transfer.tokens));
      transfer = {};
    });
  }

 private:
  struct Transfer {
    nb::object handle, places, outputs, sums;
    std::size_t tokens = 0;
    std::byte* sums_to = nullptr;
  };
  /// These need the GIL to be freed.
  struct Objects {
    nb::object bridge, dispatch, combine;
    /// By the address of the tokens, and of the handle's counts.
    std::map<const void*, nb::tuple> inputs;
    std::map<const void*, Transfer> transfers;
  };

  Transfer& transfer_of(const Dispatched& handle) const {
    return objects_->transfers.at(handle.expert_counts);
  }
  Viewer viewer() const { return {*kind_, gpu_}; }
  nb::object values(const std::byte* data, std::size_t rows) const {
    return viewer().matrix(data, room_.shape.value_dtype(), rows, room_.shape.hidden);
  }

  const Route& route_;
  const MoeRoom& room_;
  int gpu_;
  const ArrayKind* kind_ = nullptr;
  std::unique_ptr<Objects> objects_;
};

/// A handle's memory in the library's own layout, which only the converter fills.
class AdapterSlot final : public MoeSlot {
 public:
  AdapterSlot(const Route& route, const MoeRoom& room, nb::handle type)
      : route_(route), room_(room), type_(type) {
    const MoeShape& shape = room.shape;
    handle_.rows = allocate<std::byte>(room.rows * shape.dispatch_row_bytes());
    handle_.outputs =
        shape.casts() ? allocate<std::byte>(room.output_bytes(room.rows)) : handle_.rows;
    handle_.expert_counts = allocate<std::int32_t>(room.experts);
    if (room.layout != MoeLayout::rank) return;
    handle_.row_count = allocate<std::int32_t>(1);
    handle_.ids = allocate<std::int32_t>(room.rows * shape.topk);
    handle_.weights = allocate<float>(room.rows * shape.topk);
  }

  void tune(const MoeSlot& first) override {
    case_ = &first == this ? std::make_shared<AdapterCase>(route_, room_, type_)
                           : static_cast<const AdapterSlot&>(first).case_;
  }
  Dispatched buffers() const override { return handle_; }
  MoeConverter* converter() const override { return case_.get(); }

  void start_dispatch(const MoeTokens& tokens, Stream /*stream*/, bool /*split*/) override {
    tokens_ = tokens;
    case_->dispatch(handle_, tokens);
  }
  void start_combine(const std::byte* /*outputs*/, std::byte* sums, Stream /*stream*/,
                     bool /*split*/) override {
    case_->combine(handle_, sums);
  }

  /// The rows that the layout calls for, since a library does not tell what it really sent.
  MoeTrace trace(Stream stream) const override {
    const MpiRanks& ranks = route_.ranks();
    const std::size_t topk = room_.shape.topk;
    std::vector<std::int32_t> ids(tokens_.count * topk);
    route_.device().copy(ids.data(), tokens_.ids, ids.size() * sizeof(std::int32_t), stream);
    route_.device().wait(stream);
    const Blocks dealt(room_.shape.experts, ranks.size());
    std::vector<std::size_t> last_token(ranks.size(), SIZE_MAX);
    MoeTrace trace;
    for (std::size_t i = 0; i < ids.size(); ++i) {
      if (ids[i] < 0) continue;
      const auto peer = static_cast<int>(dealt.owner(ids[i]));
      const bool again = std::exchange(last_token[peer], i / topk) == i / topk;
      if (again && room_.layout == MoeLayout::rank) continue;
      ++(peer == ranks.rank()       ? trace.local_rows
         : ranks.is_neighbour(peer) ? trace.node_rows
                                    : trace.network_rows);
    }
    return trace;
  }

 private:
  template <class T>
  T* allocate(std::size_t count) {
    memory_.push_back(route_.device().allocate(std::max<std::size_t>(count, 1) * sizeof(T)));
    return reinterpret_cast<T*>(memory_.back().get());
  }

  const Route& route_;
  const MoeRoom& room_;
  nb::handle type_;
  std::vector<Buffer> memory_;
  Dispatched handle_;
  MoeTokens tokens_;
  std::shared_ptr<AdapterCase> case_;
};

class AdapterRoute final : public Route {
 public:
  AdapterRoute(RouteSetup setup, nb::handle type) : Route(std::move(setup)), type_(type) {}

  std::unique_ptr<MoeSlot> make_moe(const MoeRoom& room) override {
    return std::make_unique<AdapterSlot>(*this, room, type_);
  }
  /// Throws Refusal if the adapter refuses the case on any rank.
  MemoryNeed moe_need(const MoeRoom& room) const override {
    const std::string reason = ranks().first_text(in_python(*this, [&] {
      return nb::cast<std::string>(from_bridge("refusal")(type_, case_of(*this, room)));
    }));
    if (!reason.empty()) throw Refusal(one_line(reason));
    // The checker's rows, and a guess at the adapter's: those sent, received and being converted.
    constexpr std::size_t copies = 4;
    return private_need(room.rows * room.shape.dispatch_row_bytes() +
                        room.output_bytes(room.rows)) *
           copies;
  }

  void start(Stream /*stream*/, bool /*split*/) override {
    require_support(info(), Support::none, "collectives");
  }
  Forecast forecast(const Collective& /*collective*/, int /*size*/,
                    bool /*in_place*/) const override {
    return {};
  }
  std::unique_ptr<CopyBatch> make_copies(const CopyPlan& /*plan*/) override {
    throw std::invalid_argument(info().name + " offers no copies");
  }

 private:
  nb::handle type_;
};

}  // namespace

void add_adapter_route(const std::string& name, nb::handle adapter) {
  RouteInfo info{.name = name,
                 .on_gpu = nb::cast<bool>(adapter.attr("on_gpu")),
                 .collectives = Support::none,
                 .copies = Support::none,
                 .moe_dtypes = parse_names(
                     dtype_names, nb::cast<std::vector<std::string>>(adapter.attr("dtypes")),
                     "the dtypes of " + name),
                 .adapter = true,
                 .most_handles = nb::cast<std::size_t>(adapter.attr("handles"))};
  add_route({std::move(info), [type = adapter.inc_ref()](RouteSetup setup) {
               if (setup.type.info.on_gpu) open_gpu(setup);
               if (!setup.device) setup.device = comm::make_host_device(setup.options);
               return std::make_shared<AdapterRoute>(std::move(setup), type);
             }});
}

}  // namespace moebench::python
