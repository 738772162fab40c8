# See simulated.hpp.
add_library(simulated_devices SHARED ${CMAKE_CURRENT_LIST_DIR}/simulated.cpp)
target_link_libraries(simulated_devices PUBLIC opwright_libtorch)
target_compile_features(simulated_devices PUBLIC cxx_std_20)
target_compile_options(simulated_devices PRIVATE -O0)
