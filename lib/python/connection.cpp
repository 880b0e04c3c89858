#include "connection.hpp"

#include <cstdlib>

#include "base/error.hpp"
#include "gpu.hpp"

namespace moebench::python {
namespace {

void start_mpi() {
  int started = 0;
  MPI_Initialized(&started);
  if (started != 0) return;
  // PyTorch runs a GPU's backward pass on a thread of its own.
  int level = 0;
  check_mpi(MPI_Init_thread(nullptr, nullptr, MPI_THREAD_SERIALIZED, &level), "MPI_Init_thread");
  // MPI_Finalize waits for all ranks, so a rank that fails leaves it to the launcher to end them.
  on_exit(
      [](int status, void* /*unused*/) {
        if (status == 0 && mpi_is_running()) MPI_Finalize();
      },
      nullptr);
}

MPI_Comm handle_of(nb::handle ranks) {
  if (ranks.is_none()) {
    start_mpi();
    return MPI_COMM_WORLD;
  }
  const nb::object mpi4py = nb::module_::import_("sys").attr("modules").attr("get")("mpi4py.MPI");
  if (mpi4py.is_none() || !nb::isinstance(ranks, mpi4py.attr("Intracomm")))
    throw nb::type_error("comm must be an Intracomm of mpi4py, or None for all ranks");
  if (!mpi_is_running()) {
    throw std::invalid_argument(
        "moebench's MPI is not running; start mpi4py's, and build both against the same library");
  }
  return MPI_Comm_f2c(nb::cast<MPI_Fint>(ranks.attr("py2f")()));
}

}  // namespace

std::shared_ptr<Connection> Connection::open(nb::handle ranks, const CommOptions& options) {
  MPI_Comm handle = handle_of(ranks);
  const nb::gil_scoped_release released;
  auto connection = std::make_shared<Connection>(handle, options);
  if (connection->gpu != no_gpu) connection->self_ = connection;
  return connection;
}

Connection::Connection(MPI_Comm handle, const CommOptions& options)
    : comm(handle, options),
      ranks(MpiRanks::duplicate(handle)),
      gpu(comm.info().on_gpu ? current_gpu() : no_gpu) {}

Connection::Busy::Busy(Connection& used) : connection(used) {
  if (!mpi_is_running()) throw std::runtime_error("MPI has been finalized");
  used.require_idle();
  used.busy_ = true;
}

void Connection::require_idle() const {
  if (busy_)
    throw std::runtime_error("another thread is in a call on this communicator; let it finish");
}

void Connection::keep(std::shared_ptr<const void> object) {
  if (gpu != no_gpu) kept_.push_back(std::move(object));
}

void Connection::collect() {
  if (gpu == no_gpu || !mpi_is_running()) return;
  call([&] {
    for (std::shared_ptr<const void>& object : kept_) {
      if (ranks->agree(object.use_count() == 1)) object.reset();
    }
    std::erase(kept_, nullptr);
  });
  if (closed && kept_.empty()) self_.reset();
}

void abort_after_exception() {
  const nb::module_ sys = nb::module_::import_("sys");
  const bool interactive = nb::hasattr(sys, "ps1");
  if (!mpi_is_running() || interactive || nb::getattr(sys, "last_value", nb::none()).is_none())
    return;
  int ranks = 0;
  MPI_Comm_size(MPI_COMM_WORLD, &ranks);
  if (ranks == 1) return;
  for (const char* stream : {"stdout", "stderr"}) sys.attr(stream).attr("flush")();
  MPI_Abort(MPI_COMM_WORLD, 1);
}

}  // namespace moebench::python
