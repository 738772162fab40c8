// The extension module opwright._native. Its interface is documented in _native.pyi.
#include <nanobind/nanobind.h>

#include <cstddef>
#include <cstdint>
#include <exception>
#include <memory>
#include <string>
#include <string_view>
#include <utility>

#include <opwright/catalog/build.hpp>
#include <opwright/hosts/torch/compat/announcement.hpp>

#include "arguments.hpp"
#include "capsule.hpp"
#include "cupy.hpp"
#include "declare.hpp"
#include "describe.hpp"
#include "numpy.hpp"
#include "plans.hpp"
#include "torch_kernels.hpp"
#include "torch_plans.hpp"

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

nb::tuple read_registry(const opwright_registry& registry) {
  const auto catalog = std::make_shared<Catalog>(registry, Reported::portable);
  const std::string errors = catalog->update();
  const auto handle = [&](const Op* op) { return OpHandle{catalog, op}; };
  return nb::make_tuple(reinterpret_cast<uintptr_t>(&registry), tuple_of(catalog->ops(), handle),
                        lenient_text(errors));
}

nb::tuple declare(const nb::list& declarations, uintptr_t library, const nb::set& names) {
  RegistryBuilder builder;
  // NOLINTNEXTLINE(performance-no-int-to-ptr): Python has no pointers.
  if (library != 0) builder.copy_from(*reinterpret_cast<const opwright_registry*>(library), names);
  for (const nb::handle declaration : declarations) builder.add(declaration);
  return read_registry(builder.registry());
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

void define_stable_adapter(nb::module_& module, nb::class_<OpHandle>& ops) {
  module.def("connect_torch",
             [](const nb::bytes& path) { stable::abi = new stable::Abi(path_of(path)); });
  nb::class_<stable::Kernels>(module, "TorchKernels")
      .def(nb::init())
      .def("serve", [](const stable::Kernels& self, const OpHandle& op) { self.serve(*op.op); })
      .def("add", &stable::Kernels::add)
      .def("clear", &stable::Kernels::clear);
  ops.def("plan_registration", method(&ask_registration))
      .def("choose_stand_in", method(&ask_stand_in))
      .def("check_mutation", method(&ask_mutation))
      .def("refuse_to_trace", method(&refuse_to_trace))
      .def("refuse_randomness", method(+[](const Op& /*op*/) { refuse_randomness(); }))
      .def("plan_fallback", method(&ask_other_device))
      .def("plan_traced_results", method(&ask_traced_results))
      .def("kept_traced_rows", method(&ask_traced_rows))
      .def("plan_casts", method(&ask_casts))
      .def("overwritten", method(&ask_overwritten))
      .def("common_device", method(&ask_device));
}

void define_foreign_kernels(nb::module_& module) {
  module.def("declare", &declare);
  module.def("close_python", &Admission::close);
  module.def("connect_tvm",
             [](const nb::bytes& path) { tvm::runtime = new tvm::Runtime(path_of(path)); });
  module.def("lend_threads_to_tvm",
             [](const nb::bytes& path) { tvm::Loans::offer_threads(path_of(path)); });
}

void define_module(nb::module_& module) {
  nb::set_leak_warnings(false);  // PyTorch and JAX keep ops until the process ends.
  nb::register_exception_translator(&translate);
  module.attr("version") =
      concat({OPWRIGHT_VERSION_MAJOR, ".", OPWRIGHT_VERSION_MINOR, ".", OPWRIGHT_VERSION_PATCH});

  module.def("open_library",
             [](const nb::bytes& path) { return read_registry(load_registry(path_of(path))); });
  module.def("check_library", [](const nb::bytes& path) {
    const LibraryFile file(path_of(path));
    file.check();
    return nb::make_tuple(build_of(file.bytes()), file.torch_version(), file.names_own_folder());
  });
  module.def("build_of", [](std::string_view text) { return build_of(text); });
  module.def("schema_conflict", &schema_conflict);
  module.def("announce_builds", [](const std::string& builds) {
    static std::string latest;
    const bool is_first = std::exchange(latest, builds).empty();
    if (is_first) Announcement::start([] { return latest; });
    Announcement::finish();
  });

  nb::class_<dlpack::Array>(module, "Array")
      .def("legacy_capsule", &make_capsule<dl::ManagedTensor>, nb::arg("copy") = false)
      .def("versioned_capsule", &make_capsule<dl::ManagedTensorVersioned>, nb::arg("copy") = false);

  module.def("name_behind_wrapper", &name_behind_wrapper);
  module.def("python_name", &python_name);
  module.def("stand_in_names", [](const std::string& name) {
    return nb::make_tuple(stand_in_name(name, StandIn::traced), stand_in_name(name, StandIn::pure));
  });

  nb::class_<OpHandle> ops(module, "Op");
  define_stable_adapter(module, ops);
  define_foreign_kernels(module);
  ops.def("describe", method(&describe_op))
      .def("bind", method(&bind_with_defaults))
      .def("plan_results", method(&ask_results))
      .def("plan_batch", method(&ask_batch))
      .def("obstacles", method(&ask_obstacles))
      .def("check_tangents", method(&ask_tangents))
      .def("check_rank", method(&ask_rank))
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
