# Compiles the portable examples for AMD's gfx90a and gfx942, and checks their device code.
use_environment
prepare hip "hip-runtime-amd=6.3.3 rocm-device-libs=6.4.3 clangxx=19 clang-tools=19 lld=19 llvm-tools=19"
export ROCM_PATH=$matrix_dir/hip

# conda-forge has no headers for HIP. Debian's call one function that newer device libraries lack.
if [[ ! -d $ROCM_PATH/include/hip ]]; then
  download=$(mktemp -d)
  (cd "$download" && apt-get download libamdhip64-dev && dpkg --extract ./*.deb .)
  perl -0pi -e 's/extern "C" __device__ void\s+(__atomic_work_item_fence\(.*?\));/
static inline __device__ void $1 { __builtin_amdgcn_fence(__ATOMIC_SEQ_CST, ""); }/' \
    "$download/usr/include/hip/amd_detail/device_library_decls.h"
  mkdir -p "$ROCM_PATH/share/hip"
  cp "$download/usr/share/hip/version" "$ROCM_PATH/share/hip"
  mv "$download/usr/include/hip" "$ROCM_PATH/include"
  rm -r "$download"
fi

export HIPCXX=$ROCM_PATH/bin/clang++ HIP_DEVICE_LIB_PATH=$ROCM_PATH/lib/amdgcn/bitcode
build python_package
cmake --preset dev -B build/hip -DOPWRIGHT_HIP=ON -DCMAKE_HIP_ARCHITECTURES="gfx90a;gfx942" \
  -DCMAKE_HIP_COMPILER_ROCM_ROOT="$ROCM_PATH" -DCMAKE_PREFIX_PATH="$ROCM_PATH" \
  -DCMAKE_HIP_COMPILER_LAUNCHER="${CMAKE_CXX_COMPILER_LAUNCHER:-}" -DCMAKE_DISABLE_FIND_PACKAGE_hwy=ON \
  -DOPWRIGHT_TESTS=OFF -DOPWRIGHT_BENCHMARKS=OFF -DOPWRIGHT_PYTHON=OFF
cmake --build build/hip --target examples_portable
OPWRIGHT_HIP_BUILD_DIR=$PWD/build/hip python -m pytest tests/devices/hip "$@"
