cmake_minimum_required(VERSION 3.25)
project(my_ops LANGUAGES CXX)

find_package(opwright REQUIRED)

if(SKBUILD)
  # The wheel's library links no framework, so it serves every version of each.
  opwright_add_library(my_ops SOURCES ops.cpp)
  install(TARGETS my_ops LIBRARY DESTINATION my_ops)
else()
  opwright_add_library(my_ops SOURCES ops.cpp HOSTS torch)

  find_package(GTest REQUIRED)
  add_executable(ops_test ops_test.cpp)
  target_link_libraries(ops_test PRIVATE my_ops opwright::testing GTest::gtest_main)
  enable_testing()
  add_test(NAME ops_test COMMAND ops_test)
endif()
