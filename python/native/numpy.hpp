// Calls on NumPy arrays. They are read directly, which is faster than DLPack and works for every
// array: byte-swapped ones, fields of records and bfloat16 too.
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

/// How every ndarray starts. NumPy's macros read these fields, so its ABI keeps them in place.
struct NumpyArray {
  static constexpr unsigned kWriteable = 0x400;

  PyObject head;
  std::byte* data;
  int rank;
  const int64_t* sizes;
  const int64_t* strides;
  PyObject* base;
  PyObject* dtype;
  unsigned flags;

  static const NumpyArray& of(nb::handle array) {
    return *reinterpret_cast<const NumpyArray*>(array.ptr());
  }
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
    return get().is_plain(object) || is_instance(object, get().ndarray_) || get().is_scalar(object);
  }

  bool is_plain(nb::handle object) const { return object.type().is(ndarray_); }
  bool is_scalar(nb::handle object) const { return is_instance(object, generic_); }

  nb::object array_of_scalar(nb::handle scalar) const { return module_.attr("array")(scalar); }

  /// The element type that a dtype object stands for, if it is NumPy's usual object for it.
  opwright_dtype recognise(nb::handle dtype) const {
    for (size_t i = dtypes_.size(); --i > 0;) {
      if (dtypes_[i].is(dtype)) return static_cast<opwright_dtype>(i);
    }
    return OPWRIGHT_NO_DTYPE;
  }

  nb::object make(opwright_dtype dtype, std::span<const int64_t> sizes, bool zeroed) {
    if (!dtypes_[dtype].is_valid()) {
      dtypes_[dtype] = module_.attr("dtype")(nb::module_::import_("ml_dtypes").attr("bfloat16"));
    }
    return (zeroed ? zeros_ : empty_)(to_tuple(sizes.data(), sizes.size()), dtypes_[dtype]);
  }

 private:
  explicit Numpy(nb::object module) : module_(std::move(module)) {
    for (size_t i = 1; i < dtypes_.size(); ++i) {
      if (i != OPWRIGHT_BFLOAT16) dtypes_[i] = module_.attr("dtype")(kDTypes[i].name);
    }
  }

  /// Unlike isinstance, this is not fooled by a proxy, whose memory is no array's.
  static bool is_instance(nb::handle object, nb::handle type) {
    return PyObject_TypeCheck(object.ptr(), reinterpret_cast<PyTypeObject*>(type.ptr())) != 0;
  }

  // Not a static local: its lock and the GIL, which an import releases, could deadlock.
  static inline Numpy* instance_ = nullptr;  // NOLINT(readability-identifier-naming)

  nb::object module_;
  nb::object ndarray_ = module_.attr("ndarray");
  nb::object generic_ = module_.attr("generic");
  nb::object empty_ = module_.attr("empty");
  nb::object zeros_ = module_.attr("zeros");
  std::array<nb::object, kDTypes.size()> dtypes_;
};

/// The element type for any NumPy dtype that holds numbers.
inline dl::DataType element_type(const Op& op, const Param& param, nb::handle dtype) {
  const auto kind = nb::cast<char>(dtype.attr("kind"));
  const auto item_bytes = nb::cast<int64_t>(dtype.attr("itemsize"));
  const auto bits = static_cast<uint8_t>(8 * item_bytes);
  switch (8 * item_bytes == bits ? kind : '?') {
    case 'b': return {dl::kBool, bits, 1};
    case 'i': return {dl::kInt, bits, 1};
    case 'u': return {dl::kUInt, bits, 1};
    case 'f': return {dl::kFloat, bits, 1};
    case 'c': return {dl::kComplex, bits, 1};
    default: break;
  }
  const nb::object name = dtype.attr("name");
  if (text_of(name) == "bfloat16") return dl::data_type(OPWRIGHT_BFLOAT16);
  wrong_call(op, {param.name, ": no kernel can take the dtype ", text_of(name)});
}

inline Strided read_numpy(const Param& param, nb::handle object, Operands& operands) {
  const Numpy& numpy = Numpy::get();
  const bool is_scalar = !numpy.is_plain(object) && numpy.is_scalar(object);
  if (!numpy.is_plain(object) && nb::hasattr(object, "mask")) {
    wrong_call(operands.op(), {param.name, ": a kernel would ignore its mask. Use .filled()"});
  }
  const auto& array =
      NumpyArray::of(is_scalar ? operands.keep(numpy.array_of_scalar(object)) : object);
  const nb::handle dtype = array.dtype;
  const opwright_dtype usual = numpy.recognise(dtype);
  const bool is_usual = usual != OPWRIGHT_NO_DTYPE;
  return {
      .data = array.data,
      .device = {dl::kCpu, 0},
      .type = is_usual ? dl::data_type(usual) : element_type(operands.op(), param, dtype),
      .rank = static_cast<size_t>(array.rank),
      .sizes = array.sizes,
      .strides = array.strides,
      .stride_unit = 1,
      .read_only = is_scalar || (array.flags & NumpyArray::kWriteable) == 0,
      .byte_swapped = !is_usual && !nb::cast<bool>(dtype.attr("isnative")),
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
    results_[added_] = Numpy::get().make(dtype, sizes, zeroed);
    return NumpyArray::of(results_[added_++]).data;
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
