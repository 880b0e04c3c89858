#pragma once

#include <vector>

#include "arrays.hpp"
#include "base/mpi/mpi_ranks.hpp"
#include "moebench/comm.hpp"

namespace moebench::python {

/// A communicator, shared by all that Python made from it.
///
/// Freeing a GPU's memory is collective, but each rank's Python drops an object when it likes. So
/// on a GPU, only collect() frees anything.
class Connection {
 public:
  /// Among the ranks of an mpi4py communicator, or for None the world's. Starts MPI if need be.
  static std::shared_ptr<Connection> open(nb::handle ranks, const CommOptions& options);
  Connection(MPI_Comm handle, const CommOptions& options);

  /// Does `work` without the GIL.
  template <class Work>
  auto call(const Work& work) {
    const Busy busy(*this);
    const nb::gil_scoped_release released;
    return work();
  }

  /// Throws if another thread is in call().
  void require_idle() const;
  /// Leaves it to collect() to free the object.
  void keep(std::shared_ptr<const void> object);
  /// Frees what no rank uses any more, and then this, if it is `closed`. Collective.
  void collect();

  Communicator comm;
  std::unique_ptr<MpiRanks> ranks;
  int gpu;
  bool closed = false;

 private:
  struct Busy {
    explicit Busy(Connection& used);
    ~Busy() { connection.busy_ = false; }
    Connection& connection;
  };

  bool busy_ = false;
  std::vector<std::shared_ptr<const void>> kept_;
  std::shared_ptr<Connection> self_;
};

/// Keeps the object for as long as the process lives.
template <class Object>
void leak(Object object) {
  static auto& leaked = *new std::vector<Object>;
  leaked.push_back(std::move(object));
}

/// For Python's exit. Ends the job if this rank dies of an exception, since the others would wait.
void abort_after_exception();

/// Gives a class close() and `with`. `close(together)` frees the object, but waits for no other
/// rank unless `together`: an exception that leaves a `with` may be this rank's alone.
template <class Closable>
void bind_closing(nb::class_<Closable>& type) {
  type.def("close", [](Closable& self) { self.close(true); })
      .def("__enter__", [](nb::handle self) { return nb::borrow(self); })
      .def("__exit__",
           [](Closable& self, const nb::args& exception) { self.close(exception[0].is_none()); });
}

}  // namespace moebench::python
