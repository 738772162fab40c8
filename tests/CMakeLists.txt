find_package(Python REQUIRED COMPONENTS Interpreter)
include(FetchContent)
FetchContent_Declare(googletest GIT_REPOSITORY https://github.com/google/googletest GIT_TAG v1.17.0
                     GIT_SHALLOW ON SYSTEM FIND_PACKAGE_ARGS NAMES GTest)
set(INSTALL_GTEST OFF)
FetchContent_MakeAvailable(googletest)

# Tests check behaviour, and the optimiser would take most of their build time.
set(CMAKE_CXX_FLAGS_RELEASE -O0)

# add_gtest(<name> SOURCES <file>... [LIBRARIES <target>...]) builds and runs test_<name>.
function(add_gtest name)
  cmake_parse_arguments(PARSE_ARGV 1 arg "" "" "SOURCES;LIBRARIES")
  add_executable(test_${name} ${arg_SOURCES})
  target_include_directories(test_${name} PRIVATE ${PROJECT_SOURCE_DIR}/tests)
  target_link_libraries(test_${name} PRIVATE opwright::opwright GTest::gmock_main ${arg_LIBRARIES})
  # conda's GoogleTest may need a newer libstdc++ than the compiler's, and brings it along.
  target_link_options(test_${name} PRIVATE $<$<PLATFORM_ID:Linux>:LINKER:--allow-shlib-undefined>)
  add_test(NAME ${name} COMMAND test_${name})
endfunction()

# add_pytest(<name> <argument>...) runs pytest in the current source folder. Tests that are marked
# slow become <name>_slow, which only ./dev matrix runs.
function(add_pytest name)
  set(pytest ${Python_EXECUTABLE} -m pytest ${ARGN})
  add_test(NAME ${name} COMMAND ${pytest} -m "not slow")
  add_test(NAME ${name}_slow COMMAND ${pytest} -m slow)
  set_tests_properties(${name} ${name}_slow PROPERTIES
    WORKING_DIRECTORY ${CMAKE_CURRENT_SOURCE_DIR}
    ENVIRONMENT "OPWRIGHT_BUILD_DIR=${PROJECT_BINARY_DIR};PYTHONPATH=${PROJECT_BINARY_DIR}/python;CXX=${CMAKE_CXX_COMPILER}")
  # pytest's status 5 says that no test is marked slow.
  set_tests_properties(${name}_slow PROPERTIES LABELS slow SKIP_RETURN_CODE 5)
endfunction()

# Likewise, for tests that need JAX and the Python package. Without them, the test says so.
function(add_pytest_with_jax name)
  if(TARGET python_package AND TARGET opwright::xla)
    add_pytest(${name})
  else()
    add_test(NAME ${name} COMMAND ${CMAKE_COMMAND} -E echo "skipped: it needs JAX and OPWRIGHT_PYTHON")
    set_tests_properties(${name} PROPERTIES SKIP_REGULAR_EXPRESSION skipped)
  endif()
endfunction()

foreach(folder core core/compile_errors core/fuzz
               devices/emulator devices/simulated
               examples/llama examples/programs examples/tuned examples/whisper
               harness
               hosts/dlpack hosts/kernels hosts/onnxruntime hosts/torch hosts/xla hosts/all
               kernels
               python
               shipping/install shipping/manual shipping/releases
               signatures)
  add_subdirectory(${folder})
endforeach()
