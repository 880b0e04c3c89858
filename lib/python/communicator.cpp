#include <numeric>

#include "base/coll_op.hpp"
#include "base/dtype.hpp"
#include "bindings.hpp"

namespace moebench::python {
namespace {

/// A collective on a caller's arrays.
struct ArrayCall {
  Collective call;
  std::vector<std::size_t> send_counts, receive_counts;
  Array input, output;
  const std::byte* from = nullptr;
  std::byte* to = nullptr;
  const ArrayKind* kind = nullptr;
};

/// Finds the count, the type and the addresses from the arrays, and checks their sizes.
void read_arrays(ArrayCall& work, nb::handle input, nb::handle output, Connection& connection) {
  Collective& call = work.call;
  const auto ranks = static_cast<std::size_t>(connection.comm.size());
  const int rank = connection.comm.rank();
  const bool reads = !from_root(call.op) || rank == call.root;
  const bool writes = !to_root(call.op) || rank == call.root;
  if (reads) work.input = Array(input, "input", connection.gpu);
  if (writes) work.output = Array(output, "output", connection.gpu, Array::Access::write);
  const Array& counted = writes && (!reads || scatters(call.op)) ? work.output : work.input;
  work.kind = &counted.kind();
  call.dtype = counted.dtype();
  if (reads && writes && work.input.dtype() != work.output.dtype())
    throw nb::type_error("input and output differ in their type; convert one");

  // In place, one array holds all ranks' blocks.
  const bool whole = input.is(output) && (gathers(call.op) || scatters(call.op));
  call.count = counted.size() / (whole || call.op == CollOp::alltoall ? ranks : 1);
  const auto require_size = [&](const Array& array, const char* name, bool all_blocks,
                                const std::vector<std::size_t>& counts) {
    const std::size_t size = call.op == CollOp::alltoallv
                                 ? std::reduce(counts.begin(), counts.end())
                                 : call.count * (all_blocks || whole ? ranks : 1);
    if (array.size() == size) return;
    throw std::invalid_argument(fmt::format("{} has {} elements, but this {} on {} ranks needs {}",
                                            name, array.size(), name_in(coll_op_names, call.op),
                                            ranks, size));
  };
  if (reads)
    require_size(work.input, "input", scatters(call.op) || transposes(call.op), work.send_counts);
  if (writes)
    require_size(work.output, "output", gathers(call.op) || transposes(call.op),
                 work.receive_counts);
  const std::size_t own_block = whole ? rank * call.count * size_of(call.dtype) : 0;
  if (reads) work.from = work.input.data() + (gathers(call.op) ? own_block : 0);
  if (writes) work.to = work.output.data() + (scatters(call.op) ? own_block : 0);

  if (call.op != CollOp::alltoallv) return;
  call.send_counts = work.send_counts;
  call.receive_counts = work.receive_counts;
  const std::size_t most = std::max(work.input.size(), work.output.size());
  call.count =
      std::ranges::max(connection.call([&] { return connection.ranks->all_gather(most); }));
}

class PyCommunicator {
 public:
  explicit PyCommunicator(std::shared_ptr<Connection> connection)
      : connection_(std::move(connection)) {}
  PyCommunicator(const PyCommunicator&) = delete;
  PyCommunicator& operator=(const PyCommunicator&) = delete;
  ~PyCommunicator() { abandon(); }

  const std::shared_ptr<Connection>& connection() const {
    if (!connection_) throw std::invalid_argument("the communicator is closed");
    return connection_;
  }
  const Communicator& comm() const { return connection()->comm; }

  nb::object allocate(const std::vector<std::size_t>& shape, std::string_view type,
                      const std::string& library) {
    const std::shared_ptr<Connection> open = connection();
    const ArrayKind& kind = ArrayKind::named(library);
    if (open->gpu != no_gpu && library == "numpy")
      throw std::invalid_argument("NumPy cannot reach a GPU; give kind=\"torch\"");
    const Dtype dtype = parse_name(dtype_names, type, "dtype");
    std::size_t bytes = size_of(dtype);
    for (const std::size_t extent : shape) {
      if (__builtin_mul_overflow(bytes, extent, &bytes))
        throw std::invalid_argument("that shape is too large for any memory");
    }
    const std::shared_ptr<std::byte[]> memory =
        open->call([&] { return open->comm.allocate(std::max<std::size_t>(bytes, 1)); });
    open->keep(memory);
    return Viewer{kind, open->gpu, memory}.array(memory.get(), dtype, shape);
  }

