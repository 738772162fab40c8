// Calls on NumPy arrays. They are read directly, which is faster than DLPack and works for every
// array: byte-swapped ones, fields of records and bfloat16 too.
#pragma once

#include <nanobind/nanobind.h>
#include <nanobind/stl/string_view.h>

#include <algorithm>
#include <array>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <map>
#include <memory>
#include <string>
#include <string_view>
#include <utility>

#include <opwright/call/run.hpp>
#include <opwright/hosts/dlpack/services.hpp>

#include "arguments.hpp"

OPWRIGHT_BEGIN_DETAIL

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

/// Calls `make(shape, dtype)` of NumPy or CuPy, and transposes what it gives to the strides.
inline nb::object make_array(nb::handle make, const TensorRef& type, nb::handle dtype) {
  if (type.strides == nullptr) return make(to_tuple(type.sizes), dtype);
  Buffer<int64_t> order(type.rank(), [](size_t d) { return d; });
  std::ranges::sort(order, std::greater(), [&](int64_t d) { return type.strides[d]; });
  const Buffer<int64_t> sizes(type.rank(), [&](size_t d) { return type.sizes[order[d]]; });
  const Buffer<int64_t> axes(type.rank(),
                             [&](size_t d) { return std::ranges::find(order, d) - order.begin(); });
  return make(to_tuple(sizes), dtype).attr("transpose")(to_tuple(axes));
}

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

  nb::object make(const TensorRef& type, bool zeroed) {
    return make_array(zeroed ? zeros_ : empty_, type, dtype_for(type.dtype));
  }

  /// An array of memory that `owner` stands for.
  nb::object view(const TensorRef& tensor, bool is_writable, nb::handle owner) {
    // NumPy keeps its C functions at fixed places of a table.
    constexpr size_t kNewFromDescr = 94;
    constexpr size_t kSetBaseObject = 282;
    using New = PyObject* (*)(PyObject* type, PyObject* dtype, int rank, const int64_t* sizes,
                              const int64_t* strides, void* data, int flags, PyObject* model);
    using SetBase = int (*)(PyObject* array, PyObject* base);
    if (table_ == nullptr) {
      const nb::object core = nb::module_::import_(
          text_of(module_.attr("__version__")).starts_with("1.") ? "numpy.core.multiarray"
                                                                 : "numpy._core.multiarray");
      table_ = static_cast<void**>(nb::cast<nb::capsule>(core.attr("_ARRAY_API")).data());
    }
    const Buffer<int64_t, 8> strides(tensor.rank(),
                                     [&](size_t d) { return tensor.byte_stride(d); });
    // With no address, NumPy would allocate, and take the flags for an order.
    static std::max_align_t nothing;
    const nb::object array = nb::steal(reinterpret_cast<New>(table_[kNewFromDescr])(
        ndarray_.ptr(), dtype_for(tensor.dtype).inc_ref().ptr(), static_cast<int>(tensor.rank()),
        tensor.sizes.data(), strides.data(),
        tensor.data != nullptr ? static_cast<void*>(tensor.data) : &nothing,
        is_writable ? NumpyArray::kWriteable : 0, nullptr));
    if (!array.is_valid() || reinterpret_cast<SetBase>(table_[kSetBaseObject])(
                                 array.ptr(), owner.inc_ref().ptr()) != 0) {
      throw nb::python_error();
    }
    return array;
  }

 private:
  /// What NumPy lacks comes from ml_dtypes, once it is needed.
  explicit Numpy(nb::object module) : module_(std::move(module)) {
    for (const DType& row : kDTypes) {
      if (module_.attr("sctypeDict").attr("__contains__")(row.name).is(nb::bool_(true))) {
        dtypes_[row.code] = module_.attr("dtype")(row.name);
      }
    }
  }

  nb::handle dtype_for(opwright_dtype code) {
    nb::object& dtype = dtypes_[code];
    if (!dtype.is_valid()) {
      const std::string name(dtype_info(code).name);
      dtype = module_.attr("dtype")(nb::module_::import_("ml_dtypes").attr(name.c_str()));
    }
    return dtype;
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
  std::array<nb::object, kDTypesByCode.size()> dtypes_;
  void** table_ = nullptr;
};

/// Enough to plan a call, for a dtype of NumPy or CuPy.
inline TensorRef describe_type(OperandReader& reader, Slot slot, nb::handle dtype, Extents sizes) {
  const std::string_view name = text_of(reader.keep(dtype.attr("name")));
  const bool holds_numbers =
      std::string_view("biufc").find(nb::cast<char>(dtype.attr("kind"))) != std::string_view::npos;
  if (!holds_numbers && dtype_called(name) == OPWRIGHT_NO_DTYPE) {
    wrong_call(reader.op(), {slot.name(), ": no kernel can take the dtype ", name});
  }
  return {.dtype = dtype_called(name),
          .other_dtype = name,
          .sizes = sizes,
          .byte_swapped = !nb::cast<bool>(dtype.attr("isnative"))};
}

