# The package ships the ONNX Runtime host built, so running a model needs no compiler.
opwright_add_library(onnx_bridge SOURCES onnx_bridge.cpp)
target_link_libraries(onnx_bridge PRIVATE ${CMAKE_DL_LIBS})
target_compile_options(onnx_bridge PRIVATE $<$<CONFIG:Release>:-O2>)
set_target_properties(onnx_bridge PROPERTIES
  SUFFIX .so NO_SONAME ON LIBRARY_OUTPUT_DIRECTORY ${package})
add_dependencies(python_package onnx_bridge)
if(SKBUILD)
  install(TARGETS onnx_bridge LIBRARY DESTINATION .)
endif()
