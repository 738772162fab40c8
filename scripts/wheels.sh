# Builds opwright's wheel and the tutorial's once, and runs them with no compiler in new environments.
use_environment
folder=$PWD/build/wheels
use_wheel=$PWD/tests/shipping/wheels/use_wheel.py
rm -rf "$folder"
unset PYTHONPATH
python -m pip wheel --quiet --no-deps --wheel-dir "$folder/dist" .
export OPWRIGHT_CACHE_DIR=$folder/cache

python -m venv "$folder/builder"
"$folder/builder/bin/pip" install --quiet "$(echo "$folder"/dist/opwright-*-abi3-*.whl)[build]"
(cd "$folder" && builder/bin/opwright new my_ops && builder/bin/opwright build my_ops/ops.cu --wheel --name my_ops -o dist)

# The environment $1 has conda-forge's packages $2 and PyPI's $3. The hosts to run follow.
check() {
  prepare "$1" "$2" "$3"
  "$matrix_dir/$1/bin/python" -m venv --system-site-packages "$folder/$1"
  "$folder/$1/bin/python" -m pip install --quiet --no-index --ignore-installed "$folder"/dist/*.whl
  "$folder/$1/bin/python" --version
  env -i OPWRIGHT_CACHE_DIR="$folder/$1/cache" PATH="$folder/$1/bin" python "$use_wheel" "${@:4}"
}
check oldest "$torch_tests_conda pytorch-cpu=2.10" "$torch_tests_pip" torch
check torch-2.14 "python=3.13 pip numpy pytorch-cpu=2.14" "" torch
check newest "$torch_tests_conda" "$torch_tests_pip torch" torch
check python-3.12 "python=3.12 pip numpy" "" numpy
check no-torch "python=3.14 pip numpy" "jax onnx onnxruntime" numpy jax onnxruntime