inline TensorRef describe_numpy(OperandReader& reader, Slot slot, nb::handle object) {
  const Numpy& numpy = Numpy::get();
  const bool is_scalar = !numpy.is_plain(object) && numpy.is_scalar(object);
  if (!numpy.is_plain(object) && nb::hasattr(object, "mask")) {
    wrong_call(reader.op(), {slot.name(), ": a kernel would ignore its mask. Use .filled()"});
  }
  const auto& array =
      NumpyArray::of(is_scalar ? reader.keep(numpy.array_of_scalar(object)) : object);
  const Extents sizes(array.sizes, static_cast<size_t>(array.rank));
  const opwright_dtype usual = numpy.recognise(array.dtype);
  TensorRef described = usual != OPWRIGHT_NO_DTYPE
                            ? TensorRef{.dtype = usual, .sizes = sizes}
                            : describe_type(reader, slot, array.dtype, sizes);
  described.data = array.data;
  described.strides = array.strides;
  described.stride_unit = 1;
  if (is_scalar || (array.flags & NumpyArray::kWriteable) == 0) {
    described.access = TensorRef::Access::read_only;
  }
  return described;
}

/// Lets other Python threads run while the kernel does, and warns as Python does.
template <class Base>
class InPython : public Base {
 public:
  using Base::Base;

  bool allocates_any_layout() const final { return true; }

  void launch(const Frame& frame) final {
    const nb::gil_scoped_release released;
    Base::launch(frame);
  }

  void warn(const std::string& text) final {
    if (PyErr_WarnEx(PyExc_UserWarning, text.c_str(), 1) != 0) throw nb::python_error();
  }
};

/// The arrays that NumPy or CuPy has made for a call's results.
class ResultArrays {
 public:
  explicit ResultArrays(const Op& op) : singles_(op.results.size()) {}

  nb::handle add(Slot slot, nb::object array) {
    if (slot.item == kNone) return singles_[slot.param.index] = std::move(array);
    return items_[{slot.param.index, slot.item}] = std::move(array);
  }

  void trim(const Param& result, int64_t rows) {
    nb::object& array = singles_[result.index];
    array = nb::object(array[nb::slice(rows)]);
  }

  nb::object operator()(Slot slot) const {
    if (slot.item == kNone) return singles_[slot.param.index];
    return items_.at({slot.param.index, slot.item});
  }

  void add_all_to(nb::list& all) const {
    for (const nb::object& single : singles_) {
      if (single.is_valid()) all.append(single);
    }
    for (const auto& [place, item] : items_) all.append(item);
  }

 private:
  Buffer<nb::object, 4> singles_;
  std::map<std::pair<size_t, size_t>, nb::object> items_;  // Of lists.
};

/// What keeps the arrays of a call alive, and anything in `more`. The caller holds the GIL, as
/// does whoever releases it.
inline std::shared_ptr<void> hold_arrays(const Objects& objects, const OperandReader& reader,
                                         const ResultArrays& results, auto more) {
  nb::list all;
  for (const nb::handle object : objects) {
    if (object) all.append(object);
  }
  for (const nb::object& object : reader.kept()) all.append(object);
  results.add_all_to(all);
  return std::make_shared<std::pair<nb::list, decltype(more)>>(all, std::move(more));
}

class NumpyServices final : public InPython<CpuArrayServices> {
 public:
  NumpyServices(const Objects& objects, const OperandReader& reader, ResultArrays& results)
      : objects_(objects), reader_(reader), results_(results) {}

  void* allocate(Slot result, const TensorRef& type, bool zeroed) override {
    return NumpyArray::of(results_.add(result, Numpy::get().make(type, zeroed))).data;
  }

  void trim(const Param& result, const void* /*data*/, int64_t rows) override {
    results_.trim(result, rows);
  }

  bool can_hold() const override { return true; }
  std::shared_ptr<void> hold() override {
    return hold_arrays(objects_, reader_, results_, copies());
  }

 private:
  const Objects& objects_;
  const OperandReader& reader_;
  ResultArrays& results_;
};

/// Returns NotImplemented if an array is not NumPy's.
inline nb::object call_numpy(const Op& op, const Objects& objects) {
  if (!objects.all_arrays(op, Numpy::is_array)) return nb::not_implemented();
  OperandReader reader(op);
  const auto operands = reader.read(objects, [&](Slot slot, nb::handle array) {
    // Reading an earlier argument may have run code that changed a list.
    if (slot.item != kNone && !Numpy::is_array(array)) fail({slot.name(), " has been replaced"});
    return describe_numpy(reader, slot, array);
  });
  ResultArrays results(op);
  NumpyServices services(objects, reader, results);
  Call call(op, operands, services);
  call.run();
  return visible_results(op, call.plan(), results);
}

OPWRIGHT_END_DETAIL
