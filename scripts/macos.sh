# Cross-builds kernels, the Python package and all hosts but PyTorch's full one for macOS on arm64.
use_environment
prepare macos "python=3.13 pip llvm-tools" ziglang
zig=$matrix_dir/macos/bin/python

mkdir -p build/macos
# Zig links no bundles, and dlopen takes a dynamic library too.
printf '#!/bin/bash\nexec %q -m ziglang c++ -target aarch64-macos.13.3 "${@/#-bundle/-dynamiclib}"\n' \
  "$zig" >build/macos/c++
chmod +x build/macos/c++
# Python's headers for Linux describe the same limited API.
ln -sfn "$(python -c 'import sysconfig; print(sysconfig.get_path("include"))')" build/macos/include

PATH=$matrix_dir/macos/bin:$PATH cmake -S tests/systems -B build/macos -G Ninja -DCMAKE_SYSTEM_NAME=Darwin \
  -DCMAKE_CXX_COMPILER="$PWD/build/macos/c++" -DCMAKE_CXX_FLAGS=-O1 -DOPWRIGHT_CUDA=OFF \
  -DCMAKE_AR="$matrix_dir/macos/bin/llvm-ar" -DCMAKE_RANLIB="$matrix_dir/macos/bin/llvm-ranlib" \
  -DCMAKE_CXX_COMPILER_LAUNCHER= -DCMAKE_CXX_LINK_DEPENDS_USE_LINKER=OFF -DPYTHON="$PWD/build/macos" \
  -DNANOBIND="$(python -m nanobind --include_dir)/.."
cmake --build build/macos

exports() {
  local symbols
  symbols=$("$matrix_dir/macos/bin/llvm-nm" --arch arm64 --extern-only --defined-only "build/macos/$1")
  for symbol in "${@:2}"; do grep -q " _$symbol\$" <<<"$symbols" || { echo "$1 lacks $symbol" && exit 1; }; done
  echo "$1 is for arm64, and exports ${*:2}"
}
exports libkernels.dylib opwright_registry_v1
exports libkernels_with_hosts.dylib opwright_registry_v1 RegisterCustomOps opwright_xla_cpu
exports opwright/_native.so PyInit__native
exports opwright/libonnx_bridge.so RegisterCustomOps
exports opwright/libxla_host.so opwright_xla_cpu
