# A project outside opwright, which gets it in the way that WAY names.
cmake_minimum_required(VERSION 3.25)
project(outside LANGUAGES CXX)

if(WAY STREQUAL "find_package")
  find_package(opwright REQUIRED)
elseif(WAY STREQUAL "add_subdirectory")
  add_subdirectory(${FROM} opwright)
else()
  include(FetchContent)
  FetchContent_Declare(opwright GIT_REPOSITORY ${FROM} GIT_TAG main)
  FetchContent_MakeAvailable(opwright)
endif()

opwright_add_library(portable_ops SOURCES ops.cpp)

opwright_add_library(my_ops SOURCES ops.cpp HOSTS torch)

opwright_add_library(archived_ops STATIC SOURCES ops.cpp)
add_executable(app app.cpp)
target_link_libraries(app PRIVATE archived_ops opwright::torch)

add_executable(app_shared app.cpp)
target_link_libraries(app_shared PRIVATE my_ops opwright::torch)
