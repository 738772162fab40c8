// DLPack's structs. They are restated here so that any dlpack.h, or none, can be used with them.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <string>

#include <opwright/base/abi.h>
#include <opwright/base/error.hpp>
#include <opwright/kernel/dtype.hpp>

OPWRIGHT_BEGIN_NAMESPACE
namespace detail::dl {

inline constexpr int32_t kCpu = 1;
inline constexpr int32_t kCuda = 2;
inline constexpr int32_t kCudaHost = 3;
inline constexpr int32_t kCudaManaged = 13;

enum Code : uint8_t { kInt, kUInt, kFloat, kHandle, kBFloat, kComplex, kBool };

inline constexpr uint32_t kMajorVersion = 1;
inline constexpr uint64_t kReadOnly = 1;

struct Device {
  int32_t device_type;
  int32_t device_id;

  bool operator==(const Device&) const = default;
};

struct DataType {
  uint8_t code;
  uint8_t bits;
  uint16_t lanes;

  bool operator==(const DataType&) const = default;
};

struct Tensor {
  void* data;
  Device device;
  int32_t ndim;
  DataType dtype;
  int64_t* shape;
  int64_t* strides;
  uint64_t byte_offset;
};

struct ManagedTensor {
  Tensor dl_tensor;
  void* manager_ctx;
  void (*deleter)(ManagedTensor* self);
};

struct ManagedTensorVersioned {
  struct {
    uint32_t major;
    uint32_t minor;
  } version;
  void* manager_ctx;
  void (*deleter)(ManagedTensorVersioned* self);
  uint64_t flags;
  Tensor dl_tensor;
};

/// DLTensor, from whichever header declares it.
template <class T>
concept AnyTensor = sizeof(T) == sizeof(Tensor) && requires(T tensor) { tensor.byte_offset; };

/// DLManagedTensor or DLManagedTensorVersioned, likewise.
template <class T>
concept AnyManaged = AnyTensor<decltype(T::dl_tensor)>;

constexpr DataType data_type(opwright_dtype dtype) {
  Code code = is_signed(dtype) ? kInt : kUInt;
  if (is_floating(dtype)) code = dtype == OPWRIGHT_BFLOAT16 ? kBFloat : kFloat;
  if (dtype == OPWRIGHT_BOOL) code = kBool;
  return {code, static_cast<uint8_t>(8 * kDTypes[dtype].bytes), 1};
}

/// OPWRIGHT_NO_DTYPE if no view can have this type.
constexpr opwright_dtype dtype_of(DataType type) {
  for (size_t i = kDTypes.size(); --i > 0;) {
    if (data_type(static_cast<opwright_dtype>(i)) == type) return static_cast<opwright_dtype>(i);
  }
  return OPWRIGHT_NO_DTYPE;
}

OPWRIGHT_COLD inline std::string type_name(DataType type) {
  static constexpr std::array kCodes{"int", "uint", "float", "handle", "bfloat", "complex", "bool"};
  if (type.code >= kCodes.size()) return concat({"DLPack type ", type.code});
  const std::string name = concat({kCodes[type.code], type.bits});
  return type.lanes == 1 ? name : concat({name, "x", type.lanes});
}

/// Where kernels run for memory on `device`.
constexpr Device compute_device(Device device) {
  if (device.device_type == kCpu || device.device_type == kCudaHost) return {kCpu, 0};
  return {device.device_type == kCudaManaged ? kCuda : device.device_type, device.device_id};
}

OPWRIGHT_COLD inline std::string device_name(Device device) {
  if (device.device_type == kCpu) return "the CPU";
  if (device.device_type == kCuda) return concat({"cuda:", device.device_id});
  return concat({"DLPack device type ", device.device_type});
}

}  // namespace detail::dl
OPWRIGHT_END_NAMESPACE
