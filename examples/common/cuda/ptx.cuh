// The instructions behind the tensor-core kernels. They need compute capability 8.0.
#pragma once

#include <cuda_runtime.h>

#include <cstdint>
#include <type_traits>

#include <opwright/kernel.hpp>

#if defined(__CUDA_ARCH__) && __CUDA_ARCH__ >= 800
#define EXAMPLES_PTX(...) asm volatile(__VA_ARGS__)
#else
#define EXAMPLES_PTX(...) __trap()
#endif

// clang-format off: it does not know that the macro is an asm statement.
namespace examples::ptx {

__device__ inline uint32_t shared_address(const void* pointer) {
  return static_cast<uint32_t>(__cvta_generic_to_shared(pointer));
}

/// Starts a copy of 16 aligned bytes, or of 16 zeros if `real` is false.
__device__ inline void copy_async(void* shared, const void* global, bool real) {
  EXAMPLES_PTX("cp.async.cg.shared.global [%0], [%1], 16, %2;" ::"r"(shared_address(shared)),
               "l"(__cvta_generic_to_global(global)), "r"(real ? 16 : 0) : "memory");
}

/// Makes a group of the copies that this thread has started since the last call.
__device__ inline void commit_copies() { EXAMPLES_PTX("cp.async.commit_group;" ::: "memory"); }

/// Waits for all of this thread's groups but the last `Pending`.
template <int Pending>
__device__ void wait_for_copies() {
  EXAMPLES_PTX("cp.async.wait_group %0;" ::"n"(Pending) : "memory");
}

/// Loads four 8 x 8 matrices across a warp. Lane 8i + r points to row r of matrix i.
template <bool Transposed>
__device__ void load_matrices(uint32_t* to, const void* row) {
  if constexpr (Transposed) {
    EXAMPLES_PTX("ldmatrix.sync.aligned.m8n8.x4.trans.shared.b16 {%0, %1, %2, %3}, [%4];"
                 : "=r"(to[0]), "=r"(to[1]), "=r"(to[2]), "=r"(to[3])
                 : "r"(shared_address(row)) : "memory");
  } else {
    EXAMPLES_PTX("ldmatrix.sync.aligned.m8n8.x4.shared.b16 {%0, %1, %2, %3}, [%4];"
                 : "=r"(to[0]), "=r"(to[1]), "=r"(to[2]), "=r"(to[3])
                 : "r"(shared_address(row)) : "memory");
  }
}

/// Across a warp, adds `a` (16 x 16, four registers) times `b` (16 x 8, two) to `c` (four floats).
template <class T>
__device__ void multiply_add(float* c, const uint32_t* a, const uint32_t* b) {
  if constexpr (std::is_same_v<T, opwright::float16>) {
    EXAMPLES_PTX("mma.sync.aligned.m16n8k16.row.col.f32.f16.f16.f32 "
                 "{%0, %1, %2, %3}, {%4, %5, %6, %7}, {%8, %9}, {%0, %1, %2, %3};"
                 : "+f"(c[0]), "+f"(c[1]), "+f"(c[2]), "+f"(c[3])
                 : "r"(a[0]), "r"(a[1]), "r"(a[2]), "r"(a[3]), "r"(b[0]), "r"(b[1]));
  } else {
    EXAMPLES_PTX("mma.sync.aligned.m16n8k16.row.col.f32.bf16.bf16.f32 "
                 "{%0, %1, %2, %3}, {%4, %5, %6, %7}, {%8, %9}, {%0, %1, %2, %3};"
                 : "+f"(c[0]), "+f"(c[1]), "+f"(c[2]), "+f"(c[3])
                 : "r"(a[0]), "r"(a[1]), "r"(a[2]), "r"(a[3]), "r"(b[0]), "r"(b[1]));
  }
}

/// Rounds two numbers to `T`. `first` goes to the low half, which is the lower address.
template <class T>
__device__ uint32_t pack(float first, float second) {
  uint32_t pair = 0;
  if constexpr (std::is_same_v<T, opwright::float16>) {
    EXAMPLES_PTX("cvt.rn.f16x2.f32 %0, %1, %2;" : "=r"(pair) : "f"(second), "f"(first));
  } else {
    EXAMPLES_PTX("cvt.rn.bf16x2.f32 %0, %1, %2;" : "=r"(pair) : "f"(second), "f"(first));
  }
  return pair;
}

}  // namespace examples::ptx
// clang-format on

#undef EXAMPLES_PTX
