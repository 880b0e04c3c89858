#pragma once

#include <nanobind/stl/map.h>
#include <nanobind/stl/optional.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/string_view.h>
#include <nanobind/stl/vector.h>

#include "connection.hpp"

// moebench/_core.pyi documents what these bind.
namespace moebench::python {

using namespace nb::literals;
using StreamNumber = std::optional<std::uintptr_t>;

void bind_communicator(nb::module_& module);
void bind_moe(nb::module_& module);
/// That of a Communicator, which must be open.
std::shared_ptr<Connection> connection_of(nb::handle communicator);

}  // namespace moebench::python
