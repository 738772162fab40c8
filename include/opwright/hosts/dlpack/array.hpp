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

#include <opwright/hosts/dlpack/backend.hpp>
#include <opwright/hosts/dlpack/tensor.hpp>
#include <opwright/registry/scratch.hpp>

OPWRIGHT_BEGIN_NAMESPACE
namespace detail {

/// A contiguous tensor with its memory.
struct ArrayStorage {
  Scratch memory;
  std::vector<int64_t> extents;  // The sizes, then the strides.
  dl::Tensor tensor;
};

}  // namespace detail

namespace dlpack {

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
    const opwright_dtype dtype = detail::dl::dtype_of(storage_->tensor.dtype);
    if (dtype != kWanted) {
      detail::fail({"the array holds ", detail::kDTypes[dtype].name, ", not ",
                    detail::kDTypes[kWanted].name});
    }
    const int64_t count = detail::element_count(shape().data(), shape().size());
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

}  // namespace dlpack

namespace detail {

/// Gives results as Arrays.
class ArrayBackend : public CpuBackend {
 public:
  void* add_result(opwright_dtype dtype, std::span<const int64_t> sizes, bool zeroed) final {
    ArrayStorage& storage = *results_.emplace_back(std::make_shared<ArrayStorage>());
    const size_t bytes = byte_count(sizes, static_cast<int64_t>(kDTypes[dtype].bytes));
    void* data = storage.memory.allocate(bytes);
    if (data == nullptr) fail({"no memory for a result of ", bytes, " bytes"});
    if (zeroed) std::memset(data, 0, bytes);

    const size_t rank = sizes.size();
    storage.extents.resize(2 * rank);
    int64_t stride = 1;
    for (size_t d = rank; d-- > 0; stride *= sizes[d]) {
      storage.extents[d] = sizes[d];
      storage.extents[rank + d] = stride;
    }
    int64_t* extents = storage.extents.data();
    storage.tensor = {
        data,           device(), static_cast<int32_t>(rank), dl::data_type(dtype), extents,
        extents + rank, 0};
    return data;
  }

  void trim(size_t result, int64_t rows) final { results_[result]->extents[0] = rows; }

  dlpack::Array result(size_t index) const { return dlpack::Array(results_[index]); }

 private:
  std::vector<std::shared_ptr<ArrayStorage>> results_;
};

}  // namespace detail
OPWRIGHT_END_NAMESPACE
