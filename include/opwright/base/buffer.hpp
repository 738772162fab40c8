// Per-call storage that stays off the heap for ops of ordinary size.
#pragma once

#include <array>
#include <cstddef>

#include <opwright/base/config.hpp>

OPWRIGHT_BEGIN_NAMESPACE
namespace detail {

/// A fixed number of default-initialised elements, on the stack if there are at most `N`.
template <class T, size_t N = 16>
class Buffer {
 public:
  explicit Buffer(size_t size) : data_(size <= N ? local_.data() : new T[size]), size_(size) {}
  Buffer(const Buffer&) = delete;
  Buffer& operator=(const Buffer&) = delete;
  ~Buffer() {
    if (size_ > N) delete[] data_;
  }

  T& operator[](size_t index) { return data_[index]; }
  const T& operator[](size_t index) const { return data_[index]; }
  T* data() { return data_; }
  const T* data() const { return data_; }
  size_t size() const { return size_; }

 private:
  std::array<T, N> local_;
  T* data_;
  size_t size_;
};

}  // namespace detail
OPWRIGHT_END_NAMESPACE
