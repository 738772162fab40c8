enable_language(C)
add_library(format1 SHARED format1/library.c)
# A test turns this into $ORIGIN.
target_link_options(format1 PRIVATE LINKER:-rpath,/ORIGIN)
add_library(format_from_the_future SHARED format1/library.c)
target_compile_definitions(format_from_the_future PRIVATE FORMAT_VERSION=1000)

# The tests of the Python package use these ops too.
opwright_add_library(array_test_ops SOURCES ops.cpp)

add_gtest(dlpack SOURCES test_layout.cpp test_module.cpp LIBRARIES ${CMAKE_DL_LIBS})
add_dependencies(test_dlpack format1 format_from_the_future array_test_ops examples_portable
                 signature_ops)
target_compile_definitions(test_dlpack PRIVATE
  FORMAT1="$<TARGET_FILE:format1>"
  FUTURE="$<TARGET_FILE:format_from_the_future>"
  OPS="$<TARGET_FILE:array_test_ops>"
  SIGNATURES="$<TARGET_FILE:signature_ops>"
  EXAMPLES="$<TARGET_FILE:examples_portable>")

# The tests use DLPack's own header, which apache-tvm-ffi ships.
execute_process(
  COMMAND ${Python_EXECUTABLE} -c
          "import importlib.util as u; print(u.find_spec('tvm_ffi').submodule_search_locations[0])"
  OUTPUT_VARIABLE tvm_ffi_dir OUTPUT_STRIP_TRAILING_WHITESPACE COMMAND_ERROR_IS_FATAL ANY)
target_include_directories(test_dlpack SYSTEM PRIVATE ${tvm_ffi_dir}/include)
