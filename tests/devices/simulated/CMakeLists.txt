if(NOT TARGET opwright::torch)
  return()
endif()

include(simulated.cmake)
add_gtest(devices SOURCES test_devices.cpp LIBRARIES opwright::testing simulated_devices)
# It defines what PyTorch itself has on macOS.
if(NOT APPLE)
  target_sources(test_devices PRIVATE test_metal_launch.cpp)
endif()
