opwright_add_library(signature_ops SOURCES ops.cu)
add_pytest_with_jax(signatures)
repeat_with_adapter(signatures full slow)
