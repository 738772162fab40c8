find_package(Threads REQUIRED)

set(random_ops ${CMAKE_CURRENT_BINARY_DIR}/random_ops.cpp)
add_custom_command(OUTPUT ${random_ops} DEPENDS random_signatures.py
                   COMMAND ${Python_EXECUTABLE} ${CMAKE_CURRENT_SOURCE_DIR}/random_signatures.py
                           ${random_ops})

opwright_add_library(torch_test_ops HOSTS torch SOURCES
  aten_ops.cpp derivative_kernels.cpp portable_kernels.cpp schema_ops.cpp suspect_ops.cpp
  ${random_ops})
# These three then read PyTorch's headers once.
set_target_properties(torch_test_ops PROPERTIES UNITY_BUILD ON UNITY_BUILD_MODE GROUP)
set_source_files_properties(aten_ops.cpp suspect_ops.cpp ${random_ops} PROPERTIES UNITY_GROUP aten)
# Two more libraries in the same namespace, one of which is wrong in several ways.
opwright_add_library(torch_first HOSTS torch SOURCES first_library.cpp)
opwright_add_library(torch_second HOSTS torch SOURCES second_library.cpp)
opwright_add_library(torch_adopted HOSTS torch SOURCES adopted_ops.cpp)
opwright_add_library(torch_plugin HOSTS torch SOURCES plugin_library.cpp)
add_library(other_version MODULE other_version.cpp)

add_gtest(torch SOURCES torch_test.cpp LIBRARIES opwright::torch example_kernels Threads::Threads)
add_pytest(torch_calls test_schema.py test_types.py test_calls.py test_mutation.py test_libraries.py
           test_stress.py test_suspect_ops.py test_adoption.py)
add_pytest(torch_transforms test_autograd.py test_forward_mode.py test_vmap.py test_autocast.py)
add_pytest(torch_compile test_compile.py test_tools.py)
repeat_with_adapter(torch_calls stable quick test_calls.py test_mutation.py test_autograd.py
                    test_forward_mode.py test_vmap.py test_autocast.py test_tools.py)
repeat_with_adapter(torch_compile stable slow test_compile.py test_stress.py)
