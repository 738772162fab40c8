// Calls on NumPy arrays. The array interface needs no NumPy header, and unlike DLPack it describes
// every array: byte-swapped ones, fields of records and bfloat16 too.
#pragma once

#include <nanobind/nanobind.h>

#include <array>
#include <cstddef>
#include <cstdint>
#include <span>

#include <opwright/hosts/dlpack/call.hpp>

#include "arguments.hpp"

OPWRIGHT_BEGIN_NAMESPACE
namespace detail {

/// NumPy's PyArrayInterface, which `__array_struct__` holds.
struct ArrayInterface {
  static constexpr int kNotSwapped = 0x200;
  static constexpr int kWriteable = 0x400;

  int two;
  int rank;
  char kind;
  int item_bytes;
  int flags;
  const int64_t* sizes;
  const int64_t* strides;
  std::byte* data;
};
static_assert(sizeof(intptr_t) == sizeof(int64_t), "opwright needs a 64-bit Python");

/// The parts of NumPy that calls use. They are never released.
class Numpy {
 public:
  /// Imports NumPy.
  static Numpy& get() {
    if (instance_ == nullptr) instance_ = new Numpy(nb::module_::import_("numpy"));
    return *instance_;
  }

  /// Imports nothing.
  static bool is_array(nb::handle object) {
    if (instance_ == nullptr &&
        PyDict_GetItemString(PyImport_GetModuleDict(), "numpy") == nullptr) {
      return false;
    }
    return get().is_plain(object) || nb::isinstance(object, get().ndarray_) ||
           get().is_scalar(object);
  }

  bool is_plain(nb::handle object) const { return object.type().is(ndarray_); }
  bool is_scalar(nb::handle object) const { return nb::isinstance(object, generic_); }

  nb::object interface_capsule(nb::handle array) const { return nb::getattr(array, interface_); }

  nb::object make(opwright_dtype dtype, std::span<const int64_t> sizes, bool zeroed) {
    if (!dtypes_[dtype].is_valid()) {
      if (dtype == OPWRIGHT_BFLOAT16) nb::module_::import_("ml_dtypes");  // It teaches NumPy.
      dtypes_[dtype] = module_.attr("dtype")(kDTypes[dtype].name);
    }
    return (zeroed ? zeros_ : empty_)(to_tuple(sizes.data(), sizes.size()), dtypes_[dtype]);
  }

 private:
  explicit Numpy(nb::object module) : module_(std::move(module)) {}

  // Not a static local: its lock and the GIL, which an import releases, could deadlock.
  static inline Numpy* instance_ = nullptr;  // NOLINT(readability-identifier-naming)

  nb::object module_;
  nb::object ndarray_ = module_.attr("ndarray");
  nb::object generic_ = module_.attr("generic");
  nb::object empty_ = module_.attr("empty");
  nb::object zeros_ = module_.attr("zeros");
  nb::object interface_ = nb::steal(PyUnicode_InternFromString("__array_struct__"));
  std::array<nb::object, kDTypes.size()> dtypes_;
};

inline const ArrayInterface& interface_in(nb::handle capsule) {
  const void* interface = PyCapsule_GetPointer(capsule.ptr(), nullptr);
  if (interface == nullptr) throw nb::python_error();
  return *static_cast<const ArrayInterface*>(interface);
}

/// The element type of `array`, given the `kind` and the size of its NumPy dtype.
inline dl::DataType element_type(const Op& op, const Param& param, nb::handle array, char kind,
                                 int item_bytes) {
  const auto bits = static_cast<uint8_t>(8 * item_bytes);
  switch (8 * item_bytes == bits ? kind : '?') {
    case 'b': return {dl::kBool, bits, 1};
    case 'i': return {dl::kInt, bits, 1};
    case 'u': return {dl::kUInt, bits, 1};
    case 'f': return {dl::kFloat, bits, 1};
    case 'c': return {dl::kComplex, bits, 1};
    default: break;
  }
  const nb::object name = array.attr("dtype").attr("name");
  if (text_of(name) == "bfloat16") return dl::data_type(OPWRIGHT_BFLOAT16);
  wrong_call(op, {param.name, ": no kernel can take the dtype ", text_of(name)});
}

inline Strided read_numpy(const Param& param, nb::handle array, Operands& operands) {
  const Numpy& numpy = Numpy::get();
  const bool plain = numpy.is_plain(array);
  if (!plain && nb::hasattr(array, "mask")) {
    wrong_call(operands.op(), {param.name, ": a kernel would ignore its mask. Use .filled()"});
  }
  const ArrayInterface& interface = interface_in(operands.keep(numpy.interface_capsule(array)));
  return {
      .data = interface.data,
      .device = {dl::kCpu, 0},
      .type = element_type(operands.op(), param, array, interface.kind, interface.item_bytes),
      .rank = static_cast<size_t>(interface.rank),
      .sizes = interface.sizes,
      .strides = interface.strides,
      .stride_unit = 1,
      .read_only =
          (interface.flags & ArrayInterface::kWriteable) == 0 || (!plain && numpy.is_scalar(array)),
      .byte_swapped = (interface.flags & ArrayInterface::kNotSwapped) == 0,
  };
}

/// Lets other Python threads run while the kernel does.
template <class Base>
class WithoutGil : public Base {
 public:
  void run(const Frame& frame) final {
    const nb::gil_scoped_release released;
    Base::run(frame);
  }
};

inline nb::object first_rows(nb::handle array, int64_t rows) { return array[nb::slice(rows)]; }

class NumpyBackend final : public WithoutGil<CpuBackend> {
 public:
  explicit NumpyBackend(const Op& op) : results_(op.results.size()) {}

  void* add_result(opwright_dtype dtype, std::span<const int64_t> sizes, bool zeroed) override {
    Numpy& numpy = Numpy::get();
    const nb::object& result = results_[added_++] = numpy.make(dtype, sizes, zeroed);
    return interface_in(numpy.interface_capsule(result)).data;
  }

  void trim(size_t result, int64_t rows) override {
    results_[result] = first_rows(results_[result], rows);
  }

  nb::object result(size_t index) const { return results_[index]; }

 private:
  Buffer<nb::object, 4> results_;
  size_t added_ = 0;
};

/// Returns NotImplemented if an array is not NumPy's.
inline nb::object call_numpy(const Op& op, const nb::tuple& args, const nb::dict& kwargs) {
  Buffer<nb::handle> values(op.arguments.size());
  bind(op, args, kwargs, values.data());
  for (size_t i = 0; i < values.size(); ++i) {
    const bool is_given = values[i] && op.arguments[i].type.holds_tensors() && !values[i].is_none();
    if (is_given && !Numpy::is_array(values[i])) return nb::not_implemented();
  }
  Operands operands(op);
  NumpyBackend backend(op);
  ArrayCall::run(op, operands.read(values.data(), read_numpy), backend);
  return visible_results(op, [&](size_t i) { return backend.result(i); });
}

}  // namespace detail
OPWRIGHT_END_NAMESPACE
