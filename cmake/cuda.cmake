# Builds .cu files as HIP if asked to, with nvcc where there is a toolkit, and else as C++.
# A project with no .cu file never looks for one.
set(OPWRIGHT_CUDA AUTO CACHE STRING "Build CUDA kernels: ON, OFF, or AUTO if there is a toolkit")

# Without the last two, a call of std::max or of a host function would leave a GPU kernel empty.
set(_opwright_nvcc_flags
    --extended-lambda --expt-relaxed-constexpr -Werror=cross-execution-space-call)
if(CMAKE_VERSION VERSION_LESS 3.25.2)
  list(APPEND _opwright_nvcc_flags -std=c++20)
endif()
target_compile_options(opwright INTERFACE
                       "$<$<COMPILE_LANG_AND_ID:CUDA,NVIDIA>:${_opwright_nvcc_flags}>")

# CMake knows nvcc's C++20 from 3.25.2.
function(_opwright_require_cuda_20 target scope)
  if(CMAKE_VERSION VERSION_GREATER_EQUAL 3.25.2)
    target_compile_features(${target} ${scope} cuda_std_20)
  endif()
endfunction()

if(CMAKE_CUDA_COMPILER_LOADED)
  _opwright_require_cuda_20(opwright INTERFACE)
endif()

# Sets the global property OPWRIGHT_HAS_CUDA, once.
function(_opwright_find_cuda)
  get_property(known GLOBAL PROPERTY OPWRIGHT_HAS_CUDA SET)
  if(known OR NOT OPWRIGHT_CUDA)
    return()
  endif()

  include(CheckLanguage)
  check_language(CUDA)
  set(banner "")
  if(CMAKE_CUDA_COMPILER)
    execute_process(COMMAND ${CMAKE_CUDA_COMPILER} --version OUTPUT_VARIABLE banner)
  endif()

  # C++20 came with CUDA 12.
  if(CMAKE_CUDA_COMPILER AND NOT banner MATCHES "release ([0-9]|1[01])[.]")
    set_property(GLOBAL PROPERTY OPWRIGHT_HAS_CUDA ON)
    if(NOT DEFINED CMAKE_CUDA_ARCHITECTURES)
      set(architectures "75-real;80-real;90")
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

# A language can be enabled only outside functions, and holds only from that directory down. So
# this is a macro around the function in add_library.cmake.
macro(opwright_add_library)
  if(OPWRIGHT_HIP)
    if("${ARGV};" MATCHES "[.]cu;" AND NOT CMAKE_HIP_COMPILER_LOADED)
      enable_language(HIP)
    endif()
  elseif("${ARGV};" MATCHES "[.]cu;|;CUDA_SOURCES;")
    _opwright_find_cuda()
    get_property(_opwright_has_cuda GLOBAL PROPERTY OPWRIGHT_HAS_CUDA)
    if(_opwright_has_cuda AND NOT CMAKE_CUDA_COMPILER_LOADED)
      if(DEFINED CMAKE_CURRENT_FUNCTION)
        message(FATAL_ERROR "opwright_add_library cannot enable CUDA from inside a function. Call "
                            "enable_language(CUDA) first, or set OPWRIGHT_CUDA to OFF.")
      endif()
      enable_language(CUDA)
    endif()
  endif()
  _opwright_add_library(${ARGV})
endmacro()

function(_opwright_use_cuda target)
  _opwright_require_cuda_20(${target} PRIVATE)
  # For its C++ files. From CUDA 13, Thrust and CUB have a folder of their own.
  foreach(folder IN LISTS CMAKE_CUDA_TOOLKIT_INCLUDE_DIRECTORIES)
    target_include_directories(${target} SYSTEM PRIVATE
                               "$<$<COMPILE_LANGUAGE:CXX>:${folder};${folder}/cccl>")
  endforeach()
  # Named, since an archive may be linked in a directory that knows nothing of CUDA. The static
  # runtime looks for the driver only when a CUDA kernel is called.
  string(TOUPPER "${CMAKE_CUDA_RUNTIME_LIBRARY}" runtime)
  if(runtime STREQUAL "NONE")
    return()
  elseif(runtime STREQUAL "SHARED")
    set(name cudart)
  else()
    set(name cudart_static)
  endif()
  # Not through FindCUDAToolkit, which fails if CMake is older than the toolkit.
  find_library(OPWRIGHT_${name}_LIBRARY ${name} REQUIRED HINTS
               ${CMAKE_CUDA_IMPLICIT_LINK_DIRECTORIES} ${CMAKE_CUDA_HOST_IMPLICIT_LINK_DIRECTORIES})
  target_link_libraries(${target} PRIVATE ${OPWRIGHT_${name}_LIBRARY} ${CMAKE_DL_LIBS}
                        "$<$<PLATFORM_ID:Linux>:rt;pthread>")
endfunction()

function(_opwright_add_sources target sources cuda_sources)
  target_sources(${target} PRIVATE ${sources})
  list(FILTER sources INCLUDE REGEX "\\.cu$")
  get_property(has_cuda GLOBAL PROPERTY OPWRIGHT_HAS_CUDA)
  if(OPWRIGHT_HIP AND sources)
    set_source_files_properties(${sources} PROPERTIES LANGUAGE HIP)
    target_compile_features(${target} PRIVATE hip_std_20)
    # An archive may be linked in a directory that knows nothing of HIP.
    target_link_libraries(${target} PRIVATE hip-lang::amdhip64)
  elseif(NOT has_cuda)
    set_source_files_properties(${sources} PROPERTIES LANGUAGE CXX)
    # A GPU's compiler includes it by itself, and a file must mean the same to both.
    set_property(SOURCE ${sources} APPEND PROPERTY COMPILE_OPTIONS
                 $<IF:$<CXX_COMPILER_ID:MSVC>,/FImath.h,--include=math.h>)
  elseif(sources OR cuda_sources)
    target_sources(${target} PRIVATE ${cuda_sources})
    _opwright_use_cuda(${target})
  endif()
endfunction()
