# Ops only register themselves, so a linker would drop them from an archive.
function(_opwright_keep_whole target)
  if(MSVC)
    set(whole "/WHOLEARCHIVE:$<TARGET_FILE:${target}>")
  elseif(APPLE)
    set(whole "-force_load,$<TARGET_FILE:${target}>")
  else()
    set(whole "--whole-archive,$<TARGET_FILE:${target}>,--no-whole-archive")
  endif()
  target_link_options(${target} INTERFACE "LINKER:${whole}")
  set_target_properties(${target} PROPERTIES POSITION_INDEPENDENT_CODE ON)
endfunction()

# Adds opwright::<host>, which compiles <header> once for all the binaries that link it.
function(_opwright_add_host host header)
  set(source ${CMAKE_CURRENT_BINARY_DIR}/opwright_${host}_host.cpp)
  file(CONFIGURE OUTPUT ${source} CONTENT "#include <${header}>\n")
  add_library(opwright_${host} STATIC EXCLUDE_FROM_ALL ${source})
  add_library(opwright::${host} ALIAS opwright_${host})
  target_link_libraries(opwright_${host} PUBLIC opwright::opwright)
  _opwright_keep_whole(opwright_${host})
endfunction()

# opwright_add_library(<name> [STATIC] [DEBUG]
#                      SOURCES <file>...
#                      [CUDA_SOURCES <file>...]
#                      [HOSTS torch | onnxruntime | xla ...])
#
# A .cu file in SOURCES is built for a GPU with OPWRIGHT_HIP or a CUDA toolkit, and else as C++.
# CUDA_SOURCES are built only by nvcc. The command itself is a macro in cuda.cmake.
function(_opwright_add_library name)
  cmake_parse_arguments(PARSE_ARGV 1 arg "STATIC;DEBUG" "" "SOURCES;CUDA_SOURCES;HOSTS")
  if(arg_UNPARSED_ARGUMENTS OR NOT arg_SOURCES)
    message(FATAL_ERROR "usage: opwright_add_library(<name> [STATIC] [DEBUG] SOURCES <file>... "
                        "[CUDA_SOURCES <file>...] [HOSTS <host>...])")
  endif()

  if(arg_STATIC)
    add_library(${name} STATIC)
    _opwright_keep_whole(${name})
  else()
    add_library(${name} SHARED)
    # Hosts keep pointers into the library until the process ends.
    target_link_options(${name} PRIVATE $<$<PLATFORM_ID:Linux>:LINKER:-z,nodelete>)
    # A program that links it refers to none of its symbols.
    if(CMAKE_SYSTEM_NAME STREQUAL "Linux")
      target_link_options(${name} INTERFACE
                          "LINKER:--push-state,--no-as-needed,$<TARGET_FILE:${name}>,--pop-state")
    endif()
  endif()
  target_link_libraries(${name} PRIVATE opwright::opwright)
  if(arg_DEBUG OR OPWRIGHT_DEBUG)
    target_compile_definitions(${name} PRIVATE OPWRIGHT_DEBUG)
  endif()
  # Else a rebuilt library that is loaded again would use the old one's inline variables.
  target_compile_options(${name} PRIVATE $<$<COMPILE_LANG_AND_ID:CXX,GNU>:-fno-gnu-unique>)
  # A loop that might set errno or trap is not vectorised. Neither option changes any value.
  foreach(option -fno-math-errno -fno-trapping-math)
    target_compile_options(${name} PRIVATE $<$<COMPILE_LANG_AND_ID:CXX,GNU,Clang,AppleClang>:${option}>
                           $<$<COMPILE_LANGUAGE:HIP>:${option}>)
    if(NOT MSVC)
      target_compile_options(${name} PRIVATE $<$<COMPILE_LANG_AND_ID:CUDA,NVIDIA>:-Xcompiler=${option}>)
    endif()
  endforeach()
  _opwright_add_sources(${name} "${arg_SOURCES}" "${arg_CUDA_SOURCES}")

  list(REMOVE_ITEM arg_HOSTS none)
  foreach(host IN LISTS arg_HOSTS)
    if(NOT host MATCHES "^(torch|onnxruntime|xla)$")
      message(FATAL_ERROR "opwright_add_library: HOSTS are torch, onnxruntime and xla, not ${host}")
    elseif(NOT TARGET opwright::${host})
      get_property(why GLOBAL PROPERTY OPWRIGHT_MISSING_${host})
      message(FATAL_ERROR "opwright_add_library: ${name} needs ${host}. ${why}")
    endif()
    target_link_libraries(${name} PRIVATE opwright::${host})
  endforeach()
  if("torch" IN_LIST arg_HOSTS)
    target_link_libraries(${name} PRIVATE opwright_torch_extension)
  endif()
endfunction()
