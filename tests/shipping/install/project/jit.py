import opwright
import torch
from torch.utils.cpp_extension import load

load(
    "outside",
    ["extension.cpp"],
    extra_include_paths=[opwright.include_dir()],
    extra_cflags=["-std=c++20", "-O2"],
    is_python_module=False,
)
print(torch.ops.outside.triple(torch.ones(())).item())
