// Builds a registry from what Python declares. Like a library's, it stays until the process ends.
#pragma once

#include <nanobind/nanobind.h>

#include <cstddef>
#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include <opwright/catalog/catalog.hpp>

#include "python_kernel.hpp"
#include "tvm_kernel.hpp"

OPWRIGHT_BEGIN_DETAIL

inline Value to_value(nb::handle object) {
  using Kind = Value::Kind;
  if (object.is_none()) return {};
  if (nb::isinstance<nb::bool_>(object)) return {Kind::boolean, nb::cast<bool>(object) ? 1 : 0};
  if (nb::isinstance<nb::int_>(object)) return {Kind::integer, nb::cast<int64_t>(object)};
  if (nb::isinstance<nb::float_>(object))
    return {.kind = Kind::real, .real = nb::cast<double>(object)};
  if (nb::isinstance<nb::str>(object))
    return {.kind = Kind::string, .text = std::string(text_of(object))};
  Value list{Kind::list};
  for (const nb::handle item : object) list.items.push_back(to_value(item));
  return list;
}

/// Its arguments are the classes of python_ops/declarations.py.
class RegistryBuilder {
 public:
  /// Takes over what a library has declared under these names.
  void copy_from(const opwright_registry& library, const nb::set& names) {
    for (const auto* each = next_declaration(library, nullptr); each != nullptr;
         each = next_declaration(library, each)) {
      if (names.contains(declared_name(*each))) link(new opwright_declaration(*each));
    }
  }

  void add(nb::handle declared) {
    const nb::object params = declared.attr("params");
    const opwright_signature* signature = params.is_none() ? nullptr : &signature_of(params);
    const std::string file(text_of(declared.attr("file")));
    Declaration* op = Block(text_of(declared.attr("space")))
                          .declare(signature != nullptr ? OPWRIGHT_DEFINITION : OPWRIGHT_EXTENSION,
                                   text_of(declared.attr("name")), signature,
                                   Place(keep(file + '\0').data, number(declared, "line")));
    for (const nb::handle option : declared.attr("options")) {
      add_option(op, static_cast<opwright_option_kind>(nb::cast<uint32_t>(option[0])),
                 text_of(option[1]));
    }
    for (const nb::handle kernel : declared.attr("kernels")) {
      const DeviceKind device = device_called(text_of(kernel.attr("device")));
      add_option(op, OPWRIGHT_OPTION_BODY, device.name, {},
                 {signature, kernel_of(kernel, *signature, device)});
    }
    link(op);
  }

  const opwright_registry& registry() const { return *registry_; }

 private:
  static uint32_t number(nb::handle object, const char* field) {
    return nb::cast<uint32_t>(object.attr(field));
  }

  static const opwright_signature& signature_of(nb::handle given) {
    auto& params = *new std::vector<opwright_param>;
    for (const nb::handle param : given) {
      const nb::object defaults = param.attr("default");
      const uint32_t kind = number(param, "kind");
      const opwright_dtype width = kind == OPWRIGHT_KIND_INTEGER ? OPWRIGHT_INT64
                                   : kind == OPWRIGHT_KIND_REAL  ? OPWRIGHT_FLOAT64
                                                                 : OPWRIGHT_NO_DTYPE;
      params.push_back({sizeof(opwright_param), keep(text_of(param.attr("name"))),
                        keep(nb::len(defaults) != 0 ? literal_text(to_value(defaults[0])) : ""),
                        keep(text_of(param.attr("shape"))), kind, width, number(param, "wrappers"),
                        number(param, "flags")});
    }
    // The text is only asked whether it is empty: then the parameters have no names.
    return *new opwright_signature{
        sizeof(opwright_signature), 1, static_cast<uint32_t>(params.size()), params.data(), {},
        abi_text("(...)")};
  }

  static opwright_dtype dtype_of(nb::handle name) {
    if (name.is_none()) return OPWRIGHT_NO_DTYPE;
    const opwright_dtype dtype = dtype_called(text_of(name));
    if (dtype == OPWRIGHT_NO_DTYPE) fail({"no kernel can take the dtype ", text_of(name)});
    return dtype;
  }

  static const opwright_kernel* kernel_of(nb::handle given, const opwright_signature& signature,
                                          const DeviceKind& device) {
    auto& dtypes = *new std::vector<uint8_t>;
    for (const nb::handle name : given.attr("dtypes")) dtypes.push_back(dtype_of(name));
    auto* kernel = new opwright_kernel{sizeof(opwright_kernel),
                                       dtype_of(given.attr("element")),
                                       dtypes.data(),
                                       nullptr,
                                       nullptr,
                                       nullptr};
    const Instance instance(signature, dtypes.data(), device);
    const nb::handle code = nb::object(given.attr("code")).release();
    if (nb::hasattr(code, "__chandle__")) {
      kernel->run = &run_closure<tvm::TvmKernel>;
      // NOLINTNEXTLINE(performance-no-int-to-ptr): Python has no pointers.
      auto* function = reinterpret_cast<void*>(nb::cast<uintptr_t>(code.attr("__chandle__")()));
      kernel->closure = new tvm::TvmKernel(instance, function);
    } else {
      kernel->run = &run_closure<PythonKernel>;
      kernel->closure = new PythonKernel(instance, nb::borrow(code));
    }
    return kernel;
  }

  void link(opwright_declaration* declaration) {
    declaration->next = nullptr;
    *end_ = declaration;
    end_ = &declaration->next;
  }

  opwright_registry* registry_ =
      new opwright_registry{sizeof(opwright_registry), OPWRIGHT_FORMAT_VERSION, nullptr};
  const opwright_declaration** end_ = &registry_->declarations;
};

OPWRIGHT_END_DETAIL
