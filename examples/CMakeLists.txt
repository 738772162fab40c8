# The portable kernels of all examples. They include no framework.
opwright_add_library(example_kernels STATIC SOURCES
  adamw/adamw.cu
  addition/add.cu
  attention/attention.cpp
  cross_entropy/cross_entropy.cu
  grayscale/grayscale.cu
  layer_norm/layer_norm.cu
  matmul/matmul.cpp
  nms/nms.cpp
  rms_norm/rms_norm.cu
  roi_align/roi_align.cu
  rotary/rotary.cu
  softmax/softmax.cu
  swiglu/swiglu.cu
  wave/wave.cu)
# Grayscale rounds after each step, so no multiplication may be fused with an addition.
set_source_files_properties(grayscale/grayscale.cu PROPERTIES COMPILE_OPTIONS
  "$<IF:$<COMPILE_LANGUAGE:CUDA>,--fmad=false;-Xcompiler=-ffp-contract=off,-ffp-contract=off>")
include(tuned.cmake)
include(gpu.cmake)

# libexamples_portable links no framework, and every host can load it.
file(CONFIGURE OUTPUT empty.cpp CONTENT "")
opwright_add_library(examples_portable SOURCES ${CMAKE_CURRENT_BINARY_DIR}/empty.cpp)
target_link_libraries(examples_portable PRIVATE example_kernels)

add_custom_target(examples DEPENDS examples_portable)

if(TARGET opwright::torch)
  # libexamples_torch is for torch.ops.load_library.
  opwright_add_library(examples_torch HOSTS torch
                       SOURCES grayscale/grayscale_aten.cpp matmul/matmul_aten.cpp)
  target_link_libraries(examples_torch PRIVATE example_kernels)
  set_target_properties(examples_torch PROPERTIES UNITY_BUILD ON)  # PyTorch's headers are slow.
  add_dependencies(examples examples_torch)

  # Each program includes the plain source of its ops.
  foreach(name addition attention grayscale matmul)
    add_executable(example_${name} ${name}/main.cpp)
    target_link_libraries(example_${name} PRIVATE opwright::torch)
    add_dependencies(examples example_${name})
  endforeach()
  target_compile_options(example_grayscale PRIVATE -ffp-contract=off)
else()
  message(STATUS "opwright: no PyTorch was found, so only the portable examples are built")
endif()

add_subdirectory(onnx)