  template <bool Split>
  void run(std::string_view op, nb::handle input, nb::handle output, std::string_view redop,
           int root, std::vector<std::size_t> send_counts, std::vector<std::size_t> receive_counts,
           StreamNumber number) {
    const std::shared_ptr<Connection> open = connection();
    auto work =
        std::make_unique<ArrayCall>(Collective{.op = parse_name(coll_op_names, op, "op"),
                                               .redop = parse_name(redop_names, redop, "redop"),
                                               .root = root},
                                    std::move(send_counts), std::move(receive_counts));
    if (work->call.op != CollOp::barrier) read_arrays(*work, input, output, *open);
    if (work->kind != nullptr) kind_ = work->kind;
    Stream on = stream(number);
    open->call([&] {
      Split ? open->comm.start(work->call, work->from, work->to, on)
            : open->comm.run(work->call, work->from, work->to, on);
    });
    started_ = Split ? std::move(work) : nullptr;
  }

  void finish(StreamNumber number) {
    const std::shared_ptr<Connection> open = connection();
    Stream on = stream(number);
    open->call([&] { open->comm.finish(on); });
    started_.reset();
  }

  void wait(StreamNumber number) {
    const std::shared_ptr<Connection> open = connection();
    Stream on = stream(number);
    open->call([&] { open->comm.wait(on); });
  }

  void close(bool together) {
    if (!connection_) return;
    connection_->require_idle();
    if (together && started_) finish({});
    abandon();
    const std::shared_ptr<Connection> open = std::move(connection_);
    open->closed = true;
    if (together) open->collect();
  }

 private:
  /// Without arrays to go by, it is PyTorch's if that is loaded.
  Stream stream(StreamNumber number) const {
    const int gpu = connection_->gpu;
    if (gpu == no_gpu) return nullptr;
    if (kind_ != nullptr) return kind_->stream(number, gpu);
    const bool torch =
        nb::cast<nb::dict>(nb::module_::import_("sys").attr("modules")).contains("torch");
    return ArrayKind::named(torch ? "torch" : "numpy").stream(number, gpu);
  }

  /// MPI may still write to what an unfinished collective uses, so that is never freed.
  void abandon() {
    if (started_) leak(std::pair(connection_, std::move(started_)));
  }

  std::shared_ptr<Connection> connection_;
  std::unique_ptr<ArrayCall> started_;
  /// Of the last arrays.
  const ArrayKind* kind_ = nullptr;
};

template <bool Split>
void bind_collective(nb::class_<PyCommunicator>& type, const char* name) {
  type.def(name, &PyCommunicator::run<Split>, "op"_a, "input"_a = nb::none(),
           "output"_a = nb::none(), nb::kw_only(), "redop"_a = "sum", "root"_a = 0,
           "send_counts"_a = nb::tuple(), "receive_counts"_a = nb::tuple(),
           "stream"_a = nb::none());
}

}  // namespace

std::shared_ptr<Connection> connection_of(nb::handle communicator) {
  if (!nb::isinstance<PyCommunicator>(communicator))
    throw nb::type_error("comm must be a moebench.Communicator; make one from mpi4py's");
  return nb::cast<PyCommunicator&>(communicator).connection();
}

void bind_communicator(nb::module_& module) {
  using Self = PyCommunicator;
  const CommOptions usual;
  nb::class_<Self> type(module, "Communicator", nb::is_final());
  type.def(
          "__init__",
          [](Self* self, nb::handle comm, std::string route, int threads, int ranks_per_node,
             double timeout, int blocks, bool share_gpu,
             std::map<std::string, std::string> choices) {
            if (threads < 1 || !(timeout > 0) || std::min(ranks_per_node, blocks) < 0) {
              throw std::invalid_argument(
                  "threads and timeout must be positive, and ranks_per_node and blocks at least 0");
            }
            new (self) Self(Connection::open(comm, {.route = std::move(route),
                                                    .ranks_per_node = ranks_per_node,
                                                    .timeout_seconds = timeout,
                                                    .blocks = blocks,
                                                    .share_gpu = share_gpu,
                                                    .threads = threads,
                                                    .choices = std::move(choices)}));
          },
          "comm"_a = nb::none(), nb::kw_only(), "route"_a = usual.route,
          "threads"_a = usual.threads, "ranks_per_node"_a = usual.ranks_per_node,
          "timeout"_a = usual.timeout_seconds, "blocks"_a = usual.blocks,
          "share_gpu"_a = usual.share_gpu, "choices"_a = nb::dict())
      .def_prop_ro("rank", [](const Self& self) { return self.comm().rank(); })
      .def_prop_ro("size", [](const Self& self) { return self.comm().size(); })
      .def_prop_ro("route", [](const Self& self) { return self.comm().info().name; })
      .def_prop_ro("on_gpu", [](const Self& self) { return self.comm().info().on_gpu; })
      .def_prop_ro("choices", [](const Self& self) { return self.comm().choices(); })
      .def("allocate", &Self::allocate, "shape"_a, "dtype"_a, "kind"_a = "numpy")
      .def("finish", &Self::finish, nb::kw_only(), "stream"_a = nb::none())
      .def("wait", &Self::wait, nb::kw_only(), "stream"_a = nb::none());
  bind_collective<false>(type, "run");
  bind_collective<true>(type, "start");
  bind_closing(type);
}

}  // namespace moebench::python
