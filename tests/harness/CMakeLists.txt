opwright_add_library(broken_ops SOURCES broken_aten_ops.cpp broken_kernels.cpp ../signatures/ops.cu
                     HOSTS torch)
add_gtest(harness SOURCES harness_test.cpp LIBRARIES opwright::testing broken_ops examples_torch)
add_pytest(harness_python test_opcheck_table.py)
