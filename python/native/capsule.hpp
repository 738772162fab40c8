// Calls on DLPack capsules, versioned or legacy.
#pragma once

#include <nanobind/nanobind.h>

#include <cstddef>
#include <type_traits>

#include <opwright/hosts/dlpack/array.hpp>
#include <opwright/hosts/dlpack/call.hpp>

#include "arguments.hpp"
#include "numpy.hpp"

OPWRIGHT_BEGIN_NAMESPACE
namespace detail {

template <class Managed>
inline constexpr const char* kCapsuleName =
    std::is_same_v<Managed, dl::ManagedTensor> ? "dltensor" : "dltensor_versioned";

/// Null if the capsule is of the other format, or a consumer has renamed it.
template <class Managed>
Managed* managed_in(PyObject* capsule) {
  if (PyCapsule_IsValid(capsule, kCapsuleName<Managed>) == 0) return nullptr;
  return static_cast<Managed*>(PyCapsule_GetPointer(capsule, kCapsuleName<Managed>));
}

/// Borrows the tensor, so the capsule stays usable.
inline Strided read_capsule(const Param& param, nb::handle capsule, Operands& operands) {
  try {
    if (auto* managed = managed_in<dl::ManagedTensorVersioned>(capsule.ptr())) {
      return Strided::of(*managed);
    }
    if (auto* managed = managed_in<dl::ManagedTensor>(capsule.ptr())) return Strided::of(*managed);
    fail({"it is no DLPack capsule, or one that has been consumed"});
  } catch (const Error& error) {
    wrong_call(operands.op(), {param.name, ": ", error.what()});
  }
}

template <class Managed>
nb::object make_capsule(const dlpack::Array& array) {
  const auto release_unless_consumed = [](PyObject* capsule) {
    if (Managed* managed = managed_in<Managed>(capsule)) managed->deleter(managed);
  };
  auto* managed = array.share<Managed>();
  PyObject* capsule = PyCapsule_New(managed, kCapsuleName<Managed>, release_unless_consumed);
  if (capsule != nullptr) return nb::steal(capsule);
  managed->deleter(managed);
  throw nb::python_error();
}

/// `values` has a capsule for each array. Each result is `wrap(Array)`.
inline nb::object call_dlpack(const Op& op, const nb::handle* values, nb::handle wrap) {
  Operands operands(op);
  WithoutGil<ArrayBackend> backend;
  ArrayCall::run(op, operands.read(values, read_capsule), backend);
  return visible_results(op, [&](size_t i) { return wrap(backend.result(i)); });
}

}  // namespace detail
OPWRIGHT_END_NAMESPACE
