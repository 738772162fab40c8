# Hand-written GPU kernels. Metal source is only text until it runs, so it is built everywhere.
set(metal_sources
  addition/add_metal.cpp
  attention/attention_metal.cpp
  grayscale/grayscale_metal.cpp
  matmul/matmul_metal.cpp)
_opwright_add_sources(example_kernels "${metal_sources}"
                      "attention/attention_cuda.cu;matmul/matmul_cuda.cu")
