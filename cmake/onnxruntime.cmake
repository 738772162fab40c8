# Adds opwright::onnxruntime. The host needs neither the runtime's headers nor its library.
_opwright_add_host(onnxruntime opwright/hosts/onnxruntime/host.hpp)
target_compile_definitions(opwright_onnxruntime PUBLIC OPWRIGHT_SEPARATE_ONNXRUNTIME_HOST)
target_link_libraries(opwright_onnxruntime PRIVATE ${CMAKE_DL_LIBS})
