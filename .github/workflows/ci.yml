name: CI

on:
  push:
    branches: [main]
  pull_request:
  schedule:
    - cron: "17 3 * * 1"
  workflow_dispatch:

permissions:
  contents: read

jobs:
  linux:
    runs-on: ubuntu-latest
    steps:
      - uses: actions/checkout@v4
      - uses: mamba-org/setup-micromamba@v2
      - run: .ci/run

  cuda:
    runs-on: ubuntu-latest
    steps:
      - uses: actions/checkout@v4
      - uses: mamba-org/setup-micromamba@v2
      - name: Install nvcc
        run: |
          micromamba create --yes --prefix "$RUNNER_TEMP/cuda" -c conda-forge cuda-nvcc-impl=13
          echo "$RUNNER_TEMP/cuda/bin" >>"$GITHUB_PATH"
      - run: ./dev cuda

  macos:
    runs-on: macos-latest
    steps:
      - uses: actions/checkout@v4
      - uses: mamba-org/setup-micromamba@v2
      - run: ./dev test

  # This job has never run.
  msvc:
    runs-on: windows-latest
    defaults:
      run:
        shell: pwsh
    steps:
      - uses: actions/checkout@v4
      - uses: actions/checkout@v4
        with:
          repository: google/googletest
          ref: v1.15.2
          path: build/googletest
      - uses: actions/setup-python@v5
        with:
          python-version: "3.13"
      - uses: ilammy/msvc-dev-cmd@v1
      - run: pip install . nanobind ninja numpy onnx onnxruntime pytest torch
      - run: >-
          cmake -S tests/systems -B build/msvc -G Ninja -DCMAKE_BUILD_TYPE=Release -DOPWRIGHT_CUDA=OFF
          -Dgtest_force_shared_crt=ON "-DGOOGLETEST=$PWD/build/googletest" "-DPYTHON=$env:pythonLocation"
          "-DNANOBIND=$(python -m nanobind --include_dir)/.."
      - run: cmake --build build/msvc --target kernels kernels_with_hosts test_core
      - run: build/msvc/test_core.exe
      - run: pytest tests/systems
        env:
          OPWRIGHT_BUILD_DIR: build/msvc

  toolchains:
    if: github.event_name == 'schedule' || github.event_name == 'workflow_dispatch'
    runs-on: ubuntu-latest
    container: debian:12
    strategy:
      fail-fast: false
      matrix:
        task: [hip, windows, macos, tvm, wheels]
    steps:
      - run: apt-get update && apt-get install --yes bzip2 g++ git
      - uses: actions/checkout@v4
      - uses: mamba-org/setup-micromamba@v2
      - run: ./dev ${{ matrix.task }}

  matrix:
    if: github.event_name == 'schedule' || github.event_name == 'workflow_dispatch'
    runs-on: ubuntu-latest
    strategy:
      fail-fast: false
      matrix:
        part: [slow, oldest, newest, clang, venv]
    steps:
      - uses: actions/checkout@v4
      - uses: mamba-org/setup-micromamba@v2
      - run: ./dev matrix ${{ matrix.part }}
