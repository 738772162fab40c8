# Tuned CPU kernels, which replace the plain ones for float32, float16 and bfloat16.
find_package(hwy 1.4 CONFIG QUIET GLOBAL)
if(NOT hwy_FOUND)
  message(STATUS "Highway 1.4 or later was not found: the examples keep their plain CPU kernels")
  return()
endif()

target_sources(example_kernels PRIVATE
  addition/tuned/add.cpp
  attention/tuned/attention.cpp
  attention/tuned/attention_backward.cpp
  grayscale/tuned/grayscale.cpp
  matmul/tuned/matmul.cpp
  common/tuned/simd/routines.cpp)
target_link_libraries(example_kernels PRIVATE hwy::hwy)
# The routines fuse a multiplication with an addition only where they say MulAdd.
set_source_files_properties(common/tuned/simd/routines.cpp PROPERTIES
  COMPILE_OPTIONS -ffp-contract=off
  INCLUDE_DIRECTORIES ${CMAKE_CURRENT_SOURCE_DIR})
