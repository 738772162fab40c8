# Checks and times the examples on this machine's GPU, with the PyTorch that is installed.
# It uses no network and not the development environment. Arguments go to pytest.
python=${PYTHON:-python3}
PATH=$PATH:${CUDA_HOME:-/usr/local/cuda}/bin
device=$("$python" tests/devices/gpu/hardware.py)
export OPWRIGHT_BUILD_DIR=$PWD/build/gpu PYTHONPATH=$PWD/build/gpu/python${PYTHONPATH:+:$PYTHONPATH}

options=(-DOPWRIGHT_CUDA=OFF)
targets=(examples_torch)
if [[ $device == cuda ]]; then
  options=(-DOPWRIGHT_CUDA=ON -DCMAKE_CUDA_ARCHITECTURES=native -DCMAKE_CUDA_FLAGS=-lineinfo
    -DCMAKE_PROJECT_opwright_INCLUDE="$PWD/tests/devices/cuda/checks.cmake")
  targets+=(cuda_checks signature_ops)
fi
# Only the tests of other frameworks need the Python package.
if "$python" -c "import nanobind" 2>/dev/null; then
  options+=(-DOPWRIGHT_PYTHON=ON)
  targets+=(examples_portable python_package)
else
  echo "Skipped the tests of the stable adapter, CuPy, ONNX Runtime and JAX: they need nanobind."
  set -- --ignore=tests/devices/gpu/test_{cupy,runtimes,stable_adapter}.py "$@"
fi
cmake -S . -B "$OPWRIGHT_BUILD_DIR" -DPython_EXECUTABLE="$(command -v "$python")" \
  -DCMAKE_DISABLE_FIND_PACKAGE_hwy=ON "${options[@]}"
cmake --build "$OPWRIGHT_BUILD_DIR" --parallel "${CMAKE_BUILD_PARALLEL_LEVEL:-$cores}" \
  --target "${targets[@]}"

# Each step runs even if one before it failed, since time on a GPU is scarce.
status=0
"$python" -m pytest tests/devices/gpu "$@" || status=1
if [[ $device == cuda ]] && command -v compute-sanitizer >/dev/null; then
  for tool in memcheck racecheck; do
    # Without PyTorch's cache, each tensor is an allocation whose end the tool knows.
    PYTORCH_NO_CUDA_MEMORY_CACHING=1 compute-sanitizer --tool $tool --error-exitcode 1 \
      --kernel-name kns=examples --kernel-name kns=opwright \
      "$python" -m pytest tests/devices/gpu/test_examples.py -k "test_matches_the_cpu" || status=1
  done
elif [[ $device == cuda ]]; then
  echo "Skipped compute-sanitizer: it is not on the PATH."
elif [[ $device == mps ]]; then
  MTL_SHADER_VALIDATION=1 MTL_SHADER_VALIDATION_REPORT_TO_STDERR=1 \
    MTL_SHADER_VALIDATION_ABORT_ON_FAULT=1 \
    "$python" -m pytest tests/devices/gpu/test_examples.py -k "test_matches_the_cpu" || status=1
fi
"$python" benchmarks/gpu.py "$device" || status=1
exit $status
