add_pytest(nvcc test_compiles.py)
