// Calls on CuPy arrays. CuPy allocates and copies, so all memory follows its pool and its stream.
#pragma once

#include <nanobind/nanobind.h>

#include <cstddef>
#include <cstdint>
#include <exception>
#include <span>
#include <vector>

#include <opwright/hosts/dlpack/call.hpp>

#include "arguments.hpp"
#include "numpy.hpp"

OPWRIGHT_BEGIN_NAMESPACE
namespace detail {

inline std::byte* cupy_data(nb::handle array) {
  // NOLINTNEXTLINE(performance-no-int-to-ptr): CuPy gives addresses as integers.
  return reinterpret_cast<std::byte*>(nb::cast<uintptr_t>(array.attr("data").attr("ptr")));
}

inline Strided read_cupy(const Param& param, nb::handle array, Operands& operands) {
  const nb::object dtype = array.attr("dtype");
  if (!nb::cast<bool>(dtype.attr("isnative"))) {
    wrong_call(operands.op(), {param.name, ": its byte order is not that of the GPU"});
  }
  const nb::object shape = array.attr("shape");
  return {
      .data = cupy_data(array),
      .device = {dl::kCuda, nb::cast<int32_t>(array.attr("device").attr("id"))},
      .type = element_type(operands.op(), param, dtype),
      .rank = nb::len(shape),
      .sizes = operands.keep_integers(shape),
      .strides = operands.keep_integers(array.attr("strides")),
      .stride_unit = 1,
  };
}

/// Works on the current device and stream.
class CupyBackend final : public Backend {
 public:
  CupyBackend(const Op& op, const nb::handle* values)
      : op_(op), values_(values), copies_(op.arguments.size()) {}

  dl::Device device() const override { return {dl::kCuda, device_index_}; }

  void* add_result(opwright_dtype dtype, std::span<const int64_t> sizes, bool zeroed) override {
    const nb::object make = cupy_.attr(zeroed ? "zeros" : "empty");
    return cupy_data(
        results_.emplace_back(make(to_tuple(sizes.data(), sizes.size()), kDTypes[dtype].name)));
  }

  int64_t read_count(size_t result, const void* /*data*/) override {
    return nb::cast<int64_t>(results_[result].attr("item")());
  }

  void trim(size_t result, int64_t rows) override {
    results_[result] = first_rows(results_[result], rows);
  }

  void* pack(size_t argument, const Strided& array) override {
    // CuPy's own kernels would fault on it too.
    if (Buffer<int64_t> strides(array.rank); !array.element_strides(strides.data())) {
      fail({op_.arguments[argument].name, " is not aligned to the size of its elements"});
    }
    copies_[argument] = values_[argument].attr("copy")("C");
    return cupy_data(copies_[argument]);
  }

  void unpack(size_t argument, const Strided& /*array*/, void* /*packed*/) override {
    cupy_.attr("copyto")(values_[argument], copies_[argument]);
  }

  void run(const Frame& frame) override {
    const auto stream = nb::cast<uintptr_t>(cuda_.attr("get_current_stream")().attr("ptr"));
    const nb::gil_scoped_release released;
    frame.run({
        .size = sizeof(opwright_host),
        .self = this,
        .stream = reinterpret_cast<void*>(stream),  // NOLINT(performance-no-int-to-ptr)
        .device_index = device_index_,
        .thread_count = &ThreadPool::lend_thread_count,
        .parallel_for = &ThreadPool::lend_parallel_for,
        .allocate = &allocate,
    });
  }

  nb::object result(size_t index) const { return results_[index]; }

 private:
  // The pool reuses memory in stream order, so it may take this back while the kernel still runs.
  static void* allocate(void* self, size_t bytes) noexcept {
    auto& backend = *static_cast<CupyBackend*>(self);
    const nb::gil_scoped_acquire acquired;
    try {
      return cupy_data(backend.scratch_.emplace_back(backend.cupy_.attr("empty")(bytes, "uint8")));
    } catch (const std::exception&) {
      return nullptr;
    }
  }

  const Op& op_;
  const nb::handle* values_;
  nb::object cupy_ = nb::module_::import_("cupy");
  nb::object cuda_ = cupy_.attr("cuda");
  int32_t device_index_ = nb::cast<int32_t>(cuda_.attr("Device")().attr("id"));
  std::vector<nb::object> copies_;
  std::vector<nb::object> results_;
  std::vector<nb::object> scratch_;
};

inline nb::object call_cupy(const Op& op, const nb::handle* values) {
  Operands operands(op);
  CupyBackend backend(op, values);
  ArrayCall::run(op, operands.read(values, read_cupy), backend);
  return visible_results(op, [&](size_t i) { return backend.result(i); });
}

}  // namespace detail
OPWRIGHT_END_NAMESPACE
