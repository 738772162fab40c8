"""Loads shared libraries so that a rebuilt one runs its new code."""

import itertools
import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

from . import _native
from ._description import Op, describe
from .build import cache, pruning

_spellings = itertools.count(1)
_opened_in_place: dict[tuple[int, int], str] = {}  # The content of each (device, inode).


@dataclass(frozen=True, eq=False)
class Binary:
    """A shared library that is loaded, and stays so until the process ends."""

    path: Path
    content: str  # A hash.
    registry: int  # The address that opwright_registry_v1() returned.
    ops: dict[str, Op]  # By full name.
    errors: str  # What is wrong with its definitions.


@dataclass(frozen=True)
class File:
    """A shared library that has been checked, but not loaded."""

    path: Path
    content: str  # A hash.
    torch_version: str  # Empty unless it holds the PyTorch host.
    has_torch_blocks: bool  # TORCH_LIBRARY, which aborts the process if it runs twice.
    is_movable: bool

    @staticmethod
    def read(path: Path) -> "File":
        with naming(path):
            torch_version = _native.check_library(os.fsencode(path))
        data = path.read_bytes()
        blocks = (b"TORCH_LIBRARY_static_init_", b"TORCH_LIBRARY_FRAGMENT_static_init_")
        return File(
            path,
            cache.digest(data),
            torch_version,
            has_torch_blocks=bool(torch_version) and any(mark in data for mark in blocks),
            is_movable=b"$ORIGIN" not in data and b"@loader_path" not in data,
        )

    def open(self) -> Binary:
        with naming(self.path):
            path = self._private_copy()
            if path is None:
                path = self.path
                self._refuse_if_overwritten()
            registry, ops, errors = _native.open_library(_new_spelling(path))
        by_name = {op.full_name: op for op in map(describe, ops)}
        binary = Binary(path, self.content, registry, by_name, errors)
        if path.is_relative_to(cache.cache_dir()):
            pruning.hold(path, binary)  # Other hosts open it by its path.
        return binary

    def _private_copy(self) -> Path | None:
        """Overwriting a loaded file would crash the process, so a copy is loaded where possible."""
        if self.path.is_relative_to(cache.cache_dir()):
            return self.path
        if self.is_movable and not _is_loaded(self.path):
            with suppress(OSError):
                return cache.store(self.path.name, self.path.read_bytes())
        return None

    def _refuse_if_overwritten(self) -> None:
        status = self.path.stat()
        if (
            _opened_in_place.setdefault((status.st_dev, status.st_ino), self.content)
            != self.content
        ):
            raise RuntimeError("it was overwritten while loaded. Delete it before writing it again")


@contextmanager
def naming(path: Path) -> Iterator[None]:
    try:
        yield
    except RuntimeError as error:
        raise RuntimeError(f"cannot load {path}: {error}") from None


def _new_spelling(path: Path) -> bytes:
    """The loader knows a path that it has seen by its text, even if the file has been replaced."""
    detour = f"{next(_spellings):b}".replace("0", "./").replace("1", ".//")
    return os.fsencode(f"{path.parent}/{detour}{path.name}")


def _is_loaded(path: Path) -> bool:
    import ctypes

    with suppress(OSError):
        ctypes.CDLL(os.fsdecode(_new_spelling(path)), os.RTLD_NOLOAD)
        return True
    return False
