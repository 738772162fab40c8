// Chooses the device and the kernel for a call, or says in one line what exists.
#pragma once

#include <optional>
#include <string>
#include <string_view>

#include <opwright/call/operand.hpp>

OPWRIGHT_BEGIN_DETAIL

/// Stands for the device of a call that is only planned.
inline constexpr std::string_view kAnyDevice{};

/// Finds the one device of a call's tensors. `HostDevice` has `==` and `str()`.
template <class HostDevice>
class CommonDevice {
 public:
  void add(const Param& param, const HostDevice& device) {
    if (first_ == nullptr) {
      first_ = &param;
      device_ = device;
    } else if (device != *device_) {
      refuse(param, device);
    }
  }

  /// `otherwise` is for a call without tensors.
  HostDevice value_or(const HostDevice& otherwise) const { return device_.value_or(otherwise); }

 private:
  [[noreturn]] OPWRIGHT_OUT_OF_LINE void refuse(const Param& param,
                                                const HostDevice& device) const {
    fail({first_->name, " is on ", device_->str(), ", but ",
          first_ == &param ? "a later item of " : "", param.name, " is on ", device.str()});
  }

  const Param* first_ = nullptr;
  std::optional<HostDevice> device_;
};

/// For hosts other than PyTorch.
inline void require_portable(const Op& op) {
  if (!op.portable()) {
    fail({"it is written on PyTorch's tensors; only portable kernels run here"});
  }
}

inline bool serves(const Kernel& kernel, std::string_view device) {
  return kernel.portable() != nullptr && (device == kAnyDevice || kernel.device == device);
}

/// The name that the call gives as `out_dtype`.
inline std::string_view chosen_dtype(const Op& op, Operands operands) {
  const opwright_value& name = operands[op.out_dtype].value;
  return {name.characters, static_cast<size_t>(name.count)};
}

inline std::string_view chosen_dtype(const Op& op, const Kernel& kernel) {
  return dtype_info(kernel.dtype(op.results[op.chosen_result])).name;
}

inline bool accepts(const Op& op, const Kernel& kernel, Operands operands) {
  for (const Operand& operand : operands) {
    for (const Operand& each : tensors_of(operand)) {
      if (each.tensor->dtype != kernel.dtype(*each.param)) return false;
    }
  }
  return op.out_dtype == kNone || chosen_dtype(op, operands) == chosen_dtype(op, kernel);
}

/// The portable kernel for these dtypes, or null.
inline const Kernel* find_kernel(const Op& op, Operands operands, std::string_view device) {
  for (const Kernel& kernel : op.kernels) {
    if (serves(kernel, device) && accepts(op, kernel, operands)) return &kernel;
  }
  return nullptr;
}

/// Adds an item to a list with commas, unless it is there.
inline void append_once(std::string& list, std::string_view item) {
  if (concat({", ", list, ","}).find(concat({", ", item, ","})) == std::string::npos) {
    append_item(list, {item});
  }
}

[[noreturn]] inline void no_kernel_for_device(const Op& op, std::string_view device) {
  std::string devices;
  for (const Kernel& kernel : op.kernels) {
    if (kernel.device != kFakeDevice) append_once(devices, kernel.device);
  }
  if (op.metal != nullptr) append_once(devices, kMps.name);
  fail({"no kernel for ", device, "; there are kernels for ", devices});
}

inline void require_one_dtype(Operands list) {
  for (const Operand& item : list) {
    if (item.tensor->dtype_name() == list[0].tensor->dtype_name()) continue;
    fail({"the tensors of a list have one dtype, but ", list[0].slot().name(), " is ",
          list[0].tensor->dtype_name(), " and ", item.slot().name(), " is ",
          item.tensor->dtype_name()});
  }
}

[[noreturn]] inline void no_kernel(const Op& op, Operands operands, std::string_view device) {
  std::string choices;
  for (const Kernel& kernel : op.kernels) {
    if (!serves(kernel, device)) continue;
    std::string taken;
    for (const Operand& operand : operands) {
      if (tensors_of(operand).empty()) continue;
      append_item(taken, {dtype_info(kernel.dtype(*operand.param)).name});
    }
    if (op.out_dtype != kNone) append_item(taken, {chosen_dtype(op, kernel)});
    append_once(choices, concat({"(", taken, ")"}));
  }
  if (choices.empty()) no_kernel_for_device(op, device);

  std::string given;
  for (const Operand& operand : operands) {
    const Operands tensors = tensors_of(operand);
    if (tensors.empty()) continue;
    require_one_dtype(tensors);
    append_item(given, {operand.param->name, ": ", tensors[0].tensor->dtype_name()});
  }
  if (op.out_dtype != kNone) append_item(given, {"out_dtype: ", chosen_dtype(op, operands)});
  fail({"no ", device, device == kAnyDevice ? "" : " ", "kernel for (", given,
        "); there are kernels for ", choices});
}

/// Like `find_kernel`, but throws instead of returning null.
inline const Kernel& select_kernel(const Op& op, Operands operands, std::string_view device) {
  require_portable(op);
  for (const Operand& operand : operands) {
    const Param& param = *operand.param;
    if (operand.tensor || !param.type.holds_tensors()) continue;
    if (param.type.wrappers == 0) fail({param.name, " is None, but it is not optional"});
    if (param.is_seed) fail({param.name, " needs a seed here: an int32 array of 2 elements"});
  }
  const Kernel* kernel = find_kernel(op, operands, device);
  if (kernel == nullptr) no_kernel(op, operands, device);
  return *kernel;
}

OPWRIGHT_END_DETAIL
