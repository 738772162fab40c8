from pathlib import Path

import opwright
import torch

lib = opwright.load(Path(__file__).with_name("ops.cu"), debug=True)


def test_swiglu() -> None:
    def formula(gate: torch.Tensor, up: torch.Tensor) -> torch.Tensor:
        return torch.nn.functional.silu(gate) * up

    opwright.testing.check(lib.swiglu, reference=formula)
