# Formulas, rows, sums and maths. Their vector code exists only in an optimised build.
set(CMAKE_CXX_FLAGS_RELEASE -O2)

add_gtest(maths SOURCES maths_test.cpp)
target_compile_options(test_maths PRIVATE -fno-math-errno)
foreach(vectors baseline avx2)
  add_test(NAME maths_${vectors} COMMAND test_maths)
  set_tests_properties(maths_${vectors} PROPERTIES ENVIRONMENT OPWRIGHT_VECTORS=${vectors})
endforeach()

opwright_add_library(formula_ops SOURCES formulas.cu grids.cu rows.cu rowwise.cu sums.cu)
add_pytest_with_jax(kernels)
repeat_with_adapter(kernels full slow)
