"""Formulas with reductions, forward and backward, against eager PyTorch and Inductor."""

from collections.abc import Iterator
from itertools import product

import torch
from bench_formulas import DTYPES, SHAPES, Case, draw, work
from measure import Row, built_library
from peers import (
    beside_pytorch,
    geometric_mean,
    keep_freed_memory,
    vectorise_inductor,
    with_backward,
)
from torch.nn import functional


def rms_norm(x: torch.Tensor, weight: torch.Tensor) -> torch.Tensor:
    return functional.rms_norm(x, weight.shape, weight, 1e-6)


def add_rms_norm(
    x: torch.Tensor, residual: torch.Tensor, weight: torch.Tensor
) -> tuple[torch.Tensor, torch.Tensor]:
    stream = x + residual
    return rms_norm(stream, weight), stream


def example_cases() -> list[Case]:
    examples, f = torch.ops.examples, functional
    return [
        Case("RMSNorm", examples.rms_norm, rms_norm, "matrix vector"),
        Case("residual + RMSNorm", examples.add_rms_norm, add_rms_norm, "matrix matrix vector"),
        Case(
            "LayerNorm",
            examples.layer_norm,
            lambda x, w, b: f.layer_norm(x, w.shape, w, b),
            "matrix vector vector",
        ),
        Case("softmax", examples.softmax, lambda x: f.softmax(x, -1), "matrix"),
    ]


def other_cases() -> list[Case]:
    formulas, f = torch.ops.formulas, functional
    return [
        Case("log-softmax", formulas.log_softmax, lambda x: f.log_softmax(x, -1), "matrix"),
        Case("cosine", formulas.cosine, lambda x, y: f.cosine_similarity(x, y), "matrix matrix"),
    ]


def row_of(case: Case, sizes: tuple[int, int], dtype: torch.dtype) -> Row:
    inputs = draw(case.inputs, sizes, dtype)
    if dtype == torch.float32:
        gradients = (with_backward(f, *inputs)() for f in (case.ours, case.peer))
        torch.testing.assert_close(*gradients, atol=2e-3, rtol=1e-3)
    name = work(case.name, sizes, dtype)
    return beside_pytorch(name, case.ours, case.peer, inputs, target=1.5, call=with_backward)


def rows() -> Iterator[Row]:
    keep_freed_memory()
    vectorise_inductor()
    for library in ("examples_torch", "bench_formulas"):
        torch.ops.load_library(built_library(library))  # type: ignore[no-untyped-call]
    timed = []
    for each in product(example_cases() + other_cases(), SHAPES, DTYPES):
        timed.append(row_of(*each))
        yield timed[-1]
    yield geometric_mean("Rowwise formulas, forward and backward", timed, target=0.9)
