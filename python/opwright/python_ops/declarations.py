"""A declaration as the C interface has it. The numbers are those of abi.h, and never change."""

import enum
from collections.abc import Sequence
from typing import Any, NamedTuple


class Kind(enum.IntEnum):
    TENSOR = 0
    INTEGER = 1
    REAL = 2
    BOOLEAN = 3
    STRING = 4


class Wrapper(enum.IntEnum):
    OPTIONAL = 1
    LIST = 2


class Flag(enum.IntFlag):
    RESULT = 1
    MUTATED = 2
    STRIDED = 4
    ZEROED = 8
    SAVED_ONLY = 16
    BROADCAST = 128


class Option(enum.IntEnum):
    ARG = 2
    KEYWORD_ONLY = 3
    DOC = 6
    TAG = 7
    SIDE_EFFECTS = 12
    BACKWARD = 15
    JVP = 16
    NON_DIFFERENTIABLE = 18
    AUTOCAST = 20


class Parameter(NamedTuple):
    name: str
    kind: Kind
    wrappers: int = 0  # Two bits each, the outermost lowest.
    flags: Flag = Flag(0)
    shape: str = ""
    dtype: str | None = None  # Of a tensor that does not have the op's.
    default: tuple[Any, ...] = ()  # Empty if it has none.
    keyword_only: bool = False

    @property
    def is_written(self) -> bool:
        return Flag.RESULT in self.flags or Flag.MUTATED in self.flags


class Kernel(NamedTuple):
    device: str
    element: str | None
    dtypes: Sequence[str | None]  # Per parameter.
    code: object  # A Runner, or a function of tvm-ffi.


class Declaration(NamedTuple):
    space: str
    name: str
    file: str
    line: int
    params: Sequence[Parameter] | None  # None if it only adds options to an op.
    options: Sequence[tuple[Option, str]]
    kernels: Sequence[Kernel] = ()
