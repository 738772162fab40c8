# A program that runs models needs ONNX Runtime's headers and library, as in conda-forge's
# onnxruntime-cpp. A library of ops needs neither.
find_path(ONNXRUNTIME_INCLUDE_DIR onnxruntime_cxx_api.h
          PATH_SUFFIXES onnxruntime onnxruntime/core/session)
find_library(ONNXRUNTIME_LIBRARY onnxruntime)
if(NOT ONNXRUNTIME_INCLUDE_DIR OR NOT ONNXRUNTIME_LIBRARY)
  message(STATUS "ONNX Runtime's C++ package was not found, so run_onnx is not built")
  return()
endif()
add_library(onnxruntime_cpp SHARED IMPORTED GLOBAL)
set_target_properties(onnxruntime_cpp PROPERTIES
  IMPORTED_LOCATION ${ONNXRUNTIME_LIBRARY} INTERFACE_INCLUDE_DIRECTORIES ${ONNXRUNTIME_INCLUDE_DIR}
  # It may need a newer C++ library than the compiler's, which it finds when it is loaded.
  INTERFACE_LINK_OPTIONS $<$<PLATFORM_ID:Linux>:LINKER:--allow-shlib-undefined>)

add_executable(run_onnx run.cpp)
target_link_libraries(run_onnx PRIVATE example_kernels opwright::onnxruntime onnxruntime_cpp)
add_dependencies(examples run_onnx)
