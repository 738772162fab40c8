# Adds opwright::xla. The host needs neither XLA's headers nor its library.
_opwright_add_host(xla opwright/hosts/xla/host.hpp)
target_compile_definitions(opwright_xla PUBLIC OPWRIGHT_SEPARATE_XLA_HOST)
target_link_libraries(opwright_xla PRIVATE ${CMAKE_DL_LIBS})
