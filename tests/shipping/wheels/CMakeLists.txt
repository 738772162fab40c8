add_pytest_with_jax(wheels)
