"""Loads shared libraries so that a rebuilt one runs its new code."""

import itertools
import os
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from . import _native, _platform
from ._description import Op, describe
from .build import cache, pruning

_spellings = itertools.count(1)
_opened_in_place: dict[tuple[int, int], int] = {}  # The build of each (device, inode).


@dataclass(frozen=True, eq=False)
class Binary:
    """A library that is loaded, and stays so until the process ends."""

    path: Path | None  # None if Python has declared it.
    build: int  # A hash of its bytes.
    registry: int  # The address that opwright_registry_v1() returned.
    ops: dict[str, Op]  # By full name.
    errors: str  # What is wrong with its definitions.

    @staticmethod
    def of(path: Path | None, build: int, read: tuple[int, Iterable[_native.Op], str]) -> "Binary":
        registry, ops, errors = read
        by_name = {op.full_name: op for op in map(describe, ops)}
        return Binary(path, build, registry, by_name, errors)

    @property
    def is_cached(self) -> bool:
        """Its path then never changes its meaning."""
        return self.path is not None and cache.has(self.path)


@dataclass(frozen=True)
class File:
    """A shared library that has been checked, but not loaded."""

    path: Path
    build: int  # A hash of its bytes.
    torch_version: str  # Empty unless it holds the PyTorch host.
    has_torch_blocks: bool  # TORCH_LIBRARY, which aborts the process if it runs twice.
    is_movable: bool

    @staticmethod
    def read(path: Path) -> "File":
        with naming(path):
            build, torch_version, names_own_folder = _native.check_library(os.fsencode(path))
        data = path.read_bytes()
        blocks = (b"TORCH_LIBRARY_static_init_", b"TORCH_LIBRARY_FRAGMENT_static_init_")
        return File(
            path,
            build,
            torch_version,
            has_torch_blocks=bool(torch_version) and any(mark in data for mark in blocks),
            is_movable=_platform.CAN_MOVE_LIBRARIES and not names_own_folder,
        )

    def open(self) -> Binary:
        """Overwriting a loaded file would crash the process, so a copy is loaded where possible."""
        with naming(self.path):
            if cache.has(self.path):
                return self._open_cached(self.path)
            if self.is_movable and not is_loaded(self.path) and (binary := self._open_copy()):
                return binary
            self._refuse_if_overwritten()
            return self._open_at(self.path)

    def _open_copy(self) -> Binary | None:
        """None if the cache cannot be written, or the copy cannot be loaded."""
        try:
            copy = cache.store(self.path.name, self.path.read_bytes())
        except cache.UnusableError:
            return None
        try:
            return self._open_cached(copy)
        except RuntimeError:
            if is_loaded(copy):
                raise
            return None

    def _open_cached(self, path: Path) -> Binary:
        binary = self._open_at(path)
        pruning.hold(path, binary)  # Other hosts open it by its path.
        return binary

    def _open_at(self, path: Path) -> Binary:
        return Binary.of(path, self.build, _native.open_library(_new_spelling(path)))

    def _refuse_if_overwritten(self) -> None:
        status = self.path.stat()
        if _opened_in_place.setdefault((status.st_dev, status.st_ino), self.build) != self.build:
            raise RuntimeError("it was overwritten while loaded. Delete it before writing it again")


@contextmanager
def naming(path: Path) -> Iterator[None]:
    try:
        yield
    except RuntimeError as error:
        raise RuntimeError(f"cannot load {path}: {error}") from None


def is_loaded(path: Path) -> bool:
    """Whether the process has the very file that is there now."""
    return _platform.is_loaded(_new_spelling(path))


def _new_spelling(path: Path) -> bytes:
    """The loader knows a path that it has seen by its text, even if the file has been replaced."""
    detour = f"{next(_spellings):b}".replace("0", "./").replace("1", ".//")
    return os.fsencode(f"{path.parent}/{detour}{path.name}")
