"""SwiGLU for PyTorch, NumPy, CuPy and JAX."""

from pathlib import Path

import opwright

library = opwright.load(next(Path(__file__).parent.glob("libmy_ops.*")))
swiglu = library.swiglu
