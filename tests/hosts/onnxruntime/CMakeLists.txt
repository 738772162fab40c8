if(TARGET python_package)
  add_pytest(onnxruntime)
endif()

if(TARGET onnxruntime_cpp)
  add_gtest(onnxruntime_cpp SOURCES test_api.cpp test_program.cpp
            LIBRARIES opwright::onnxruntime onnxruntime_cpp probe_kernels simulated_driver)
  target_compile_definitions(test_onnxruntime_cpp PRIVATE
                             NEIGHBOUR_LIBRARY="$<TARGET_FILE:probe_neighbour>")
  add_dependencies(test_onnxruntime_cpp probe_neighbour)
else()
  add_test(NAME onnxruntime_cpp COMMAND ${CMAKE_COMMAND} -E echo
           "skipped: ONNX Runtime's headers and library (onnxruntime-cpp) were not found")
  set_tests_properties(onnxruntime_cpp PROPERTIES SKIP_REGULAR_EXPRESSION skipped)
endif()
repeat_with_adapter(onnxruntime full slow test_export.py)
