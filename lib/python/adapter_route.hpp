#pragma once

#include "arrays.hpp"

namespace moebench::python {

/// Makes a subclass of moebench.adapters.Adapter a route of that name.
void add_adapter_route(const std::string& name, nb::handle adapter);

}  // namespace moebench::python
