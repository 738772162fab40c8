"""Loads shared libraries so that a rebuilt one runs its new code."""

import importlib.util
import itertools
import os
import re
import sys
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import cached_property
from importlib.machinery import ExtensionFileLoader, ModuleSpec
from pathlib import Path
from types import ModuleType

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
    module_name: str = ""  # Of its PYBIND11_MODULE, if it has one.

    @staticmethod
    def of(path: Path | None, build: int, read: tuple[int, Iterable[_native.Op], str]) -> "Binary":
        registry, ops, errors = read
        by_name = {op.full_name: op for op in map(describe, ops)}
        return Binary(path, build, registry, by_name, errors)

    @property
    def is_cached(self) -> bool:
        """Its path then never changes its meaning."""
        return self.path is not None and cache.has(self.path)

    @cached_property
    def module(self) -> ModuleType:
        """Imported only when it is used, since pybind11 binds a class once in a process."""
        assert self.path is not None
        if sys.platform != "win32" and not is_loaded(self.path):
            raise RuntimeError(f"{self.path} has changed since it was loaded. Load it again")
        # Builds have names of their own, or a later one would get the module of an earlier one.
        name = f"opwright.build_{self.build:x}.{self.module_name}"
        loader = ExtensionFileLoader(name, str(self.path))
        module = importlib.util.module_from_spec(ModuleSpec(name, loader, origin=str(self.path)))
        loader.exec_module(module)
        return module


@dataclass(frozen=True)
class File:
    """A shared library that has been checked, but not loaded."""

    path: Path
    build: int  # A hash of its bytes.
    torch_version: str  # Empty unless it holds the PyTorch host.
    has_torch_blocks: bool  # TORCH_LIBRARY, which aborts the process if it runs twice.
    needs_torch_cuda: bool
    module_name: str  # Of its PYBIND11_MODULE, if it has one.
    is_movable: bool

    @staticmethod
    def read(path: Path) -> "File":
        with naming(path):
            build, torch_version, names_own_folder = _native.check_library(os.fsencode(path))
        data = path.read_bytes()
        blocks = (b"TORCH_LIBRARY_static_init_", b"TORCH_LIBRARY_FRAGMENT_static_init_")
        module = re.search(rb"PyInit_(\w+)\0", data)
        return File(
            path,
            build,
            torch_version,
            has_torch_blocks=bool(torch_version) and any(mark in data for mark in blocks),
            needs_torch_cuda=b"libc10_cuda.so\0" in data or b"libtorch_cuda.so\0" in data,
            module_name=module[1].decode() if module else "",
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
        binary = Binary.of(path, self.build, _native.open_library(_new_spelling(path)))
        return replace(binary, module_name=self.module_name)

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
