"""Exports PyTorch models that use opwright's ops, and runs them in ONNX Runtime."""

import functools
import os
from collections.abc import Callable
from pathlib import Path
from typing import Any

from . import _binary, _native
from ._library import Library
from .build import cache, pruning

__all__ = ["runtime_library", "translation_table"]

_BRIDGE = Path(_native.__file__).with_name("libonnx_bridge.so")


def translation_table(
    *libraries: Library, domain: str | None = None
) -> dict[Any, Callable[..., Any]]:
    """The `custom_translation_table` for `torch.onnx.export` of a model that uses these libraries.

    Each op becomes one node in `domain`, or else in the domain that is named like its namespace.
    Exporting a model with an op that ONNX cannot hold raises, and says why.
    """
    _check_arguments(libraries, domain)
    from .hosts.onnx import export  # It imports PyTorch, which running a model does not need.

    table: dict[Any, Callable[..., Any]] = {}
    for library in libraries:
        export.add_translations(table, library, domain)
    return table


def runtime_library(*libraries: Library, domain: str | None = None) -> str:
    """The path to give to ONNX Runtime's `SessionOptions.register_custom_ops_library`.

    `domain` is as for `translation_table`. The runtime takes each domain only once, so pass all the
    libraries that share one in the same call. The file lies in the cache, and needs no compiler.
    """
    _check_arguments(libraries, domain)
    bridge = _BRIDGE.read_bytes()
    paths = dict.fromkeys(_loader_path(library._binary) for library in libraries)
    fields = (f"for bridge {cache.digest(bridge)}".encode(), (domain or "").encode(), *paths)
    listing = cache.store("ops.txt", b"".join(field + b"\0" for field in fields))

    # The loader tells libraries apart by their files, so each listing needs a copy of its own.
    path = cache.store("libopwright_ops.so", bridge, beside=listing)
    _keep(path)
    return str(path)


@functools.cache
def _keep(path: Path) -> None:
    pruning.hold(path, _keep)


@functools.cache
def _loader_path(binary: _binary.Binary) -> bytes:
    if binary.path.is_relative_to(cache.cache_dir()):
        return os.fsencode(binary.path)
    return _binary._new_spelling(binary.path)


def _check_arguments(libraries: tuple[Library, ...], domain: str | None) -> None:
    if not libraries or not all(isinstance(library, Library) for library in libraries):
        raise TypeError(f"expected what opwright.load returns, got {libraries!r}")
    if domain is not None and not isinstance(domain, str):
        raise TypeError(f"domain: expected a string, got {domain!r}")
    if domain in ("", "ai.onnx") or "\0" in (domain or ""):
        raise ValueError(f"{domain!r} cannot be the domain of custom ops")
