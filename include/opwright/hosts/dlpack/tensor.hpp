// DLPack's structs. They are restated here so that any dlpack.h, or none, can be used with them.
#pragma once

#include <array>
#include <bit>
#include <cstddef>
#include <cstdint>
#include <string>

#include <opwright/call/select.hpp>
#include <opwright/types/dtype.hpp>

OPWRIGHT_BEGIN_DETAIL
namespace dl {

inline constexpr int32_t kCpu = 1;
inline constexpr int32_t kCuda = 2;
inline constexpr int32_t kCudaHost = 3;
inline constexpr int32_t kCudaManaged = 13;

enum Code : uint8_t {
  kInt,
  kUInt,
  kFloat,
  kHandle,
  kBFloat,
  kComplex,
  kBool,
  kE4m3fn = 10,
  kE5m2 = 12
};

inline constexpr uint32_t kMajorVersion = 1;
inline constexpr uint64_t kReadOnly = 1;
inline constexpr uint64_t kIsCopied = 2;

struct Device {
  int32_t device_type;
  int32_t device_id;

  bool operator==(const Device&) const = default;

  std::string str() const {
    if (device_type == kCpu) return "cpu";
    if (device_type == kCuda) return concat({"cuda:", device_id});
    return concat({"DLPack device type ", device_type});
  }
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

inline constexpr DTypeMap<DataType> kDataTypes({}, {
                                                       {"bool", {kBool, 8, 1}},
                                                       {"int8", {kInt, 8, 1}},
                                                       {"int16", {kInt, 16, 1}},
                                                       {"int32", {kInt, 32, 1}},
                                                       {"int64", {kInt, 64, 1}},
                                                       {"uint8", {kUInt, 8, 1}},
                                                       {"uint16", {kUInt, 16, 1}},
                                                       {"uint32", {kUInt, 32, 1}},
                                                       {"uint64", {kUInt, 64, 1}},
                                                       {"float16", {kFloat, 16, 1}},
                                                       {"bfloat16", {kBFloat, 16, 1}},
                                                       {"float32", {kFloat, 32, 1}},
                                                       {"float64", {kFloat, 64, 1}},
                                                       {"float8_e4m3fn", {kE4m3fn, 8, 1}},
                                                       {"float8_e5m2", {kE5m2, 8, 1}},
                                                       {"complex64", {kComplex, 64, 1}},
                                                       {"complex128", {kComplex, 128, 1}},
                                                   });

inline std::string type_name(DataType type) {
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

/// A borrowed DLPack tensor that has been checked.
class Borrowed {
 public:
  template <AnyTensor DLTensor>
  explicit Borrowed(const DLTensor& source) : tensor_(std::bit_cast<Tensor>(source)) {
    if (tensor_.ndim < 0) fail({"its rank is ", tensor_.ndim});
    if (tensor_.ndim > 0 && tensor_.shape == nullptr) fail({"its shape is null"});
    for (size_t d = 0; d < sizes().size(); ++d) {
      if (sizes()[d] < 0) fail({"its size in dimension ", d, " is ", sizes()[d]});
    }
    if (element_count(sizes()) != 0 && tensor_.data == nullptr) fail({"its data is null"});
    if (dtype_ == OPWRIGHT_NO_DTYPE) other_dtype_ = type_name(tensor_.dtype);
  }

  template <AnyManaged Managed>
  explicit Borrowed(const Managed& managed) : Borrowed(tensor_in(managed)) {
    if constexpr (requires { managed.flags; }) flags_ = managed.flags;
  }

  Device device() const { return compute_device(tensor_.device); }

  /// It points into this object.
  TensorRef describe() const {
    auto* data = static_cast<std::byte*>(tensor_.data);
    return {.dtype = dtype_,
            .other_dtype = other_dtype_,
            .sizes = sizes(),
            .data = data != nullptr ? data + tensor_.byte_offset : nullptr,
            .strides = tensor_.strides,
            .access = access()};
  }

 private:
  template <class Managed>
  static const auto& tensor_in(const Managed& managed) {
    if constexpr (requires { managed.version; }) {
      if (managed.version.major != kMajorVersion) {
        fail({"it has DLPack version ", managed.version.major, ", but opwright reads version ",
              kMajorVersion});
      }
    }
    return managed.dl_tensor;
  }

  TensorRef::Access access() const {
    if ((flags_ & kReadOnly) != 0) return TensorRef::Access::read_only;
    return (flags_ & kIsCopied) != 0 ? TensorRef::Access::copy : TensorRef::Access::writable;
  }

  Extents sizes() const { return {tensor_.shape, static_cast<size_t>(tensor_.ndim)}; }

  Tensor tensor_;
  uint64_t flags_ = 0;
  opwright_dtype dtype_ = kDataTypes.from_host(tensor_.dtype);
  std::string other_dtype_;
};

/// Throws unless the arrays that have been added are in the CPU's memory.
inline void require_cpu(const CommonDevice<Device>& common) {
  const Device device = common.value_or({kCpu, 0});
  if (device.device_type == kCpu) return;
  fail({"its arrays are on ", device.str(), ", but arrays of this kind must be on the CPU"});
}

}  // namespace dl
OPWRIGHT_END_DETAIL
