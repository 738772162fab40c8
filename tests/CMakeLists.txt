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

# Runs a test of add_pytest again, as <name>_<adapter>, with portable ops in that adapter of PyTorch.
function(repeat_with_adapter name adapter label)
  if(NOT TARGET python_package OR NOT TEST ${name})
    return()
  endif()
  get_test_property(${name} ENVIRONMENT environment)
  add_test(NAME ${name}_${adapter} COMMAND ${Python_EXECUTABLE} -m pytest ${ARGN} -m "not slow")
  set_tests_properties(${name}_${adapter} PROPERTIES LABELS ${label}
    WORKING_DIRECTORY ${CMAKE_CURRENT_SOURCE_DIR}
    ENVIRONMENT "${environment};OPWRIGHT_TORCH_HOST=${adapter}")
endfunction()

# Like add_pytest, for tests that need JAX and the Python package. Without them, the test says so.
execute_process(COMMAND ${Python_EXECUTABLE} -c "import importlib.util as u; u.find_spec('jax').name"
                RESULT_VARIABLE lacks_jax ERROR_QUIET)
function(add_pytest_with_jax name)
  if(TARGET python_package AND NOT lacks_jax)
    add_pytest(${name})
  else()
    add_test(NAME ${name} COMMAND ${CMAKE_COMMAND} -E echo "skipped: it needs JAX and OPWRIGHT_PYTHON")
    set_tests_properties(${name} PROPERTIES SKIP_REGULAR_EXPRESSION skipped)
  endif()
endfunction()

foreach(folder core core/compile_errors core/fuzz
               devices/cuda devices/emulator devices/gpu devices/simulated
               examples/llama examples/programs examples/tuned examples/whisper
               harness
               hosts/dlpack hosts/kernels hosts/onnxruntime hosts/torch hosts/torch_extension
               hosts/xla hosts/all
               kernels
               python python_ops
               shipping/install shipping/manual shipping/releases shipping/wheels
               signatures)
  add_subdirectory(${folder})
endforeach()
