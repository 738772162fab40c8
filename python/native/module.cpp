// The extension module opwright._native. Its interface is documented in _native.pyi.
#include <nanobind/nanobind.h>

#include <cstddef>
#include <cstdint>
#include <cstring>
#include <exception>
#include <memory>
#include <string>

#include <opwright/registry/open.hpp>

#include "arguments.hpp"
#include "capsule.hpp"
#include "cupy.hpp"
#include "describe.hpp"
#include "numpy.hpp"

OPWRIGHT_BEGIN_NAMESPACE
namespace detail {
namespace {

struct OpHandle {
  std::shared_ptr<Catalog> catalog;
  const Op* op;
};

/// One object per argument, borrowed from a tuple.
class Values : public Buffer<nb::handle> {
 public:
  Values(const Op& op, const nb::tuple& values) : Buffer(op.arguments.size()) {
    if (values.size() != size()) wrong_call(op, {"expected one value per argument"});
    for (size_t i = 0; i < size(); ++i) (*this)[i] = values[i];
  }
};

std::string path_of(const nb::bytes& path) { return {path.c_str(), path.size()}; }

nb::str lenient_text(std::string_view text) {
  return nb::steal<nb::str>(
      PyUnicode_DecodeUTF8(text.data(), static_cast<Py_ssize_t>(text.size()), "replace"));
}

nb::tuple open_library(const nb::bytes& path) {
  const opwright_registry& registry = load_registry(path_of(path));
  const auto catalog = std::make_shared<Catalog>(registry);
  const std::string errors = catalog->update();
  const auto handle = [&](const Op* op) { return OpHandle{catalog, op}; };
  return nb::make_tuple(reinterpret_cast<uintptr_t>(&registry), tuple_of(catalog->ops(), handle),
                        lenient_text(errors));
}

nb::list bind_with_defaults(const Op& op, const nb::tuple& args, const nb::dict& kwargs) {
  Buffer<nb::handle> values(op.arguments.size());
  bind(op, args, kwargs, values.data());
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
      .def("legacy_capsule", &make_capsule<dl::ManagedTensor>)
      .def("versioned_capsule", &make_capsule<dl::ManagedTensorVersioned>);

  nb::class_<OpHandle>(module, "Op")
      .def("describe", [](const OpHandle& self) { return describe_op(*self.op); })
      .def("bind",
           [](const OpHandle& self, const nb::tuple& args, const nb::dict& kwargs) {
             return bind_with_defaults(*self.op, args, kwargs);
           })
      .def("infer",
           [](const OpHandle& self, const nb::tuple& values) {
             return infer(*self.op, Values(*self.op, values).data());
           })
      .def("call_numpy", [](const OpHandle& self, const nb::tuple& args,
                            const nb::dict& kwargs) { return call_numpy(*self.op, args, kwargs); })
      .def("call_dlpack",
           [](const OpHandle& self, const nb::tuple& values, nb::handle wrap) {
             return call_dlpack(*self.op, Values(*self.op, values).data(), wrap);
           })
      .def("call_cupy", [](const OpHandle& self, const nb::tuple& values) {
        return call_cupy(*self.op, Values(*self.op, values).data());
      });
}

}  // namespace
}  // namespace detail
OPWRIGHT_END_NAMESPACE

NB_MODULE(_native, module) { opwright::detail::define_module(module); }
