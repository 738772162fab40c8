# Finds the headers that jaxlib ships, and adds opwright::xla.
function(_opwright_find_xla)
  find_package(Python QUIET COMPONENTS Interpreter)
  set(hints ${Python_SITEARCH}/jaxlib/include)
  if(Python_EXECUTABLE AND NOT OPWRIGHT_XLA_INCLUDE_DIR AND NOT EXISTS "${hints}")
    # This finds jaxlib anywhere on Python's path without importing it, which takes seconds.
    execute_process(
      COMMAND ${Python_EXECUTABLE} -c
              "import importlib.util as u; print(u.find_spec('jaxlib').submodule_search_locations[0] + '/include')"
      OUTPUT_VARIABLE hints OUTPUT_STRIP_TRAILING_WHITESPACE ERROR_QUIET)
  endif()
  find_path(OPWRIGHT_XLA_INCLUDE_DIR xla/ffi/api/c_api.h HINTS ${hints}
            DOC "The folder that jax.ffi.include_dir() names")
  if(NOT OPWRIGHT_XLA_INCLUDE_DIR)
    set_property(GLOBAL PROPERTY OPWRIGHT_MISSING_xla
                 "Install JAX, or set OPWRIGHT_XLA_INCLUDE_DIR to the folder that holds xla/ffi.")
    return()
  endif()

  _opwright_add_host(xla opwright/hosts/xla/host.hpp)
  target_include_directories(opwright_xla SYSTEM PRIVATE ${OPWRIGHT_XLA_INCLUDE_DIR})
  target_compile_definitions(opwright_xla PUBLIC OPWRIGHT_SEPARATE_XLA_HOST)
  target_link_libraries(opwright_xla PRIVATE ${CMAKE_DL_LIBS})
endfunction()

_opwright_find_xla()
