// Per-call storage that stays off the heap for ops of ordinary size.
#pragma once

#include <array>
#include <cstddef>
#include <memory>

#include <opwright/base/config.hpp>

OPWRIGHT_BEGIN_DETAIL

/// A fixed number of elements, on the stack if there are at most `N`.
template <class T, size_t N = 16>
class Buffer {
 public:
  /// The elements are value-initialised.
  explicit Buffer(size_t size) : Buffer(size, [](size_t /*index*/) { return T(); }) {}

  /// Element `i` is `make(i)`.
  template <class Make>
  Buffer(size_t size, const Make& make) : Buffer(Capacity{size}) {
    for (; size_ < size; ++size_) ::new (data_ + size_) T(make(size_));
  }

  Buffer(const Buffer&) = delete;
  Buffer& operator=(const Buffer&) = delete;
  ~Buffer() {
    std::destroy_n(data_, size_);
    if (data_ != local()) ::operator delete(data_);
  }

  T& operator[](size_t index) { return data_[index]; }
  const T& operator[](size_t index) const { return data_[index]; }
  T* data() { return data_; }
  const T* data() const { return data_; }
  size_t size() const { return size_; }
  T* begin() { return data_; }
  const T* begin() const { return data_; }
  T* end() { return data_ + size_; }
  const T* end() const { return data_ + size_; }

 private:
  struct Capacity {
    size_t count;
  };

  // Once this has run, the destructor cleans up after a `make` that throws.
  explicit Buffer(Capacity capacity)
      : data_(capacity.count <= N ? local()
                                  : static_cast<T*>(::operator new(capacity.count * sizeof(T)))) {}

  T* local() { return reinterpret_cast<T*>(local_.data()); }

  alignas(T) std::array<std::byte, N * sizeof(T)> local_;
  T* data_;
  size_t size_ = 0;
};

OPWRIGHT_END_DETAIL
