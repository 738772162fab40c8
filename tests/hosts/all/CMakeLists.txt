opwright_add_library(gradient_ops SOURCES gradient_ops.cpp)
add_pytest_with_jax(all_hosts)
repeat_with_adapter(all_hosts full slow)
