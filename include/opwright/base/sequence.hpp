// The list that holds descriptions of ops.
#pragma once

#include <cstddef>
#include <new>
#include <utility>

#include <opwright/base/config.hpp>

OPWRIGHT_BEGIN_NAMESPACE
namespace detail {

/// A std::vector that only grows or shrinks at its end. A host needs lists of
/// some twenty types, and std::vector compiles over fifty functions for each.
template <class T>
class Sequence {
 public:
  // GoogleMock 1.12 needs these two to match a container.
  using value_type = T;
  using const_iterator = const T*;

  Sequence() = default;
  Sequence(Sequence&& other) noexcept { swap(other); }
  Sequence(const Sequence& other) : Sequence() {
    reserve(other.size_);
    for (const T& item : other) push_back(item);
  }
  Sequence& operator=(Sequence other) noexcept {
    swap(other);
    return *this;
  }
  ~Sequence() {
    if (items_ != nullptr) release();
  }

  size_t size() const { return size_; }
  bool empty() const { return size_ == 0; }
  const T* data() const { return items_; }
  T* begin() { return items_; }
  const T* begin() const { return items_; }
  T* end() { return items_ + size_; }
  const T* end() const { return items_ + size_; }
  T& operator[](size_t index) { return items_[index]; }
  const T& operator[](size_t index) const { return items_[index]; }
  T& back() { return items_[size_ - 1]; }
  const T& back() const { return items_[size_ - 1]; }

  /// Returns the new last item. It may move the others.
  OPWRIGHT_COLD T& push_back(T item) {
    if (size_ == capacity_) reserve(2 * size_ + 2);
    return *::new (static_cast<void*>(items_ + size_++)) T(std::move(item));
  }

  /// Makes room for `capacity` items in all.
  void reserve(size_t capacity) {
    if (capacity <= capacity_) return;
    const size_t size = size_;
    auto* items = static_cast<T*>(::operator new(capacity * sizeof(T)));
    for (size_t i = 0; i < size; ++i) ::new (static_cast<void*>(items + i)) T(std::move(items_[i]));
    release();
    items_ = items;
    size_ = size;
    capacity_ = capacity;
  }

  /// Drops all but the first `size` items.
  void truncate(size_t size) {
    while (size_ > size) items_[--size_].~T();
  }

 private:
  void swap(Sequence& other) noexcept {
    std::swap(items_, other.items_);
    std::swap(size_, other.size_);
    std::swap(capacity_, other.capacity_);
  }

  OPWRIGHT_NOINLINE void release() {
    truncate(0);
    ::operator delete(static_cast<void*>(items_));
  }

  T* items_ = nullptr;
  size_t size_ = 0;
  size_t capacity_ = 0;
};

}  // namespace detail
OPWRIGHT_END_NAMESPACE
