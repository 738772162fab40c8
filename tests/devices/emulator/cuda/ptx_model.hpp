// A model of the instructions in examples/common/cuda/ptx.cuh. It checks how the tensor-core
// kernels index and synchronise, given these layouts. Only a GPU can confirm the layouts
// themselves.
#pragma once

// First, as under nvcc.
#include <cuda_runtime.h>

#include <array>
#include <cstdint>
#include <cstring>
#include <stdexcept>
#include <vector>

#include <opwright/types/half.hpp>

namespace examples::ptx {
namespace model {

struct Copy {
  void* to;
  const void* from;  // Null for zeros.
  int age = 0;       // How many groups were committed since it started.
};

inline std::vector<Copy>& copies_of_this_thread() {
  static std::array<std::vector<Copy>, 1024> copies;
  return copies.at(emulator::position().number);
}

inline void require_aligned(const void* pointer) {
  if (reinterpret_cast<uintptr_t>(pointer) % 16 != 0)
    throw std::runtime_error("misaligned address");
}

/// Element (row, column) of the 8 x 8 matrix that register `index` of all lanes holds.
template <class T, class Registers>
float element(const Registers* lanes, unsigned index, unsigned row, unsigned column) {
  const uint32_t pair = lanes[row * 4 + column / 2][index];
  T value;
  value.bits = static_cast<uint16_t>(pair >> (column % 2 * 16));
  return value;
}

}  // namespace model

/// The target is spoiled at once and filled as late as allowed, so any overlap with a read shows.
inline void copy_async(void* shared, const void* global, bool real) {
  model::require_aligned(shared);
  model::require_aligned(global);
  std::memset(shared, 0xFF, 16);
  model::copies_of_this_thread().push_back({shared, real ? global : nullptr});
}

inline void commit_copies() {
  for (model::Copy& copy : model::copies_of_this_thread()) ++copy.age;
}

template <int Pending>
void wait_for_copies() {
  std::erase_if(model::copies_of_this_thread(), [](const model::Copy& copy) {
    if (copy.age <= Pending) return false;
    std::memset(copy.to, 0, 16);
    if (copy.from != nullptr) std::memcpy(copy.to, copy.from, 16);
    return true;
  });
}

template <bool Transposed>
void load_matrices(uint32_t* to, const void* row) {
  using Row = std::array<uint16_t, 8>;
  model::require_aligned(row);
  const auto* rows = static_cast<const Row*>(emulator::share_with_warp(row, sizeof(Row)));
  const unsigned i = emulator::position().lane / 4;
  const unsigned j = emulator::position().lane % 4 * 2;
  for (int matrix = 0; matrix < 4; ++matrix, rows += 8) {
    const uint32_t low = Transposed ? rows[j][i] : rows[i][j];
    const uint32_t high = Transposed ? rows[j + 1][i] : rows[i][j + 1];
    to[matrix] = low | high << 16U;
  }
}

/// `a` is four 8 x 8 matrices, column by column. `b` is two, each transposed.
template <class T>
void multiply_add(float* c, const uint32_t* a, const uint32_t* b) {
  using Registers = uint32_t[6];  // NOLINT(modernize-avoid-c-arrays): fast without optimisation.
  const Registers mine{a[0], a[1], a[2], a[3], b[0], b[1]};
  const auto* lanes = static_cast<const Registers*>(emulator::share_with_warp(mine, sizeof(mine)));
  const unsigned lane = emulator::position().lane;
  for (unsigned e = 0; e < 4; ++e) {
    for (unsigned p = 0; p < 16; ++p) {
      c[e] += model::element<T>(lanes, p / 8 * 2 + e / 2, lane / 4, p % 8) *
              model::element<T>(lanes, 4 + p / 8, lane % 4 * 2 + e % 2, p % 8);
    }
  }
  if (lane == 0) ++emulator::cuda.tensor_core_products;
}

template <class T>
uint32_t pack(float first, float second) {
  return T(first).bits | uint32_t{T(second).bits} << 16U;
}

}  // namespace examples::ptx
