# Compiles the CUDA kernels for sm_75, sm_80 and sm_90, and checks what can be without a GPU.
if ! command -v nvcc >/dev/null; then
  echo "Skipped: there is no nvcc on the PATH, so no CUDA code was compiled."
  return
fi
use_environment
build python_package
export OPWRIGHT_BUILD_DIR=$PWD/build/cuda
# A register spill fails the build. ptxas prints each kernel's registers as it goes.
export CUDAFLAGS="-Xptxas=--verbose,--warn-on-spills,--warning-as-error"
cmake --preset dev -B "$OPWRIGHT_BUILD_DIR" -DOPWRIGHT_CUDA=ON -DCMAKE_CUDA_FLAGS="$CUDAFLAGS" \
  -DCMAKE_CUDA_ARCHITECTURES="75-real;80-real;90" -DCMAKE_PROJECT_opwright_INCLUDE="$PWD/tests/devices/cuda/checks.cmake" \
  -DOPWRIGHT_TESTS=OFF -DOPWRIGHT_BENCHMARKS=OFF -DOPWRIGHT_PYTHON=OFF
cmake --build "$OPWRIGHT_BUILD_DIR" --target examples_portable examples_torch cuda_checks formula_ops signature_ops simulated_devices |
  tee "$OPWRIGHT_BUILD_DIR/build.log" | { grep --line-buffered -v -e '^ptxas info' -e ' 0 bytes spill stores' || true; }
oldest=$dev_dir/cmake-3.25.0
[[ -d $oldest ]] ||
  python -m pip install --quiet --root-user-action ignore --target "$oldest" cmake==3.25.0
if ! command -v cuobjdump >/dev/null; then
  [[ -d $dev_dir/cuobjdump ]] || python -m pip install --quiet --root-user-action ignore \
    --target "$dev_dir/cuobjdump" nvidia-cuda-cuobjdump nvidia-cuda-nvdisasm
  PATH=$PATH:$(dirname "$(find "$dev_dir/cuobjdump" -type f -name cuobjdump)")
fi
OPWRIGHT_OLDEST_CMAKE=$oldest/cmake/data/bin/cmake python -m pytest tests/devices/cuda "$@"
