// Calls on CuPy arrays. CuPy allocates and copies, so all memory follows its pool and its stream.
#pragma once

#include <nanobind/nanobind.h>

#include <cstddef>
#include <cstdint>
#include <map>
#include <memory>
#include <optional>
#include <vector>

#include <opwright/call/run.hpp>
#include <opwright/hosts/dlpack/tensor.hpp>

#include "arguments.hpp"
#include "numpy.hpp"

OPWRIGHT_BEGIN_DETAIL

inline std::byte* cupy_data(nb::handle array) {
  // NOLINTNEXTLINE(performance-no-int-to-ptr): CuPy gives addresses as integers.
  return reinterpret_cast<std::byte*>(nb::cast<uintptr_t>(array.attr("data").attr("ptr")));
}

inline TensorRef describe_cupy(OperandReader& reader, Slot slot, nb::handle array) {
  TensorRef described =
      describe_type(reader, slot, array.attr("dtype"), reader.keep_integers(array.attr("shape")));
  if (described.byte_swapped) {
    wrong_call(reader.op(), {slot.name(), ": its byte order is not that of the GPU"});
  }
  described.data = cupy_data(array);
  described.strides = reader.keep_integers(array.attr("strides")).data();
  described.stride_unit = 1;
  return described;
}

/// Works on the current device and stream.
class CupyServices final : public InPython<Services> {
 public:
  CupyServices(const Objects& objects, const OperandReader& reader, ResultArrays& results)
      : InPython(kCuda), objects_(objects), reader_(reader), results_(results) {}

  void* allocate(Slot result, const TensorRef& type, bool zeroed) override {
    const nb::object make = cupy_.attr(zeroed ? "zeros" : "empty");
    return cupy_data(results_.add(result, make_array(make, type, nb::cast(type.dtype_name()))));
  }

  std::optional<int64_t> read_count(const Param& count, const void* /*data*/) override {
    return nb::cast<int64_t>(results_({count}).attr("item")());
  }

  void trim(const Param& result, const void* /*data*/, int64_t rows) override {
    results_.trim(result, rows);
  }

  void* copy_in(Slot argument, const TensorRef& array) override {
    // CuPy's own kernels would fault on it too.
    if (!array.is_addressable())
      fail({argument.name(), " is not aligned to the size of its elements"});
    nb::object whole = given(argument);
    if (argument.param.broadcasts) whole = cupy_.attr("broadcast_to")(whole, to_tuple(array.sizes));
    const nb::object copy = whole.attr("copy")("C");
    return copies_.emplace(cupy_data(copy), copy)->first;
  }

  void copy_out(Slot argument, const TensorRef& array, void* copy) override {
    // Empty arrays may all have one address.
    if (array.bytes() != 0) cupy_.attr("copyto")(given(argument), copies_.find(copy)->second);
  }

  Stream stream() override { return stream_; }
  int64_t thread_count() override { return ThreadPool::thread_count(); }

  void parallel_for(int64_t count, int64_t grain, opwright_task task, void* data) override {
    ThreadPool::parallel_for(count, grain, task, data);
  }

  // The pool reuses memory in stream order, so it may take this back while the kernel still runs.
  void* scratch(size_t bytes) override {
    const nb::gil_scoped_acquire acquired;
    return cupy_data(scratch_.emplace_back(cupy_.attr("empty")(bytes, "uint8")));
  }

  bool can_hold() const override { return true; }
  std::shared_ptr<void> hold() override {
    return hold_arrays(objects_, reader_, results_, copies_);
  }

 private:
  nb::object given(Slot slot) const {
    const nb::handle argument = objects_[slot.param.index];
    return slot.item == kNone ? nb::borrow(argument) : nb::object(argument[slot.item]);
  }

  Stream current_stream() const {
    const nb::object cuda = cupy_.attr("cuda");
    const auto handle = nb::cast<uintptr_t>(cuda.attr("get_current_stream")().attr("ptr"));
    // NOLINTNEXTLINE(performance-no-int-to-ptr): CuPy gives addresses as integers.
    return {reinterpret_cast<void*>(handle), nb::cast<int64_t>(cuda.attr("Device")().attr("id"))};
  }

  const Objects& objects_;
  const OperandReader& reader_;
  ResultArrays& results_;
  nb::object cupy_ = nb::module_::import_("cupy");
  Stream stream_ = current_stream();
  std::multimap<void*, nb::object> copies_;  // By address.
  std::vector<nb::object> scratch_;
};

inline nb::object call_cupy(const Op& op, const Objects& objects) {
  OperandReader reader(op);
  CommonDevice<dl::Device> device;
  const auto operands = reader.read(objects, [&](Slot slot, nb::handle array) {
    device.add(slot.param, {dl::kCuda, nb::cast<int32_t>(array.attr("device").attr("id"))});
    return describe_cupy(reader, slot, array);
  });
  ResultArrays results(op);
  CupyServices services(objects, reader, results);
  Call call(op, operands, services);
  call.run();
  return visible_results(op, call.plan(), results);
}

OPWRIGHT_END_DETAIL
