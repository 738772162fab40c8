# Runs the slow tests, then other versions. Name any of: slow oldest minimums newest extension clang venv.
system_path=$PATH

# Builds and runs the tests that depend on PyTorch's version, with the PyTorch of environment $1.
test_pytorch() {
  local python=$matrix_dir/$1/bin/python folder=build/$1 root
  root=$("$python" -c 'import os, sys, torch; d = os.path.dirname(torch.__file__)
print(d if os.path.exists(d + "/include/ATen") else sys.prefix)')
  "$python" -c 'import torch; print("== PyTorch", torch.__version__)'
  # Only this environment may be on the run-time path of the test programs.
  CMAKE_PREFIX_PATH=$matrix_dir/$1 Python_ROOT_DIR=$matrix_dir/$1 cmake --preset dev -B "$folder" \
    -DPython_EXECUTABLE="$python" -DOPWRIGHT_TORCH_ROOT="$root" -DOPWRIGHT_PYTHON=OFF \
    -DOPWRIGHT_BENCHMARKS=OFF
  cmake --build "$folder" --target examples_torch tests/hosts/torch/all tests/harness/all \
    tests/devices/simulated/all -- -k 0
  ctest --test-dir "$folder" --output-on-failure -R '^(torch|harness|devices)' -E stable -LE slow
  # These load the very library and package that the default PyTorch is tested with.
  "$python" -m pytest -m "not slow" tests/python/test_{one_binary,torch,distributed}.py \
    -k "not library_with_the_host"
  "$python" -m pytest tests/hosts/torch_extension
  OPWRIGHT_BUILD_DIR=$PWD/$folder OPWRIGHT_TORCH_HOST=stable "$python" -m pytest -m "not slow" \
    tests/hosts/torch/test_{calls,mutation,autograd,forward_mode,vmap,autocast,tools,compile}.py
}

# Installs the package in environment $1, and runs pytest there with the further arguments.
test_installed() {
  local python=$matrix_dir/$1/bin/python
  "$python" -m pip install --quiet --root-user-action ignore --force-reinstall --no-deps .
  PYTHONPATH='' "$python" -m pytest -m "not slow" "${@:2}"
}

# Builds and runs the tests of ./dev test in the folder $1. Further arguments go to CMake.
test_in() {
  cmake --preset dev -B "$@"
  cmake --build "$1" -- -k 0
  ctest --test-dir "$1" --output-on-failure -LE slow
}

# Does what ./dev test does on a machine without conda.
test_without_conda() (
  conda_tool() { false; }
  PATH=$system_path dev_dir=$matrix_dir/venv
  unset CMAKE_CXX_COMPILER_LAUNCHER CMAKE_CUDA_COMPILER_LAUNCHER
  use_environment
  python -c 'import sys, torch; print("== Python", sys.version, "PyTorch", torch.__version__)'
  test_in build/venv
)

use_environment
for part in ${*:-slow oldest minimums newest extension clang venv}; do
  case $part in
    slow)
      build
      if [[ $(uname -sm) == "Linux x86_64" ]]; then
        prepare mxnet "python=3.10 pip" "mxnet==1.9.1 numpy<1.24 scikit-build-core nanobind"
        "$matrix_dir/mxnet/bin/python" -m pip install --quiet --root-user-action ignore \
          --force-reinstall --no-build-isolation .
        export OPWRIGHT_MXNET_PYTHON=$matrix_dir/mxnet/bin/python
      fi
      ctest --test-dir build/dev --output-on-failure -L slow
      ;;
    oldest)
      build examples_portable python_package stable_extension tests/hosts/dlpack/all
      prepare oldest "$torch_tests_conda pytorch-cpu=2.10" "$torch_tests_pip"
      test_pytorch oldest
      ;;
    minimums)
      build
      prepare python-3.10 "python=3.10 pip" "pytest ml_dtypes numpy<2 onnx onnxruntime==1.18.0"
      # NumPy 1 has at most 32 dimensions, this runtime infers no shapes, and this Python's onnx
      # parses no name in quotes.
      test_installed python-3.10 tests/python/test_{cache,numpy}.py \
        tests/hosts/onnxruntime/test_nodes.py -k "not (40 or shape_inference or version or literal)"
      prepare jax-0.10 "python=3.12 pip" "pytest jax==0.10.0 jaxlib==0.10.0"
      test_installed jax-0.10 tests/hosts/xla/test_{calls,transforms}.py tests/hosts/all/test_jax_sharding.py
      prepare nvcc-12.2 "cuda-nvcc=12.2 cuda-cudart-dev cuda-cudart-static cuda-version=12.2"
      cmake -B build/nvcc-12.2 -G Ninja -DCMAKE_BUILD_TYPE=Release -DOPWRIGHT_CUDA=ON \
        -DCMAKE_CUDA_COMPILER="$matrix_dir/nvcc-12.2/bin/nvcc" -DOPWRIGHT_TESTS=OFF \
        -DCMAKE_CUDA_FLAGS=-Werror=all-warnings
      cmake --build build/nvcc-12.2 --target examples_portable
      ;;
    newest)
      build examples_portable python_package stable_extension tests/hosts/dlpack/all
      prepare newest "$torch_tests_conda" "$torch_tests_pip torch"
      test_pytorch newest
      ;;
    extension)
      build python_package
      prepare newest "$torch_tests_conda" "$torch_tests_pip torch"
      "$matrix_dir/newest/bin/python" -m pytest tests/shipping/extension
      ;;
    clang)
      prepare clang "clangxx compiler-rt"
      "$matrix_dir/clang/bin/clang++" --version
      # Inductor cannot precompile a header with the linker's options that this clang adds.
      TORCHINDUCTOR_CPP_CACHE_PRECOMPILE_HEADERS=0 \
        test_in build/clang -DCMAKE_CXX_COMPILER="$matrix_dir/clang/bin/clang++"
      ;;
    venv) test_without_conda ;;
    *) echo "./dev matrix has no part $part" >&2 && exit 2 ;;
  esac
done
