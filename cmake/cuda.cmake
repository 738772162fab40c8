# Builds .cu files with nvcc where there is a toolkit, and as C++ where there is none.
# A project with no .cu file never looks for one.
set(OPWRIGHT_CUDA AUTO CACHE STRING "Build CUDA kernels: ON, OFF, or AUTO if there is a toolkit")

target_compile_options(opwright INTERFACE $<$<COMPILE_LANG_AND_ID:CUDA,NVIDIA>:--extended-lambda>)
if(CMAKE_CUDA_COMPILER_LOADED)
  target_compile_features(opwright INTERFACE cuda_std_20)
endif()

# Sets the global property OPWRIGHT_HAS_CUDA, once.
function(_opwright_find_cuda)
  get_property(known GLOBAL PROPERTY OPWRIGHT_HAS_CUDA SET)
  if(known OR NOT OPWRIGHT_CUDA)
    return()
  endif()

  include(CheckLanguage)
  check_language(CUDA)
  if(CMAKE_CUDA_COMPILER)
    if(NOT CUDAToolkit_ROOT AND IS_ABSOLUTE "${CMAKE_CUDA_COMPILER}")
      get_filename_component(CUDAToolkit_ROOT "${CMAKE_CUDA_COMPILER}/../.." ABSOLUTE)
    endif()
    # C++20 came with CUDA 12.
    find_package(CUDAToolkit 12 QUIET GLOBAL)
  endif()

  if(CMAKE_CUDA_COMPILER AND CUDAToolkit_FOUND)
    set_property(GLOBAL PROPERTY OPWRIGHT_HAS_CUDA ON)
    if(NOT DEFINED CMAKE_CUDA_ARCHITECTURES)
      set(architectures "80-real;90")
      if(DEFINED ENV{CUDAARCHS})
        set(architectures "$ENV{CUDAARCHS}")
      endif()
      set(CMAKE_CUDA_ARCHITECTURES "${architectures}" CACHE STRING "CUDA architectures")
    endif()
  elseif(OPWRIGHT_CUDA STREQUAL "AUTO")
    set_property(GLOBAL PROPERTY OPWRIGHT_HAS_CUDA OFF)
    message(STATUS "opwright: found no working nvcc 12 or later, so kernels are for the CPU only")
  else()
    unset(CMAKE_CUDA_COMPILER CACHE)
    message(FATAL_ERROR "OPWRIGHT_CUDA is on, but there is no working nvcc 12 or later. "
                        "Put one on the PATH, or set CMAKE_CUDA_COMPILER.")
  endif()
endfunction()

function(_opwright_use_cuda target)
  # A function cannot enable a language, so that happens at the end of the caller's directory.
  # By then it is too late for the target to take its defaults, which are set here.
  if(NOT CMAKE_CUDA_COMPILER_LOADED)
    cmake_language(DEFER CALL enable_language CUDA)
    if(NOT DEFINED CMAKE_CUDA_COMPILER_LAUNCHER AND DEFINED ENV{CMAKE_CUDA_COMPILER_LAUNCHER})
      set_property(TARGET ${target} PROPERTY CUDA_COMPILER_LAUNCHER $ENV{CMAKE_CUDA_COMPILER_LAUNCHER})
    endif()
  endif()
  set_target_properties(${target} PROPERTIES
    CUDA_ARCHITECTURES "${CMAKE_CUDA_ARCHITECTURES}" CUDA_STANDARD 20 CUDA_STANDARD_REQUIRED ON)

  # Named, since an archive may be linked in a directory that knows nothing of CUDA. The static
  # runtime looks for the driver only when a CUDA kernel is called.
  string(TOUPPER "${CMAKE_CUDA_RUNTIME_LIBRARY}" runtime)
  if(runtime STREQUAL "SHARED")
    target_link_libraries(${target} PRIVATE CUDA::cudart)
  elseif(NOT runtime STREQUAL "NONE")
    target_link_libraries(${target} PRIVATE CUDA::cudart_static)
  endif()
endfunction()

function(_opwright_add_sources target sources cuda_sources)
  target_sources(${target} PRIVATE ${sources})
  list(FILTER sources INCLUDE REGEX "\\.cu$")
  if(NOT sources AND NOT cuda_sources)
    return()
  endif()

  _opwright_find_cuda()
  get_property(has_cuda GLOBAL PROPERTY OPWRIGHT_HAS_CUDA)
  if(has_cuda)
    target_sources(${target} PRIVATE ${cuda_sources})
    list(FILTER cuda_sources INCLUDE REGEX "\\.cu$")
    set_source_files_properties(${sources} ${cuda_sources} PROPERTIES LANGUAGE CUDA)
    _opwright_use_cuda(${target})
  else()
    set_source_files_properties(${sources} PROPERTIES LANGUAGE CXX)
  endif()
endfunction()
