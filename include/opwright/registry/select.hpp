// Chooses the kernel for a call, or says in one line what exists.
#pragma once

#include <cstddef>
#include <string>
#include <string_view>

#include <opwright/kernel/dtype.hpp>
#include <opwright/registry/op.hpp>

OPWRIGHT_BEGIN_NAMESPACE
namespace detail {

/// The dtype of one argument of a call.
struct GivenDType {
  opwright_dtype dtype;  // OPWRIGHT_NO_DTYPE if no view can have it.
  const char* name;      // Null if the argument is left out or is no tensor.

  static constexpr GivenDType absent() { return {OPWRIGHT_NO_DTYPE, nullptr}; }
  static constexpr GivenDType of(opwright_dtype dtype) { return {dtype, kDTypes[dtype].name}; }
};

inline bool accepts(const Op& op, const Kernel& kernel, const GivenDType* given) {
  for (size_t i = 0; i < op.arguments.size(); ++i) {
    if (given[i].name != nullptr && given[i].dtype != kernel.dtype(op.arguments[i])) return false;
  }
  return true;
}

/// The portable kernel for these dtypes, or null. An empty `device` matches any.
inline const Kernel* find_kernel(const Op& op, std::string_view device, const GivenDType* given) {
  for (const Kernel& kernel : op.kernels) {
    if (kernel.portable() != nullptr && (device.empty() || kernel.device == device) &&
        accepts(op, kernel, given)) {
      return &kernel;
    }
  }
  return nullptr;
}

/// Adds an item to a list with commas, unless it is there.
OPWRIGHT_COLD inline void append_once(std::string& list, std::string_view item) {
  if (concat({", ", list, ","}).find(concat({", ", item, ","})) == std::string::npos) {
    append_item(list, {item});
  }
}

[[noreturn]] OPWRIGHT_COLD inline void no_kernel_for_device(const Op& op, std::string_view device) {
  std::string devices;
  for (const Kernel& kernel : op.kernels) {
    if (kernel.device != "Meta") append_once(devices, kernel.device);
  }
  if (op.metal != nullptr) append_once(devices, "MPS");
  fail({"no kernel for ", device, "; there are kernels for ", devices});
}

[[noreturn]] OPWRIGHT_COLD inline void no_kernel(const Op& op, std::string_view device,
                                                 const GivenDType* given) {
  const auto dtypes_text = [&](const Kernel* kernel) {
    std::string items;
    for (size_t i = 0; i < op.arguments.size(); ++i) {
      if (given[i].name == nullptr) continue;
      const Param& argument = op.arguments[i];
      if (kernel == nullptr) append_item(items, {argument.name, ": ", given[i].name});
      if (kernel != nullptr) append_item(items, {kDTypes[kernel->dtype(argument)].name});
    }
    return concat({"(", items, ")"});
  };
  std::string choices;
  for (const Kernel& kernel : op.kernels) {
    if (kernel.portable() != nullptr && (device.empty() || kernel.device == device)) {
      append_once(choices, dtypes_text(&kernel));
    }
  }
  if (choices.empty()) no_kernel_for_device(op, device);
  fail({"no ", device, device.empty() ? "" : " ", "kernel for ", dtypes_text(nullptr),
        "; there are kernels for ", choices});
}

/// Like `find_kernel`, but throws instead of returning null. `given` has one entry per argument.
OPWRIGHT_GLUE inline const Kernel& select_kernel(const Op& op, std::string_view device,
                                                 const GivenDType* given) {
  const Kernel* kernel = find_kernel(op, device, given);
  if (kernel == nullptr) no_kernel(op, device, given);
  return *kernel;
}

}  // namespace detail
OPWRIGHT_END_NAMESPACE
