# What the benchmarks need besides the examples.
add_custom_target(benchmarks)

include(kernels.cmake)
include(onnxruntime.cmake)
include(python.cmake)
include(torch.cmake)
