opwright_add_library(broken_ops SOURCES broken_aten_ops.cpp broken_kernels.cpp ../signatures/ops.cu
                     HOSTS torch)
add_gtest(harness SOURCES harness_test.cpp LIBRARIES opwright::testing broken_ops examples_torch)
add_pytest(harness_python test_opcheck_table.py)

if(TARGET python_package)
  add_library(unported_ops SHARED unported_ops.cpp)
  target_link_libraries(unported_ops PRIVATE opwright_libtorch)
  target_compile_features(unported_ops PRIVATE cxx_std_20)
  add_pytest(checks_from_python test_check.py test_benchmark.py test_off_device.py)
endif()
