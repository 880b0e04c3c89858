#include "moebench/moe.hpp"

#include <numeric>

#include "base/blocks.hpp"
#include "base/dtype.hpp"
#include "bench/moe/cases.hpp"
#include "bindings.hpp"
#include "workload/moe_route.hpp"

namespace moebench::python {
namespace {

/// A dispatch that awaits its combine, with the arrays that the library uses until then.
struct Flight {
  enum class Stage { dispatching, dispatched, combining };
  Dispatched handle;
  Stage stage = Stage::dispatched;
  nb::object caller_tokens;
  Array tokens, ids, weights, outputs, sums;
  std::size_t count = 0;
};

/// What a Moe and its handles share.
struct MoeState {
  /// Both null once it is closed.
  std::shared_ptr<Connection> connection;
  std::shared_ptr<Moe> moe;
  MoeShape shape;
  std::size_t most_tokens = 0;
  std::vector<Flight> flights;

  ~MoeState() { abandon(); }

  const std::shared_ptr<Connection>& open() const {
    if (!moe) throw std::invalid_argument("the Moe is closed");
    return connection;
  }
  /// Calls the library without the GIL.
  template <class Work>
  auto call(const Work& work) const {
    const std::shared_ptr<Connection> used = open();
    return used->call([&, kept = moe] { return work(*kept); });
  }
  /// MPI may still write to what unfinished work uses, so that is never freed.
  void abandon() {
    if (std::ranges::count(flights, Flight::Stage::dispatched, &Flight::stage) !=
        std::ssize(flights))
      leak(std::pair(moe, std::move(flights)));
    flights.clear();
  }
};

class PyDispatched {
 public:
  PyDispatched(std::shared_ptr<MoeState> owner, const Dispatched& own, const ArrayKind& arrays)
      : state(std::move(owner)), handle(own), kind(arrays) {}

  /// The dispatch has finished, in the order of `stream`.
  void arrive(Stream stream) {
    stream_ = stream;
    if (state->connection->gpu != no_gpu) return;
    count_ = handle.row_count != nullptr
                 ? *handle.row_count
                 : std::reduce(handle.expert_counts, handle.expert_counts + handle.experts);
  }

  std::size_t count() {
    const Viewer view = viewer();
    if (!count_) {
      const std::shared_ptr<Connection> connection = state->open();
      connection->call([&] { connection->comm.wait(stream_.value_or(nullptr)); });
      const nb::object counts = handle.row_count != nullptr
                                    ? view.vector(handle.row_count, Dtype::int32, 1)
                                    : expert_counts();
      count_ = nb::cast<std::size_t>(nb::int_(counts.attr("sum")()));
    }
    return count_.value_or(0);
  }

  nb::object rows() {
    const MoeShape& shape = state->shape;
    if (!shape.casts()) return outputs();
    return matrix(handle.rows, Dtype::uint8, BlockRow(shape).code_bytes,
                  shape.dispatch_row_bytes());
  }
  nb::object scales() {
    const MoeShape& shape = state->shape;
    if (!shape.casts()) return nb::none();
    const Dtype dtype = shape.dtype == Dtype::fp8 ? Dtype::fp32 : Dtype::uint8;
    return matrix(handle.rows + shape.scales_offset(), dtype,
                  BlockRow(shape).scale_bytes / size_of(dtype), shape.dispatch_row_bytes());
  }
  nb::object outputs() {
    return matrix(handle.outputs, state->shape.value_dtype(), state->shape.hidden);
  }
  nb::object expert_counts() const {
    return viewer().vector(handle.expert_counts, Dtype::int32, handle.experts);
  }
  nb::object origins() { return matrix(handle.origins, Dtype::int32, 2); }
  nb::object ids() { return labels(handle.ids, Dtype::int32); }
  nb::object weights() { return labels(handle.weights, Dtype::fp32); }

  std::shared_ptr<MoeState> state;
  Dispatched handle;
  const ArrayKind& kind;

 private:
  Viewer viewer() const {
    const int gpu = state->open()->gpu;
    if (!stream_) throw std::invalid_argument("the dispatch is under way; finish() it first");
    return {kind, gpu, state->moe};
  }
  nb::object matrix(const void* data, Dtype dtype, std::size_t columns, std::size_t row_bytes = 0) {
    const std::size_t received = count();
    return viewer().matrix(data, dtype, received, columns, row_bytes);
  }
  nb::object labels(const void* data, Dtype dtype) {
    return handle.row_count != nullptr ? matrix(data, dtype, state->shape.topk) : nb::none();
  }

