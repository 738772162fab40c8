# Formulas, rows and maths. Their vector code exists only in an optimised build.
set(CMAKE_CXX_FLAGS_RELEASE -O2)

add_gtest(maths SOURCES maths_test.cpp)
target_compile_options(test_maths PRIVATE -fno-math-errno)
foreach(vectors baseline avx2)
  add_test(NAME maths_${vectors} COMMAND test_maths)
  set_tests_properties(maths_${vectors} PROPERTIES ENVIRONMENT OPWRIGHT_VECTORS=${vectors})
endforeach()

opwright_add_library(formula_ops SOURCES formulas.cu rows.cu)
if(TARGET python_package AND TARGET opwright::xla)
  add_pytest(kernels)
else()
  add_test(NAME kernels COMMAND ${CMAKE_COMMAND} -E echo "skipped: it needs JAX and OPWRIGHT_PYTHON")
  set_tests_properties(kernels PROPERTIES SKIP_REGULAR_EXPRESSION skipped)
endif()
