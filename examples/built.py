"""Loads the examples that ./dev has built. Run the scripts here with ./dev run python."""

import ctypes
import os
from pathlib import Path
from typing import Any

import torch

BUILD_DIR = Path(os.environ.get("OPWRIGHT_BUILD_DIR", Path(__file__).parents[1] / "build" / "dev"))


def examples_library() -> str:
    found = list((BUILD_DIR / "lib").glob("libexamples_torch.*"))
    if not found:
        raise SystemExit(f"There is no libexamples_torch in {BUILD_DIR}. Run: ./dev build examples")
    return str(found[0])


def load_examples() -> Any:
    """Returns torch.ops.examples, and says which CPU kernels it has."""
    torch.ops.load_library(examples_library())  # type: ignore[no-untyped-call]
    if hasattr(ctypes.CDLL(examples_library()), "tuned_use_instruction_set"):
        print("Kernels: those in each example's tuned/ folder, where they take the dtype.")
    else:
        print("Kernels: the plain ones, since Highway was not found.")
    return torch.ops.examples