  std::optional<Stream> stream_;
  std::optional<std::size_t> count_;
};

bool overlap(const std::byte* a, std::size_t a_bytes, const std::byte* b, std::size_t b_bytes) {
  return std::max(a, b, std::less()) < std::min(a + a_bytes, b + b_bytes, std::less());
}

class PyMoe {
 public:
  PyMoe(const std::shared_ptr<Connection>& connection, const MoeShape& shape,
        const MoeCapacity& capacity, MoeLayout layout, MoeRoute route)
      : rank_(connection->comm.rank()), dealt_(shape.experts, connection->comm.size()) {
    state_->moe = connection->call(
        [&] { return std::make_shared<Moe>(connection->comm, shape, capacity, layout, route); });
    connection->keep(state_->moe);
    state_->connection = connection;
    state_->shape = shape;
    state_->most_tokens = capacity.tokens;
  }

  nb::object local_experts() const {
    return nb::handle(reinterpret_cast<PyObject*>(&PyRange_Type))(dealt_.first(rank_),
                                                                  dealt_.first(rank_ + 1));
  }

  template <bool Split>
  PyDispatched dispatch(nb::handle tokens, nb::handle ids, nb::handle weights,
                        StreamNumber number) {
    const int gpu = state_->open()->gpu;
    const MoeShape& shape = state_->shape;
    Flight flight{.stage = Split ? Flight::Stage::dispatching : Flight::Stage::dispatched,
                  .caller_tokens = nb::borrow(tokens)};
    try {
      flight.tokens = Array(tokens, "tokens", gpu);
      flight.count = flight.tokens.require_matrix(shape.value_dtype(), {}, shape.hidden);
      flight.ids = Array(ids, "ids", gpu);
      flight.ids.require_matrix(Dtype::int32, flight.count, shape.topk);
      flight.weights = Array(weights, "weights", gpu);
      flight.weights.require_matrix(Dtype::fp32, flight.count, shape.topk);
    } catch (const std::exception&) {
      if (gpu == no_gpu) spoil_dispatch(Split);
      throw;
    }
    Stream stream = flight.tokens.kind().stream(number, gpu);
    flight.handle = send(
        {flight.count, flight.tokens.data(), reinterpret_cast<std::int32_t*>(flight.ids.data()),
         reinterpret_cast<float*>(flight.weights.data())},
        stream, Split);
    PyDispatched dispatched(state_, flight.handle, flight.tokens.kind());
    if (!Split) dispatched.arrive(stream);
    state_->flights.push_back(std::move(flight));
    return dispatched;
  }

  template <bool Split>
  nb::object combine(PyDispatched& dispatched, nb::handle outputs, nb::object out,
                     StreamNumber number) {
    const int gpu = state_->open()->gpu;
    const MoeShape& shape = state_->shape;
    const auto flight = find(dispatched);
    const std::size_t tokens = flight->count;
    if (out.is_none()) out = dispatched.kind.empty_like(flight->caller_tokens);
    Array sums(out, "out", gpu, Array::Access::write);
    sums.require_matrix(shape.value_dtype(), tokens, shape.hidden);
    Array own;
    const std::byte* from = dispatched.handle.outputs;
    if (!outputs.is_none()) {
      own = Array(outputs, "outputs", gpu);
      own.require_matrix(shape.value_dtype(), dispatched.count(), shape.hidden);
      if (own.size() > 0) from = own.data();
    }
    // A GPU's count would take a wait.
    const bool counted = gpu == no_gpu || !outputs.is_none();
    if (overlap(sums.data(), sums.bytes(), from,
                counted ? dispatched.count() * shape.value_row_bytes() : 1))
      throw std::invalid_argument("out overlaps the experts' outputs; give it memory of its own");
    Stream stream = dispatched.kind.stream(number, gpu);
    state_->call([&](Moe& moe) {
      Split ? moe.start_combine(dispatched.handle, from, sums.data(), stream)
            : moe.combine(dispatched.handle, from, sums.data(), stream);
    });
    const auto combined = find(dispatched);
    if (Split) {
      combined->stage = Flight::Stage::combining;
      combined->outputs = std::move(own);
      combined->sums = std::move(sums);
    } else {
      state_->flights.erase(combined);
    }
    return out;
  }

  void finish(PyDispatched& dispatched, StreamNumber number) {
    Stream stream = dispatched.kind.stream(number, state_->open()->gpu);
    const Flight::Stage stage = find(dispatched)->stage;
    state_->call([&](Moe& moe) { moe.finish(dispatched.handle, stream); });
    if (stage == Flight::Stage::combining) {
      state_->flights.erase(find(dispatched));
    } else if (stage == Flight::Stage::dispatching) {
      find(dispatched)->stage = Flight::Stage::dispatched;
      dispatched.arrive(stream);
    }
  }

  void progress() {
    state_->call([](Moe& moe) { moe.progress(); });
  }

  void release(const PyDispatched& dispatched) {
    find(dispatched);
    state_->call([&](Moe& moe) { moe.release(dispatched.handle); });
    state_->flights.erase(find(dispatched));
  }

