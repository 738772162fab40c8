# Installs TVM's compiler, runs its example, and tests its kernels in every host.
use_environment
build python_package
[[ -d $dev_dir/tvm ]] ||
  python -m pip install --quiet --root-user-action ignore --no-deps --target "$dev_dir/tvm" apache-tvm
export PYTHONPATH=$PYTHONPATH:$dev_dir/tvm
python examples/tvm_kernel/axpy.py
python -m pytest tests/python_ops/test_tvm.py "$@"
