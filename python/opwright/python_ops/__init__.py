"""Ops that are declared in Python. Their kernels are Python functions, or those of tvm-ffi."""
