# Runs CUDA and Metal kernels on the CPU, under AddressSanitizer.
if(NOT CMAKE_SYSTEM_NAME STREQUAL "Linux")
  message(STATUS "The GPU emulator's tests need Linux, and are left out")
  return()
endif()

set(examples ${PROJECT_SOURCE_DIR}/examples)
set(cuda_sources
  ${examples}/adamw/adamw.cu
  ${examples}/addition/add.cu
  ${examples}/attention/cuda/attention.cu
  ${examples}/cross_entropy/cross_entropy.cu
  ${examples}/grayscale/grayscale.cu
  ${examples}/matmul/cuda/matmul.cu
  ${examples}/roi_align/roi_align.cu
  ${examples}/rotary/rotary.cu
  ${examples}/wave/wave.cu
  ${PROJECT_SOURCE_DIR}/tests/kernels/formulas.cu
  ${PROJECT_SOURCE_DIR}/tests/kernels/grids.cu
  ${PROJECT_SOURCE_DIR}/tests/kernels/rows.cu
  ${PROJECT_SOURCE_DIR}/tests/kernels/rowwise.cu
  ${PROJECT_SOURCE_DIR}/tests/kernels/sums.cu
  ${PROJECT_SOURCE_DIR}/tests/signatures/ops.cu)
# The tests of these use float alone, and each dtype takes long to compile.
foreach(name layer_norm rms_norm softmax)
  set(source ${examples}/${name}/${name}.cu)
  set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${source})
  file(READ ${source} text)
  string(REGEX REPLACE "dtypes<[^>]*>" "dtypes<float>" text "${text}")
  file(CONFIGURE OUTPUT ${name}.cu CONTENT "${text}")
  list(APPEND cuda_sources ${CMAKE_CURRENT_BINARY_DIR}/${name}.cu)
endforeach()
add_gtest(emulator SOURCES
  host.cpp metal/compiler.cpp scheduler.cpp test_cuda.cpp test_examples.cpp test_formulas.cpp
  test_grids.cpp test_metal.cpp test_rowwise.cpp test_signatures.cpp
  ${cuda_sources}
  ${examples}/addition/metal/add.cpp
  ${examples}/attention/attention.cpp
  ${examples}/attention/metal/attention.cpp
  ${examples}/grayscale/metal/grayscale.cpp
  ${examples}/matmul/matmul.cpp
  ${examples}/matmul/metal/matmul.cpp
  LIBRARIES ${CMAKE_DL_LIBS})
target_include_directories(test_emulator PRIVATE cuda)
target_compile_options(test_emulator PRIVATE -fsanitize=address -ffp-contract=off -Wno-unknown-pragmas)
target_link_options(test_emulator PRIVATE -fsanitize=address)
set_source_files_properties(${cuda_sources} PROPERTIES LANGUAGE CXX COMPILE_OPTIONS
  "-include;${CMAKE_CURRENT_SOURCE_DIR}/cuda/ptx_model.hpp;-fno-strict-aliasing")

# Shaders are compiled while the tests run, as on a Mac, and call back into the scheduler.
set_target_properties(test_emulator PROPERTIES ENABLE_EXPORTS ON)
set(shader_compiler "'${CMAKE_CXX_COMPILER}' -std=c++20 -shared -fPIC -fsanitize=address -w"
                    "-I'${CMAKE_CURRENT_SOURCE_DIR}/metal' -I'${OPWRIGHT_INCLUDE_DIR}'")
list(JOIN shader_compiler " " shader_compiler)
set_source_files_properties(metal/compiler.cpp PROPERTIES COMPILE_DEFINITIONS
  "SHADER_COMPILER=\"${shader_compiler}\";SHADER_FOLDER=\"${CMAKE_CURRENT_BINARY_DIR}\"")

# Only ./dev matrix runs the tests that fill a whole GPU.
set_tests_properties(emulator PROPERTIES ENVIRONMENT GTEST_FILTER=-FullGpu.*)
add_test(NAME emulator_slow COMMAND test_emulator --gtest_filter=FullGpu.*)
set_tests_properties(emulator_slow PROPERTIES LABELS slow)

# As on AMD's GPUs. The hand-written kernels of the examples are for NVIDIA's alone.
add_test(NAME emulator_64_lanes COMMAND test_emulator
         --gtest_filter=*CudaRow*:CudaFormula*:CudaList*:CudaAtomics*:CudaSums*:CudaSignatures*:CudaRandom*:*RoiAlign)
set_tests_properties(emulator_64_lanes PROPERTIES ENVIRONMENT EMULATED_WARP_SIZE=64)
