# Hand-written GPU kernels. Metal source is only text until it runs, so it is built everywhere.
set(metal_sources
  addition/metal/add.cpp
  attention/metal/attention.cpp
  grayscale/metal/grayscale.cpp
  matmul/metal/matmul.cpp)
_opwright_add_sources(example_kernels "${metal_sources}"
                      "attention/cuda/attention.cu;matmul/cuda/matmul.cu")
