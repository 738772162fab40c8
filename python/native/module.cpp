// The extension module opwright._native. Its interface is documented in _native.pyi.
#include <nanobind/nanobind.h>

#include <cstddef>
#include <cstdint>
#include <exception>
#include <memory>
#include <string>

#include <opwright/catalog/library_file.hpp>

#include "arguments.hpp"
#include "capsule.hpp"
#include "cupy.hpp"
#include "describe.hpp"
#include "numpy.hpp"
#include "plans.hpp"

OPWRIGHT_BEGIN_DETAIL
namespace {

struct OpHandle {
  std::shared_ptr<Catalog> catalog;
  const Op* op;
};

/// Makes `function(op, ...)` a method whose errors name the op.
template <class Result, class... Params>
auto method(Result (*function)(const Op&, Params...)) {
  return [function](const OpHandle& self, Params... params) {
    return naming_errors(*self.op, [&] { return function(*self.op, params...); });
  };
}

std::string path_of(const nb::bytes& path) { return {path.c_str(), path.size()}; }

nb::tuple open_library(const nb::bytes& path) {
  const opwright_registry& registry = load_registry(path_of(path));
  const auto catalog = std::make_shared<Catalog>(registry, Judge::portable);
  const std::string errors = catalog->update();
  const auto handle = [&](const Op* op) { return OpHandle{catalog, op}; };
  return nb::make_tuple(reinterpret_cast<uintptr_t>(&registry), tuple_of(catalog->ops(), handle),
                        lenient_text(errors));
}

nb::list bind_with_defaults(const Op& op, const nb::tuple& args, const nb::dict& kwargs) {
  const Objects values(op, args, kwargs);
  nb::list list;
  for (size_t i = 0; i < values.size(); ++i) {
    list.append(values[i] ? nb::borrow(values[i]) : to_python(*op.arguments[i].default_value));
  }
  return list;
}

void translate(const std::exception_ptr& exception, void* /*payload*/) {
  try {
    std::rethrow_exception(exception);
  } catch (const SignatureError& error) {
    PyErr_SetObject(PyExc_TypeError, lenient_text(error.what()).ptr());
  } catch (const Error& error) {
    PyErr_SetObject(PyExc_RuntimeError, lenient_text(error.what()).ptr());
  }
}

void define_module(nb::module_& module) {
  nb::set_leak_warnings(false);  // PyTorch and JAX keep ops until the process ends.
  nb::register_exception_translator(&translate);
  module.attr("version") =
      concat({OPWRIGHT_VERSION_MAJOR, ".", OPWRIGHT_VERSION_MINOR, ".", OPWRIGHT_VERSION_PATCH});

  module.def("open_library", &open_library);
  module.def("check_library", [](const nb::bytes& path) {
    const LibraryFile file(path_of(path));
    file.check();
    return std::string(file.torch_version());
  });

  nb::class_<dlpack::Array>(module, "Array")
      .def("legacy_capsule", &make_capsule<dl::ManagedTensor>, nb::arg("copy") = false)
      .def("versioned_capsule", &make_capsule<dl::ManagedTensorVersioned>, nb::arg("copy") = false);

  module.def("name_behind_wrapper", &name_behind_wrapper);
  module.def("python_name", &python_name);
  module.def("stand_in_names", [](const std::string& name) {
    return nb::make_tuple(stand_in_name(name, false), stand_in_name(name, true));
  });

  nb::class_<OpHandle>(module, "Op")
      .def("describe", method(&describe_op))
      .def("bind", method(&bind_with_defaults))
      .def("plan_results", method(&ask_results))
      .def("plan_batch", method(&ask_batch))
      .def("plan_backward", method(&ask_backward))
      .def("plan_jvp", method(&ask_jvp))
      .def("plan_tangent", method(&ask_tangent))
      .def("attribute", method(&ask_attribute), nb::arg(), nb::arg().none())
      .def("batch_axes", method(&ask_batch_axes))
      .def("kept_rows", method(+[](const Op& op, size_t result, int64_t count, int64_t allocated) {
             return kept_rows(op, op.results.at(result), count, allocated);
           }))
      .def("call_numpy", method(+[](const Op& op, const nb::tuple& args, const nb::dict& kwargs) {
             return call_numpy(op, Objects(op, args, kwargs));
           }))
      .def("call_dlpack", method(+[](const Op& op, const nb::tuple& values, nb::handle wrap) {
             return call_dlpack(op, Objects(op, values), wrap);
           }))
      .def("call_cupy", method(+[](const Op& op, const nb::tuple& values) {
             return call_cupy(op, Objects(op, values));
           }));
}

}  // namespace
OPWRIGHT_END_DETAIL

NB_MODULE(_native, module) { opwright::detail::define_module(module); }