  void close(bool together) {
    if (!state_->moe) return;
    state_->connection->require_idle();
    for (Flight& flight : state_->flights) {
      if (!together || flight.stage == Flight::Stage::dispatched) continue;
      Stream stream = flight.tokens.kind().stream({}, state_->connection->gpu);
      state_->call([&](Moe& moe) { moe.finish(flight.handle, stream); });
      flight.stage = Flight::Stage::dispatched;
    }
    state_->abandon();
    state_->moe.reset();
    const std::shared_ptr<Connection> connection = std::move(state_->connection);
    if (together) connection->collect();
  }

 private:
  std::vector<Flight>::iterator find(const PyDispatched& dispatched) const {
    state_->open();
    if (dispatched.state != state_) throw std::invalid_argument("the handle is another Moe's");
    const auto flight = std::ranges::find(state_->flights, dispatched.handle.serial,
                                          [](const Flight& one) { return one.handle.serial; });
    if (flight == state_->flights.end())
      throw std::invalid_argument("the handle was combined or released already");
    return flight;
  }

  Dispatched send(const MoeTokens& tokens, Stream stream, bool split) const {
    try {
      return state_->call([&](Moe& moe) {
        return split ? moe.start_dispatch(tokens, stream) : moe.dispatch(tokens, stream);
      });
    } catch (const Refusal& refusal) {
      std::string message = refusal.what();
      // The library cannot tell a spoilt dispatch from one with too many tokens.
      if (const std::size_t at = message.find("has more tokens"); at != std::string::npos)
        message.insert(at, "was given a wrong array, or ");
      throw Refusal(message);
    }
  }

  /// Makes the other ranks' dispatch throw, by offering too many tokens, which are never read.
  void spoil_dispatch(bool split) const {
    const std::int32_t id = -1;
    const float weight = 0;
    try {
      send({state_->most_tokens + 1, &weight, &id, &weight}, nullptr, split);
    } catch (const Refusal&) {  // NOLINT(bugprone-empty-catch): this rank has a better message
    }
  }

  int rank_;
  Blocks dealt_;
  std::shared_ptr<MoeState> state_ = std::make_shared<MoeState>();
};

template <bool Split>
void bind_transfers(nb::class_<PyMoe>& type, const char* dispatch, const char* combine) {
  // None is let through, so that it is refused on all ranks like any other wrong array.
  type.def(dispatch, &PyMoe::dispatch<Split>, "tokens"_a.none(), "ids"_a.none(), "weights"_a.none(),
           nb::kw_only(), "stream"_a = nb::none())
      .def(combine, &PyMoe::combine<Split>, "handle"_a, "outputs"_a = nb::none(), nb::kw_only(),
           "out"_a = nb::none(), "stream"_a = nb::none());
}

}  // namespace

void bind_moe(nb::module_& module) {
  nb::class_<PyDispatched>(module, "Dispatched", nb::is_final())
      .def_prop_ro("count", &PyDispatched::count)
      .def_prop_ro("rows", &PyDispatched::rows)
      .def_prop_ro("scales", &PyDispatched::scales)
      .def_prop_ro("outputs", &PyDispatched::outputs)
      .def_prop_ro("expert_counts", &PyDispatched::expert_counts)
      .def_prop_ro("origins", &PyDispatched::origins)
      .def_prop_ro("ids", &PyDispatched::ids)
      .def_prop_ro("weights", &PyDispatched::weights);

  nb::class_<PyMoe> type(module, "Moe", nb::is_final());
  type.def(
          "__init__",
          [](PyMoe* self, nb::handle comm, std::size_t hidden, std::size_t experts,
             std::size_t topk, std::size_t tokens, std::string_view dtype, std::string_view layout,
             std::string_view route, std::optional<std::size_t> rows, std::size_t handles,
             float tensor_scale) {
            new (self) PyMoe(
                connection_of(comm),
                {hidden, experts, topk, parse_name(dtype_names, dtype, "dtype"), tensor_scale},
                {tokens, rows, handles}, parse_name(moe_layout_names, layout, "layout"),
                parse_name(moe_route_names, route, "route"));
          },
          "comm"_a, nb::kw_only(), "hidden"_a, "experts"_a, "topk"_a, "tokens"_a,
          "dtype"_a = "bf16", "layout"_a = "expert", "route"_a = "alltoall", "rows"_a = nb::none(),
          "handles"_a = 1, "tensor_scale"_a = 1.0)
      .def_prop_ro("local_experts", &PyMoe::local_experts)
      .def("finish", &PyMoe::finish, "handle"_a, nb::kw_only(), "stream"_a = nb::none())
      .def("progress", &PyMoe::progress)
      .def("release", &PyMoe::release, "handle"_a);
  bind_transfers<false>(type, "dispatch", "combine");
  bind_transfers<true>(type, "start_dispatch", "start_combine");
  bind_closing(type);
}

}  // namespace moebench::python
