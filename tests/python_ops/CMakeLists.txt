opwright_add_library(prototyped_ops SOURCES prototyped.cpp)

# A function with the calling convention of tvm-ffi, which TVM has not compiled.
add_library(ffi_function MODULE ffi_function.cpp)
target_compile_features(ffi_function PRIVATE cxx_std_20)
target_include_directories(ffi_function SYSTEM PRIVATE ${Python_SITEARCH}/tvm_ffi/include)
target_link_libraries(ffi_function PRIVATE ${Python_SITEARCH}/tvm_ffi/lib/libtvm_ffi${CMAKE_SHARED_LIBRARY_SUFFIX})

add_pytest_with_jax(python_ops)
repeat_with_adapter(python_ops full slow)
