// Describes the runtime's tensors.
#pragma once

#include <cstddef>
#include <cstdint>
#include <forward_list>
#include <vector>

#include <opwright/call/attribute.hpp>
#include <opwright/call/operand.hpp>
#include <opwright/hosts/onnxruntime/api.hpp>

OPWRIGHT_BEGIN_DETAIL
namespace ort {

/// What it describes points into it.
class TensorReader {
 public:
  explicit TensorReader(const Api& api) : api_(api) {}

  TensorRef describe(const OrtValue* value) {
    void* data = nullptr;
    // The runtime has no such function for a constant value.
    api_.check(api_.GetTensorMutableData(const_cast<OrtValue*>(value), &data));
    int element_type = kAnyType;
    const Extents sizes = read_type(value, element_type);
    return {.dtype = kElementTypes.from_host(element_type),
            .sizes = sizes,
            .data = static_cast<std::byte*>(data),
            .access = TensorRef::Access::immutable};
  }

  /// The argument that a tensor in the CPU's memory gives.
  Value numbers(const Param& param, const OrtValue* value) {
    return numeric_argument(param, Numbers::in(describe(value)));
  }

 private:
  Extents read_type(const OrtValue* value, int& element_type) {
    size_t rank = 0;
    if (api_.is_recent) {
      const int64_t* sizes = nullptr;
      api_.check(
          api_.GetTensorElementTypeAndShapeDataReference(value, &element_type, &sizes, &rank));
      return {sizes, rank};
    }
    // The older way allocates, which shows in the time of a small call.
    OrtTensorTypeAndShapeInfo* info = nullptr;
    api_.check(api_.GetTensorTypeAndShape(value, &info));
    const Owned<OrtTensorTypeAndShapeInfo> owned(info, api_.ReleaseTensorTypeAndShapeInfo);
    api_.check(api_.GetTensorElementType(info, &element_type));
    api_.check(api_.GetDimensionsCount(info, &rank));
    std::vector<int64_t>& sizes = kept_.emplace_front(rank);
    api_.check(api_.GetDimensions(info, sizes.data(), rank));
    return sizes;
  }

  const Api& api_;
  std::forward_list<std::vector<int64_t>> kept_;
};

}  // namespace ort
OPWRIGHT_END_DETAIL
