// Results that belong to no framework.
#pragma once

#include <bit>
#include <cstddef>
#include <cstdint>
#include <cstring>
#include <memory>
#include <span>
#include <utility>
#include <vector>

#include <opwright/call/scratch.hpp>
#include <opwright/hosts/dlpack/services.hpp>
#include <opwright/hosts/dlpack/tensor.hpp>

OPWRIGHT_BEGIN_NAMESPACE
namespace detail::inline OPWRIGHT_DETAIL_RELEASE {

/// A contiguous tensor with its memory.
struct ArrayStorage {
  Scratch memory;
  std::vector<int64_t> extents;  // The sizes, then the strides.
  dl::Tensor tensor;
};

}  // namespace detail::inline OPWRIGHT_DETAIL_RELEASE

namespace dlpack::inline OPWRIGHT_DETAIL_RELEASE {

/// A result: a contiguous CPU tensor, aligned to 64 bytes. Copies share the memory.
class OPWRIGHT_VISIBLE Array {
 public:
  /// Made by opwright.
  explicit Array(std::shared_ptr<detail::ArrayStorage> storage) : storage_(std::move(storage)) {}

  /// The size of each dimension.
  std::span<const int64_t> shape() const {
    return {storage_->tensor.shape, static_cast<size_t>(storage_->tensor.ndim)};
  }

  /// The elements in row-major order. Throws if they are not of type `T`.
  template <class T>
  std::span<T> values() const {
    constexpr opwright_dtype kWanted = detail::kDType<std::remove_const_t<T>>;
    static_assert(kWanted != OPWRIGHT_NO_DTYPE, "opwright: no tensor has elements of this type");
    const opwright_dtype dtype = detail::dl::kDataTypes.from_host(storage_->tensor.dtype);
    if (dtype != kWanted) {
      detail::fail({"the array holds ", detail::dtype_info(dtype).name, ", not ",
                    detail::dtype_info(kWanted).name});
    }
    const int64_t count = detail::element_count(shape());
    return {static_cast<T*>(storage_->tensor.data), static_cast<size_t>(count)};
  }

  /// `borrow<DLTensor>()` describes the array for as long as it lives.
  template <detail::dl::AnyTensor DLTensor>
  DLTensor borrow() const {
    return std::bit_cast<DLTensor>(storage_->tensor);
  }

  /// `share<DLManagedTensorVersioned>()` or `share<DLManagedTensor>()` keeps the memory alive until
  /// its deleter is called.
  template <detail::dl::AnyManaged Managed>
  Managed* share() const {
    struct Share {
      Managed managed;
      Array owner;
    };
    // NOLINTNEXTLINE(bugprone-invalid-enum-default-initialization): the tensor is set below.
    auto* shared = new Share{{}, *this};
    if constexpr (requires { shared->managed.version; }) {
      shared->managed.version.major = detail::dl::kMajorVersion;
    }
    shared->managed.dl_tensor = borrow<decltype(Managed::dl_tensor)>();
    shared->managed.manager_ctx = shared;
    shared->managed.deleter = [](Managed* self) { delete static_cast<Share*>(self->manager_ctx); };
    return &shared->managed;
  }

 private:
  std::shared_ptr<detail::ArrayStorage> storage_;
};

}  // namespace dlpack::inline OPWRIGHT_DETAIL_RELEASE

namespace detail::inline OPWRIGHT_DETAIL_RELEASE {

/// Gives results as Arrays.
class ArrayServices : public CpuArrayServices {
 public:
  void* allocate(Slot result, const TensorRef& type, bool zeroed) final {
    results_.resize(result.param.index + 1);
    ArrayStorage& storage = *results_.back().emplace_back(std::make_shared<ArrayStorage>());
    void* data = storage.memory.require(type.bytes(), result.param.name);
    if (zeroed) std::memset(data, 0, type.bytes());

    std::vector<int64_t>& extents = storage.extents;
    extents.assign(type.sizes.begin(), type.sizes.end());
    for (size_t d = 0; d < type.rank(); ++d) {
      extents.push_back(type.byte_stride(d) / type.item_bytes);
    }
    storage.tensor = {data,
                      {dl::kCpu, 0},
                      static_cast<int32_t>(type.rank()),
                      dl::kDataTypes.to_host(type.dtype),
                      extents.data(),
                      extents.data() + type.rank(),
                      0};
    return data;
  }

  void trim(const Param& result, const void* /*data*/, int64_t rows) final {
    results_[result.index][0]->extents[0] = rows;
  }

  dlpack::Array result(Slot slot) const {
    return dlpack::Array(results_[slot.param.index][slot.item != kNone ? slot.item : 0]);
  }

 private:
  std::vector<std::vector<std::shared_ptr<ArrayStorage>>> results_;
};

}  // namespace detail::inline OPWRIGHT_DETAIL_RELEASE
OPWRIGHT_END_NAMESPACE
