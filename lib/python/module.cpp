#include "adapter_route.hpp"
#include "base/version.hpp"
#include "bindings.hpp"
#include "gpu.hpp"
#include "program.hpp"

namespace moebench::python {
namespace {

std::vector<std::string> route_list() {
  std::vector<std::string> names;
  for (const RouteInfo& route : routes()) names.push_back(route.name);
  return names;
}

/// Registers the adapters that --backend names, and leaves their routes' names there.
void add_adapters(Request& request) {
  const std::string option = "--backend";
  if (request.command == nullptr || !request.command->parallel ||
      std::ranges::count(request.command->options, option, &Option::name) == 0 ||
      !request.arguments.given(option))
    return;
  const nb::gil_scoped_acquire held;
  const nb::module_ loading = nb::module_::import_("moebench._loading");
  try {
    std::vector<std::string> names;
    for (const nb::handle backend :
         loading.attr("load")(request.arguments.list(option), route_list())) {
      names.push_back(nb::cast<std::string>(backend.attr("name")));
      const nb::object adapter = backend.attr("adapter");
      if (!adapter.is_none()) add_adapter_route(names.back(), adapter);
    }
    request.arguments.replace(option, join(names, ","));
  } catch (const nb::python_error& error) {
    const bool explained = error.matches(loading.attr("LoadError"));
    throw InputError("--backend: {}", explained ? nb::str(error.value()).c_str() : error.what());
  }
}

int run_command(std::vector<std::string> words) {
  words.insert(words.begin(), "moebench");
  const nb::gil_scoped_release released;
  return static_cast<int>(
      guarded([&] { return run_program(words, {"python -m ", add_adapters}); }));
}

void bind(nb::module_& module) {
  // What is under way at exit is leaked on purpose.
  nb::set_leak_warnings(false);
  const nb::exception<Refusal> refusal(module, "Refusal", PyExc_RuntimeError);
  nb::register_exception_translator([](const std::exception_ptr& thrown, void* /*payload*/) {
    try {
      std::rethrow_exception(thrown);
    } catch (const InputError& error) {
      PyErr_SetString(PyExc_ValueError, error.what());
    }
  });
  nb::module_::import_("atexit").attr("register")(nb::cpp_function(abort_after_exception));
  module.attr("__version__") = program_version();
  module.attr("has_cuda") = has_cuda();
  module.def("routes", route_list);
  module.def("run_command", run_command, "words"_a);
  bind_communicator(module);
  bind_moe(module);
}

}  // namespace
}  // namespace moebench::python

NB_MODULE(_core, module) { moebench::python::bind(module); }
