// Gives a shader's parameters their values. Each function is named like the Metal attribute.
#pragma once

#include "../scheduler.hpp"

namespace emulator::attributes {

// NOLINTBEGIN(google-explicit-constructor): the parameter's type chooses the conversion.
struct Buffer {
  template <class T>
  operator T*() const {
    return static_cast<T*>(data);
  }
  template <class T>
  operator const T&() const {
    return *static_cast<const T*>(data);
  }

  void* data;
};

struct Coordinates {
  operator Index() const { return index; }
  operator unsigned() const { return index.x; }

  Index index;
};
// NOLINTEND(google-explicit-constructor)

inline Buffer buffer(void* buffers, int index) { return {static_cast<void**>(buffers)[index]}; }

inline Coordinates thread_position_in_threadgroup() { return {position().thread}; }

inline Coordinates thread_position_in_grid() {
  const Position& at = position();
  return {{at.block.x * at.block_size.x + at.thread.x, at.block.y * at.block_size.y + at.thread.y,
           at.block.z * at.block_size.z + at.thread.z}};
}

}  // namespace emulator::attributes
