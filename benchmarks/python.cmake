if(NOT TARGET python_package)
  return()
endif()
find_package(Python REQUIRED COMPONENTS Interpreter)
execute_process(
  COMMAND ${Python_EXECUTABLE} -c
          "import importlib.util as u; print(u.find_spec('tvm_ffi').submodule_search_locations[0])"
  OUTPUT_VARIABLE tvm_ffi_dir OUTPUT_STRIP_TRAILING_WHITESPACE COMMAND_ERROR_IS_FATAL ANY)
find_library(TVM_FFI_LIBRARY tvm_ffi PATHS ${tvm_ffi_dir}/lib NO_DEFAULT_PATH REQUIRED)

add_library(tvm_ffi_add SHARED tvm_ffi_add.cpp)
target_compile_features(tvm_ffi_add PRIVATE cxx_std_20)
target_include_directories(tvm_ffi_add SYSTEM PRIVATE ${tvm_ffi_dir}/include)
target_link_libraries(tvm_ffi_add PRIVATE ${TVM_FFI_LIBRARY})
add_dependencies(benchmarks python_package tvm_ffi_add)
