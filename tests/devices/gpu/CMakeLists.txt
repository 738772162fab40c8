add_pytest(gpu_stages test_stages.py)
