# Tuned CPU kernels, which replace the plain ones for float32, float16 and bfloat16.
find_package(hwy 1.4 CONFIG QUIET GLOBAL)
if(NOT hwy_FOUND)
  message(STATUS "Highway 1.4 or later was not found: the examples keep their plain CPU kernels")
  return()
endif()

# Highway builds a file once for each instruction set. This leaves AVX-512, AVX2, NEON and scalar.
add_library(example_highway INTERFACE)
target_link_libraries(example_highway INTERFACE hwy::hwy)
target_compile_definitions(example_highway INTERFACE
  "HWY_DISABLED_TARGETS=~(HWY_AVX3|HWY_AVX2|HWY_NEON_WITHOUT_AES|HWY_EMU128|HWY_SCALAR)")

target_sources(example_kernels PRIVATE
  addition/tuned/add.cpp
  attention/tuned/attention.cpp
  attention/tuned/attention_backward.cpp
  grayscale/tuned/grayscale.cpp
  matmul/tuned/matmul.cpp
  common/tuned/simd/routines.cpp)
target_link_libraries(example_kernels PRIVATE example_highway)
# The routines fuse a multiplication with an addition only where they say MulAdd.
set_source_files_properties(common/tuned/simd/routines.cpp PROPERTIES
  COMPILE_OPTIONS -ffp-contract=off
  INCLUDE_DIRECTORIES ${CMAKE_CURRENT_SOURCE_DIR})
