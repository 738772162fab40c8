# ./dev cuda and ./dev gpu pass this as CMAKE_PROJECT_opwright_INCLUDE. It adds their own targets
# without the rest of tests/, which needs GoogleTest.
function(add_cuda_checks folder)
  opwright_add_library(cuda_checks HOSTS torch SOURCES ${folder}/checks.cu)
  opwright_add_library(formula_ops SOURCES ${folder}/../../kernels/formulas.cu
                                           ${folder}/../../kernels/grids.cu
                                           ${folder}/../../kernels/rows.cu
                                           ${folder}/../../kernels/rowwise.cu
                                           ${folder}/../../kernels/sums.cu)
  # A formula whose reductions are counted at run time keeps them in local memory, and may spill.
  set_property(SOURCE ${folder}/../../kernels/rowwise.cu APPEND PROPERTY COMPILE_OPTIONS
               $<$<COMPILE_LANGUAGE:CUDA>:-Xptxas=--disable-warnings>)
  opwright_add_library(signature_ops HOSTS torch SOURCES ${folder}/../../signatures/ops.cu)
  # Where nothing runs, one architecture will do for so many kernels.
  if(NOT CMAKE_CUDA_ARCHITECTURES STREQUAL "native")
    set_target_properties(formula_ops PROPERTIES CUDA_ARCHITECTURES 80-real)
  endif()
  # Each architecture parses PyTorch's headers again, and this file has no device code.
  opwright_add_library(aten_checks STATIC HOSTS torch SOURCES ${folder}/aten_checks.cu)
  set_target_properties(aten_checks PROPERTIES CUDA_ARCHITECTURES 80-virtual)
  target_link_libraries(cuda_checks PRIVATE aten_checks)
  include(${folder}/../simulated/simulated.cmake)
endfunction()

if(OPWRIGHT_CUDA)
  enable_language(CUDA)
endif()
cmake_language(DEFER CALL add_cuda_checks ${PROJECT_SOURCE_DIR}/tests/devices/cuda)
