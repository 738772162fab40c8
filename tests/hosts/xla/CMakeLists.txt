add_pytest_with_jax(xla)

find_path(XLA_INCLUDE_DIR xla/ffi/api/c_api.h HINTS ${Python_SITEARCH}/jaxlib/include)
if(XLA_INCLUDE_DIR)
  add_gtest(xla_api SOURCES test_api.cpp)
  target_include_directories(test_xla_api SYSTEM PRIVATE ${XLA_INCLUDE_DIR})
endif()
