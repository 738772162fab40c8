"""The tuned products as on a CPU with AVX2 only: opwright and its peers are all held to that."""

import ctypes
import dataclasses
import os
from collections.abc import Iterator

from measure import Row, built_library


def rows() -> Iterator[Row]:
    # PyTorch and its libraries read these when they are loaded.
    os.environ.update(
        ATEN_CPU_CAPABILITY="avx2", MKL_ENABLE_INSTRUCTIONS="AVX2", ONEDNN_MAX_CPU_ISA="AVX2"
    )
    import bench_kernels as kernels

    if not kernels.load_tuned():
        return
    use = ctypes.CDLL(str(built_library("examples_torch"))).tuned_use_instruction_set
    use.restype = ctypes.c_char_p
    if not any(use(rank) == b"AVX2" for rank in range(2)):
        return
    measured = list(kernels.attention_rows(6, 1500, 64, causal=False, target=0.85))
    for sizes in kernels.PRODUCTS:
        measured += kernels.matmul_rows(*sizes)
    for row in measured:
        if row.peer_name in (kernels.SDPA, "torch.matmul"):
            yield dataclasses.replace(row, work=f"{row.work}, AVX2")
