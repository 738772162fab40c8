# The functions that ./dev's tasks share.

dev_dir=${OPWRIGHT_DEV_DIR:-${XDG_CACHE_HOME:-$HOME/.cache}/opwright-dev}
matrix_dir=$dev_dir/matrix
# What the tests of another version of PyTorch need beside it.
torch_tests_conda="python=3.13 pip numpy gtest libhwy"
torch_tests_pip="pytest setuptools ml_dtypes apache-tvm-ffi scikit-build-core auditwheel patchelf"
cores=$(getconf _NPROCESSORS_ONLN)

# Prints the first conda-like tool on the PATH.
conda_tool() {
  command -v micromamba || command -v mamba || command -v conda
}

create_environment() {
  local prefix=$1 tool
  echo "Setting up $prefix" >&2
  rm -rf "$prefix"
  if tool=$(conda_tool); then
    "$tool" env create --yes --quiet --prefix "$prefix" --file environment.yml >&2
  else
    python3 -m venv "$prefix"
    "$prefix/bin/python" -m pip install --quiet torch numpy cmake ninja
  fi
  "$prefix/bin/python" -m pip install --quiet --root-user-action ignore -r requirements-dev.txt
}

# Puts the environment at $1 first for this script and all that it starts.
activate() {
  export PATH=$1/bin:$PATH CMAKE_PREFIX_PATH=$1 Python_ROOT_DIR=$1
  export CMAKE_BUILD_PARALLEL_LEVEL=${CMAKE_BUILD_PARALLEL_LEVEL:-$cores}
  export CTEST_PARALLEL_LEVEL=${CTEST_PARALLEL_LEVEL:-$cores}
  if command -v ccache >/dev/null; then
    export CCACHE_DIR=$dev_dir/ccache CCACHE_BASEDIR=$PWD
    export CMAKE_CXX_COMPILER_LAUNCHER=ccache CMAKE_CUDA_COMPILER_LAUNCHER=ccache
  fi
}

# Activates the development environment, and creates it first if its lists have changed.
use_environment() {
  local prefix=$dev_dir/env wanted
  wanted=$(cat environment.yml requirements-dev.txt | cksum)
  if [[ $(cat "$prefix/.opwright-lists" 2>/dev/null) != "$wanted" ]]; then
    create_environment "$prefix"
    echo "$wanted" >"$prefix/.opwright-lists"
  fi
  activate "$prefix"
  export OPWRIGHT_BUILD_DIR=$PWD/build/dev PYTHONPATH=$PWD/build/dev/python:$PWD/examples
}

# Builds the given targets, or all of them.
build() {
  [[ -f build/dev/build.ninja ]] || cmake --preset dev
  cmake --build --preset dev ${1:+--target "$@"}
}

# Creates the environment $matrix_dir/$1 from conda-forge's packages $2 and PyPI's $3, unless it is
# there.
prepare() {
  local prefix=$matrix_dir/$1 tool
  [[ $(cat "$prefix/.opwright-lists" 2>/dev/null) == "$*" ]] && return
  tool=$(conda_tool) || { echo "This task needs micromamba, mamba or conda" >&2 && exit 1; }
  rm -rf "$prefix"
  # shellcheck disable=SC2086
  "$tool" create --yes --quiet --prefix "$prefix" --override-channels -c conda-forge $2 ||
    { echo "conda-forge cannot provide $2" >&2 && exit 1; }
  # shellcheck disable=SC2086
  [[ -z ${3:-} ]] || "$prefix/bin/python" -m pip install --quiet --root-user-action ignore $3
  echo "$*" >"$prefix/.opwright-lists"
}
