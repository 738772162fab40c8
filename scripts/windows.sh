# Cross-builds for Windows with MinGW, and runs the tests under Wine. It installs Debian's packages.
use_environment
compiler=x86_64-w64-mingw32-g++-posix
if ! command -v $compiler >/dev/null || ! command -v wine >/dev/null || [[ ! -d /usr/src/googletest ]]; then
  apt-get install --yes g++-mingw-w64-x86-64-posix wine wine64 googletest
fi

windows=$dev_dir/windows
if [[ ! -f $windows/.ready ]]; then
  rm -rf "$windows"
  CONDA_OVERRIDE_WIN=10 "$(conda_tool)" create --yes --quiet --prefix "$windows/python" \
    --platform win-64 --override-channels -c conda-forge python=3.13
  install=(python -m pip install --quiet --root-user-action ignore --only-binary :all:
    --target "$windows/python/Lib/site-packages" --platform win_amd64 --python-version 3.13)
  "${install[@]}" colorama numpy onnx onnxruntime pytest filelock fsspec jinja2 networkx setuptools sympy typing-extensions
  "${install[@]}" --no-deps torch # pip would choose its dependencies for Linux.
  # Wine's WMI would hang Python's `platform`.
  echo 'import sys; sys.modules["_wmi"] = None' >"$windows/python/Lib/site-packages/wine.pth"
  WINEPREFIX=$windows/wine WINEDEBUG=-all winecfg -v win10
  touch "$windows/.ready"
fi
export WINEPREFIX=$windows/wine WINEDEBUG=-all WINEPATH=$windows/python/Library/bin
export WINEDLLOVERRIDES=ucrtbase,msvcp140,msvcp140_1,vcruntime140,vcruntime140_1=n,b
export KMP_AFFINITY=disabled # PyTorch's OpenMP would ask for NUMA nodes, which Wine cannot tell.

cmake -S tests/systems -B build/windows -G Ninja -Wno-deprecated -DCMAKE_SYSTEM_NAME=Windows -DOPWRIGHT_CUDA=OFF \
  -DCMAKE_C_COMPILER=${compiler/g++/gcc} -DCMAKE_CXX_COMPILER=$compiler -DCMAKE_CXX_FLAGS="-O1 -static" \
  -DGOOGLETEST=/usr/src/googletest -DPYTHON="$windows/python" \
  -DNANOBIND="$(python -m nanobind --include_dir)/.."
cmake --build build/windows
cp -r python/opwright/. build/windows/opwright

wine build/windows/test_core.exe --gtest_brief=1
OPWRIGHT_BUILD_DIR=build/windows PYTHONPATH=build/windows wine "$windows/python/python.exe" \
  -m pytest tests/systems "$@" </dev/null 2>&1 | cat
