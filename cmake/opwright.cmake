# The targets and functions of opwright, for a source tree and for an installed package alike.
# The includer sets OPWRIGHT_INCLUDE_DIR.
if(TARGET opwright::opwright)
  return()
endif()
cmake_policy(VERSION 3.25)

add_library(opwright INTERFACE)
add_library(opwright::opwright ALIAS opwright)
target_include_directories(opwright INTERFACE ${OPWRIGHT_INCLUDE_DIR})
target_compile_features(opwright INTERFACE cxx_std_20)
if(MSVC)
  foreach(option /Zc:preprocessor /bigobj /utf-8)
    target_compile_options(opwright INTERFACE $<$<COMPILE_LANG_AND_ID:CXX,MSVC>:${option}>
                           $<$<COMPILE_LANG_AND_ID:CUDA,NVIDIA>:-Xcompiler=${option}>)
  endforeach()
endif()
if(MINGW)
  target_compile_options(opwright INTERFACE -Wa,-mbig-obj)
endif()

option(OPWRIGHT_DEBUG "Check indices and writes in every opwright_add_library" OFF)
option(OPWRIGHT_HIP "Build .cu files for AMD's GPUs, with CMake's language HIP" OFF)

include(${CMAKE_CURRENT_LIST_DIR}/add_library.cmake)
include(${CMAKE_CURRENT_LIST_DIR}/cuda.cmake)
include(${CMAKE_CURRENT_LIST_DIR}/torch.cmake)
include(${CMAKE_CURRENT_LIST_DIR}/onnxruntime.cmake)
include(${CMAKE_CURRENT_LIST_DIR}/xla.cmake)
