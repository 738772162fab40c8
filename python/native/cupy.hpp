// Calls on CuPy arrays. CuPy allocates and copies, so all memory follows its pool and its stream.
#pragma once

#include <nanobind/nanobind.h>

#include <cstddef>
#include <cstdint>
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

inline TensorRef describe_cupy(OperandReader& reader, const Param& param, nb::handle array) {
  TensorRef described =
      describe_type(reader, param, array.attr("dtype"), reader.keep_integers(array.attr("shape")));
  if (described.byte_swapped) {
    wrong_call(reader.op(), {param.name, ": its byte order is not that of the GPU"});
  }
  described.data = cupy_data(array);
  described.strides = reader.keep_integers(array.attr("strides")).data();
  described.stride_unit = 1;
  return described;
}

/// Works on the current device and stream.
class CupyAdapter final : public InPython<Adapter> {
 public:
  explicit CupyAdapter(const Objects& objects)
      : InPython(kCuda), objects_(objects), copies_(objects.size()) {}

  void* allocate(const Param& /*result*/, const TensorRef& type, bool zeroed) override {
    const nb::object make = cupy_.attr(zeroed ? "zeros" : "empty");
    return cupy_data(results_.emplace_back(make_array(make, type, nb::cast(type.dtype_name()))));
  }

  std::optional<int64_t> read_count(const Param& count, const void* /*data*/) override {
    return nb::cast<int64_t>(results_[count.index].attr("item")());
  }

  void trim(const Param& result, const void* /*data*/, int64_t rows) override {
    results_[result.index] = first_rows(results_[result.index], rows);
  }

  void* copy_in(const Param& argument, const TensorRef& array) override {
    // CuPy's own kernels would fault on it too.
    if (!array.is_addressable())
      fail({argument.name, " is not aligned to the size of its elements"});
    return cupy_data(copies_[argument.index] = objects_[argument.index].attr("copy")("C"));
  }

  void copy_out(const Param& argument, const TensorRef& /*array*/, void* /*copy*/) override {
    cupy_.attr("copyto")(objects_[argument.index], copies_[argument.index]);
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

  nb::object result(const Param& param) const { return results_[param.index]; }

 private:
  Stream current_stream() const {
    const nb::object cuda = cupy_.attr("cuda");
    const auto handle = nb::cast<uintptr_t>(cuda.attr("get_current_stream")().attr("ptr"));
    // NOLINTNEXTLINE(performance-no-int-to-ptr): CuPy gives addresses as integers.
    return {reinterpret_cast<void*>(handle), nb::cast<int64_t>(cuda.attr("Device")().attr("id"))};
  }

  const Objects& objects_;
  nb::object cupy_ = nb::module_::import_("cupy");
  Stream stream_ = current_stream();
  std::vector<nb::object> copies_;
  std::vector<nb::object> results_;
  std::vector<nb::object> scratch_;
};

inline nb::object call_cupy(const Op& op, const Objects& objects) {
  OperandReader reader(op);
  CommonDevice<dl::Device> device;
  const auto operands = reader.read(objects, [&](const Param& param, nb::handle array) {
    device.add(param, {dl::kCuda, nb::cast<int32_t>(array.attr("device").attr("id"))});
    return describe_cupy(reader, param, array);
  });
  CupyAdapter adapter(objects);
  Call(op, operands, adapter).run();
  return visible_results(op, [&](const Param& result) { return adapter.result(result); });
}

OPWRIGHT_END_DETAIL
