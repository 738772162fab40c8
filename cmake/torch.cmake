# Finds PyTorch or libtorch, and adds opwright::torch and opwright::testing.

# What <torch/extension.h> and PyTorch's CUDA headers need. A library links only what it uses.
function(_opwright_add_extension_target root)
  add_library(opwright_torch_extension INTERFACE IMPORTED GLOBAL)
  set(folders ${root}/lib)
  if(Python_EXECUTABLE)
    execute_process(
      COMMAND ${Python_EXECUTABLE} -c "import sysconfig; print(sysconfig.get_path('include'))"
      OUTPUT_VARIABLE headers OUTPUT_STRIP_TRAILING_WHITESPACE)
    if(EXISTS ${headers}/Python.h)
      target_include_directories(opwright_torch_extension INTERFACE ${headers})
    endif()
    list(APPEND folders ${Python_SITEARCH}/torch/lib)
  endif()
  if(CMAKE_SYSTEM_NAME STREQUAL "Linux")
    foreach(name torch_cuda c10_cuda torch_python)
      find_library(${name}_library ${name} PATHS ${folders} NO_DEFAULT_PATH NO_CACHE)
      if(${name}_library)
        target_link_libraries(opwright_torch_extension INTERFACE
                              "-Wl,--push-state,--as-needed,${${name}_library},--pop-state")
      endif()
    endforeach()
  endif()
endfunction()

# PyTorch's own CMake package is not used: in a CUDA build it demands a CUDA toolkit.
function(_opwright_find_torch)
  set(roots)
  if(Torch_DIR)
    list(APPEND roots ${Torch_DIR}/../../..)
  endif()
  foreach(prefix IN LISTS CMAKE_PREFIX_PATH)
    # torch.utils.cmake_prefix_path is <root>/share/cmake.
    list(APPEND roots ${prefix} ${prefix}/../..)
  endforeach()

  find_package(Python QUIET COMPONENTS Interpreter)
  if(Python_EXECUTABLE)
    execute_process(
      COMMAND ${Python_EXECUTABLE} -c
              "import importlib.util as u, os, sys; print(os.path.dirname(u.find_spec('torch').origin), sys.prefix, sep=';')"
      OUTPUT_VARIABLE python_roots OUTPUT_STRIP_TRAILING_WHITESPACE ERROR_QUIET)
    list(APPEND roots ${python_roots})
  endif()

  find_path(OPWRIGHT_TORCH_ROOT include/ATen/core/Tensor.h HINTS ${roots}
            DOC "The folder with PyTorch's include and lib folders")
  set(root ${OPWRIGHT_TORCH_ROOT})
  foreach(name torch_cpu c10)
    find_library(${name}_library ${name} PATHS ${root}/lib NO_DEFAULT_PATH NO_CACHE)
  endforeach()
  # In a build for another system, the PyTorch that was found may have only its headers to offer.
  if(NOT torch_cpu_library OR NOT c10_library)
    set_property(GLOBAL PROPERTY OPWRIGHT_MISSING_torch
                 "Install PyTorch, or set OPWRIGHT_TORCH_ROOT to the folder of a libtorch.")
    return()
  endif()

  add_library(opwright_libtorch INTERFACE IMPORTED GLOBAL)
  target_include_directories(opwright_libtorch
                             INTERFACE ${root}/include ${root}/include/torch/csrc/api/include)
  target_link_libraries(opwright_libtorch INTERFACE ${torch_cpu_library} ${c10_library})
  # conda's PyTorch may need a newer libstdc++ than the compiler's, and brings it along.
  target_link_options(opwright_libtorch INTERFACE
                      $<$<PLATFORM_ID:Linux>:LINKER:--allow-shlib-undefined>)

  _opwright_add_extension_target(${root})
  _opwright_add_host(torch opwright/hosts/torch/host.hpp)
  target_link_libraries(opwright_torch PUBLIC opwright_libtorch ${CMAKE_DL_LIBS})
  target_compile_definitions(opwright_torch PUBLIC OPWRIGHT_SEPARATE_TORCH_HOST
                                            PRIVATE AT_PER_OPERATOR_HEADERS)
  # The host is mostly cold code, for which -O3 buys only compile time.
  target_compile_options(opwright_torch PRIVATE $<$<CONFIG:Release>:-O2>)
  # This spares each call its detours through the PLT.
  set_target_properties(opwright_torch PROPERTIES VISIBILITY_INLINES_HIDDEN ON)
  target_compile_options(opwright_torch PRIVATE $<$<PLATFORM_ID:Linux>:-fno-plt>)
  # In a program, only this library brings in the GPU back ends, and nothing refers to it.
  if(EXISTS ${root}/lib/libtorch.so)
    target_link_libraries(opwright_torch INTERFACE
      "$<$<STREQUAL:$<TARGET_PROPERTY:TYPE>,EXECUTABLE>:-Wl,--push-state,--no-as-needed,${root}/lib/libtorch.so,--pop-state>")
  endif()

  add_library(opwright_testing INTERFACE)
  add_library(opwright::testing ALIAS opwright_testing)
  target_link_libraries(opwright_testing INTERFACE opwright::torch)
endfunction()

_opwright_find_torch()
