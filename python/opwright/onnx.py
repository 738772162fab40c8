"""Exports PyTorch models that use opwright's ops, and runs them in ONNX Runtime."""

import ctypes
import functools
import os
from collections.abc import Callable
from pathlib import Path
from typing import Any

from . import _binary, _platform
from ._function import Function
from ._library import Library
from ._paths import packaged_host
from .build import cache, pruning

__all__ = ["runtime_library", "translation_table"]


def translation_table(
    *libraries: Library | Function, domain: str | None = None
) -> dict[Any, Callable[..., Any]]:
    """The `custom_translation_table` for `torch.onnx.export` of a model that uses these libraries,
    or ops that are written in Python.

    Each op becomes one node in `domain`, or else in the domain that is named like its namespace.
    Exporting a model with an op that ONNX cannot hold raises, and says why.
    """
    checked = _checked(libraries, domain)
    from .hosts.onnx import export  # It imports PyTorch, which running a model does not need.

    table: dict[Any, Callable[..., Any]] = {}
    for library in checked:
        export.add_translations(table, library, domain)
    return table


def runtime_library(*libraries: Library | Function, domain: str | None = None) -> str:
    """The path to give to ONNX Runtime's `SessionOptions.register_custom_ops_library`.

    `domain` is as for `translation_table`. The runtime takes each domain only once, so pass all the
    libraries that share one in the same call. The file lies in the cache, and needs no compiler.
    """
    binaries = dict.fromkeys(library._binary for library in _checked(libraries, domain))
    declared = tuple(binary.registry for binary in binaries if binary.path is None)
    bridge = packaged_host("onnx_bridge").read_bytes()
    comment = f"for bridge {cache.digest(bridge)} and registries {declared}"
    fields = (comment.encode(), (domain or "").encode(), *map(_loader_path, binaries))
    listing = cache.store("ops.txt", b"".join(field + b"\0" for field in fields))
    # The loader tells libraries apart by their files, so each listing needs a copy of its own.
    path = cache.store(f"libopwright_ops{_platform.LIBRARY_SUFFIX}", bridge, beside=listing)
    _keep(path, declared)
    return str(path)


@functools.cache
def _keep(path: Path, registries: tuple[int, ...]) -> None:
    pruning.hold(path, _keep)
    for registry in registries:
        ctypes.CDLL(str(path)).opwright_serve(ctypes.c_void_p(registry))


@functools.cache
def _loader_path(binary: _binary.Binary) -> bytes:
    if binary.path is None:
        return b""
    return os.fsencode(binary.path) if binary.is_cached else _binary._new_spelling(binary.path)


def _checked(given: tuple[Library | Function, ...], domain: str | None) -> list[Library]:
    libraries = [each._library if isinstance(each, Function) else each for each in given]
    if not libraries or not all(isinstance(library, Library) for library in libraries):
        raise TypeError(f"expected what opwright.load or opwright.op returns, got {given!r}")
    if domain is not None and not isinstance(domain, str):
        raise TypeError(f"domain: expected a string, got {domain!r}")
    if domain in ("", "ai.onnx") or "\0" in (domain or ""):
        raise ValueError(f"{domain!r} cannot be the domain of custom ops")
    return libraries
