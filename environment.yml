# The development environment that ./dev creates. Python-only tools are in requirements-dev.txt.
name: opwright
channels:
  - conda-forge
  - nodefaults
dependencies:
  - python=3.13
  - pytorch-cpu=2.14
  - numpy
  - cmake>=3.25
  - ninja
  - ccache
  - gtest
  - libhwy>=1.4
  - pkg-config
  - onnxruntime-cpp=*=*cpu
  - actionlint
  - pip
