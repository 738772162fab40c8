// Reads the runtime's tensors.
#pragma once

#include <algorithm>
#include <array>
#include <cstddef>
#include <cstdint>
#include <vector>

#include <opwright/hosts/onnxruntime/api.hpp>
#include <opwright/registry/attribute.hpp>
#include <opwright/registry/frame.hpp>

OPWRIGHT_BEGIN_NAMESPACE
namespace detail::ort {

/// The sizes and the address of a contiguous tensor.
class Tensor {
 public:
  /// Makes room for the sizes.
  int64_t* resize(size_t rank) {
    rank_ = rank;
    if (rank > few_.size()) many_.resize(rank);
    return sizes();
  }

  /// Returns the element type.
  opwright_dtype read(const Api& api, const OrtValue* value) {
    api.check(api.GetTensorMutableData(const_cast<OrtValue*>(value), &data));
    size_t rank = 0;
    int element_type = 0;
    if (api.is_recent) {
      const int64_t* given = nullptr;
      api.check(api.GetTensorElementTypeAndShapeDataReference(value, &element_type, &given, &rank));
      std::copy_n(given, rank, resize(rank));
      return dtype_of(element_type);
    }
    // The older way allocates, which shows in the time of a small call.
    OrtTensorTypeAndShapeInfo* info = nullptr;
    api.check(api.GetTensorTypeAndShape(value, &info));
    const Owned<OrtTensorTypeAndShapeInfo> owned(info, api.ReleaseTensorTypeAndShapeInfo);
    api.check(api.GetDimensionsCount(info, &rank));
    api.check(api.GetDimensions(info, resize(rank), rank));
    api.check(api.GetTensorElementType(info, &element_type));
    return dtype_of(element_type);
  }

  size_t rank() const { return rank_; }
  int64_t* sizes() { return rank_ > few_.size() ? many_.data() : few_.data(); }
  size_t count() { return static_cast<size_t>(element_count(sizes(), rank_)); }

  size_t bytes(opwright_dtype dtype) {
    const std::array<int64_t, 2> factors{static_cast<int64_t>(count()),
                                         static_cast<int64_t>(kDTypes[dtype].bytes)};
    return static_cast<size_t>(element_count(factors.data(), factors.size()));
  }

  void* data = nullptr;

 private:
  size_t rank_ = 0;
  std::array<int64_t, 8> few_;
  std::vector<int64_t> many_;
};

/// The argument that a tensor in the CPU's memory gives.
inline Value numeric_argument(const Api& api, const Param& param, const OrtValue* value) {
  Tensor tensor;
  const opwright_dtype dtype = tensor.read(api, value);
  return detail::numeric_argument(param, {dtype, tensor.data, tensor.count(), tensor.rank()});
}

}  // namespace detail::ort
OPWRIGHT_END_NAMESPACE
