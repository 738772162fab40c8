// The list that holds descriptions of ops.
#pragma once

#include <cstddef>
#include <cstring>
#include <new>
#include <type_traits>
#include <utility>

#include <opwright/base/config.hpp>

OPWRIGHT_BEGIN_NAMESPACE
namespace detail {

/// The memory of a Sequence. It has no type, so that growing is compiled once.
struct SequenceMemory {
  /// Moves an item to a new place and ends the old one. Null stands for a copy of its bytes.
  using Relocate = void (*)(void* from, void* to);

  OPWRIGHT_COLD void reserve(size_t count, size_t item_size, Relocate relocate) {
    if (count <= capacity) return;
    auto* from = static_cast<std::byte*>(items);
    auto* to = static_cast<std::byte*>(::operator new(count * item_size));
    for (size_t at = 0; at < size * item_size; at += item_size) {
      if (relocate != nullptr) {
        relocate(from + at, to + at);
      } else {
        std::memcpy(to + at, from + at, item_size);
      }
    }
    ::operator delete(items);
    items = to;
    capacity = count;
  }

  /// The place of one more item, which the caller must construct.
  OPWRIGHT_GLUE void* extend(size_t item_size, Relocate relocate) {
    if (size == capacity) reserve(2 * size + 2, item_size, relocate);
    return static_cast<std::byte*>(items) + item_size * size++;
  }

  void* items = nullptr;
  size_t size = 0;
  size_t capacity = 0;
};

template <class T>
OPWRIGHT_COLD void relocate(void* from, void* to) {
  static_assert(std::is_nothrow_move_constructible_v<T>);
  ::new (to) T(std::move(*static_cast<T*>(from)));
  static_cast<T*>(from)->~T();
}

template <class T>
inline constexpr SequenceMemory::Relocate kRelocate = &relocate<T>;
template <class T>
  requires std::is_trivially_copyable_v<T>
inline constexpr SequenceMemory::Relocate kRelocate<T> = nullptr;

/// A std::vector that only grows or shrinks at its end. A host needs lists of
/// some twenty types, and std::vector compiles over fifty functions for each.
template <class T>
class Sequence {
 public:
  // GoogleMock 1.12 needs these two to match a container.
  using value_type = T;
  using const_iterator = const T*;

  Sequence() = default;
  Sequence(Sequence&& other) noexcept : memory_(other.memory_) { other.memory_ = {}; }
  Sequence(const Sequence& other) : Sequence() {
    reserve(other.size());
    for (const T& item : other) push_back(item);
  }
  Sequence& operator=(Sequence other) noexcept {
    std::swap(memory_, other.memory_);
    return *this;
  }
  ~Sequence() {
    if constexpr (std::is_trivially_destructible_v<T>) {
      ::operator delete(memory_.items);
    } else if (memory_.items != nullptr) {
      release();
    }
  }

  size_t size() const { return memory_.size; }
  bool empty() const { return memory_.size == 0; }
  const T* data() const { return begin(); }
  T* begin() { return static_cast<T*>(memory_.items); }
  const T* begin() const { return static_cast<const T*>(memory_.items); }
  T* end() { return begin() + size(); }
  const T* end() const { return begin() + size(); }
  T& operator[](size_t index) { return begin()[index]; }
  const T& operator[](size_t index) const { return begin()[index]; }
  T& back() { return end()[-1]; }
  const T& back() const { return end()[-1]; }

  /// Returns the new last item. It may move the others.
  T& push_back(T item) {
    return *::new (memory_.extend(sizeof(T), kRelocate<T>)) T(std::move(item));
  }

  /// Makes room for `capacity` items in all.
  void reserve(size_t capacity) { memory_.reserve(capacity, sizeof(T), kRelocate<T>); }

  /// Drops all but the first `count` items.
  void truncate(size_t count) {
    while (size() > count) begin()[--memory_.size].~T();
  }

 private:
  OPWRIGHT_GLUE void release() {
    truncate(0);
    ::operator delete(memory_.items);
  }

  SequenceMemory memory_;
};

}  // namespace detail
OPWRIGHT_END_NAMESPACE
