include(CheckCXXSourceCompiles)

# Adds a target that builds whatever links it with -fsanitize=<sanitizers>.
function(add_sanitizer name sanitizers)
  set(flags -fsanitize=${sanitizers} -fno-sanitize-recover=all)
  list(JOIN flags " " CMAKE_REQUIRED_FLAGS)
  check_cxx_source_compiles("int main() {}" OPWRIGHT_CAN_${name})
  add_library(${name} INTERFACE)
  if(OPWRIGHT_CAN_${name})
    target_compile_options(${name} INTERFACE ${flags} -g1 -D_GLIBCXX_ASSERTIONS)
    target_link_options(${name} INTERFACE ${flags})
  else()
    message(WARNING "The compiler lacks -fsanitize=${sanitizers}, so the core's tests run without it")
  endif()
endfunction()
add_sanitizer(sanitize_memory address,undefined)
add_sanitizer(sanitize_threads thread)

find_package(Threads REQUIRED)
add_gtest(core
  SOURCES engine_test.cpp signature_test.cpp shape_test.cpp kernel_test.cpp manual_test.cpp
          registry_test.cpp registry_errors_test.cpp registry_rules_test.cpp
  LIBRARIES sanitize_memory Threads::Threads)
# One compilation shares the instrumented templates. The second file is for libraries that span two.
set_target_properties(test_core PROPERTIES UNITY_BUILD ON)
set_source_files_properties(registry_rules_test.cpp PROPERTIES SKIP_UNITY_BUILD_INCLUSION ON)
add_gtest(core_threads SOURCES threads_test.cpp LIBRARIES sanitize_threads Threads::Threads)

add_pytest(core_headers test_headers.py)
