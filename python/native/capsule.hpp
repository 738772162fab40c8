// Calls on DLPack capsules, versioned or legacy.
#pragma once

#include <nanobind/nanobind.h>

#include <cstring>
#include <forward_list>
#include <type_traits>

#include <opwright/call/run.hpp>
#include <opwright/hosts/dlpack/array.hpp>

#include "arguments.hpp"
#include "numpy.hpp"

OPWRIGHT_BEGIN_DETAIL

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
inline dl::Borrowed read_capsule(const Op& op, Slot slot, nb::handle capsule) {
  try {
    if (auto* managed = managed_in<dl::ManagedTensorVersioned>(capsule.ptr()))
      return dl::Borrowed(*managed);
    if (auto* managed = managed_in<dl::ManagedTensor>(capsule.ptr())) return dl::Borrowed(*managed);
    fail({"it is no DLPack capsule, or one that has been consumed"});
  } catch (const Error& error) {
    wrong_call(op, {slot.name(), ": ", error.what()});
  }
}

inline dlpack::Array copy_of(const dlpack::Array& array) {
  const dl::Borrowed borrowed(array.borrow<dl::Tensor>());
  const TensorRef tensor = borrowed.describe();
  const Param only;
  ArrayServices services;
  std::memcpy(services.allocate({only}, tensor, /*zeroed=*/false), tensor.data, tensor.bytes());
  return services.result({only});
}

template <class Managed>
nb::object make_capsule(const dlpack::Array& array, bool copy) {
  const auto release_unless_consumed = [](PyObject* capsule) {
    if (Managed* managed = managed_in<Managed>(capsule)) managed->deleter(managed);
  };
  auto* managed = (copy ? copy_of(array) : array).share<Managed>();
  if constexpr (requires { managed->flags; }) managed->flags = copy ? dl::kIsCopied : 0;
  PyObject* capsule = PyCapsule_New(managed, kCapsuleName<Managed>, release_unless_consumed);
  if (capsule != nullptr) return nb::steal(capsule);
  managed->deleter(managed);
  throw nb::python_error();
}

/// `objects` has a capsule for each array. Each result is `wrap(Array)`.
inline nb::object call_dlpack(const Op& op, const Objects& objects, nb::handle wrap) {
  OperandReader reader(op);
  std::forward_list<dl::Borrowed> arrays;
  CommonDevice<dl::Device> device;
  const auto operands = reader.read(objects, [&](Slot slot, nb::handle capsule) {
    const dl::Borrowed& array = arrays.emplace_front(read_capsule(op, slot, capsule));
    device.add(slot.param, array.device());
    return array.describe();
  });
  dl::require_cpu(device);
  InPython<ArrayServices> services;
  Call call(op, operands, services);
  call.run();
  return visible_results(op, call.plan(),
                         [&](Slot result) { return wrap(services.result(result)); });
}

OPWRIGHT_END_DETAIL
