# Kernels for the tests of the ONNX Runtime and XLA hosts: with no host, and with both inside.
opwright_add_library(probe_kernels STATIC SOURCES probe.cpp)
file(CONFIGURE OUTPUT empty.cpp CONTENT "")
opwright_add_library(probe SOURCES ${CMAKE_CURRENT_BINARY_DIR}/empty.cpp)
target_link_libraries(probe PRIVATE probe_kernels)

opwright_add_library(probe_hosted SOURCES ${CMAKE_CURRENT_BINARY_DIR}/empty.cpp HOSTS onnxruntime xla)
target_link_libraries(probe_hosted PRIVATE probe_kernels)

# A second library in the same namespace.
opwright_add_library(probe_neighbour SOURCES neighbour.cpp)

# Stands in for the CUDA driver in programs that link it, with the CPU's memory as the GPU's.
add_library(simulated_driver SHARED simulated_driver.cpp)
target_link_libraries(simulated_driver PRIVATE opwright::opwright)
set_target_properties(simulated_driver PROPERTIES OUTPUT_NAME cuda SOVERSION 1
                      LIBRARY_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR})
add_gtest(device_memory SOURCES test_device_memory.cpp LIBRARIES simulated_driver ${CMAKE_DL_LIBS})
