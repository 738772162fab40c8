"""Exports PyTorch models that use opwright's ops, and runs them in ONNX Runtime."""

import ctypes
import functools
import os
from collections.abc import Callable
from pathlib import Path
from typing import Any

from . import _platform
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
    libraries that share one in the same call. The file is for this process, and needs no compiler.
    """
    binaries = dict.fromkeys(library._binary for library in _checked(libraries, domain))
    # Any file but the cache's may have been replaced since it was loaded.
    paths = [os.fsencode(f"{each.path}") if each.is_cached else b"" for each in binaries]
    registries = tuple(each.registry for each in binaries if not each.is_cached)
    return str(_bridge(((domain or "").encode(), *paths), registries))


@functools.cache
def _bridge(fields: tuple[bytes, ...], registries: tuple[int, ...]) -> Path:
    """The loader tells libraries apart by their files, so each listing needs a copy of its own."""
    code = packaged_host("onnx_bridge").read_bytes()
    comment = f"for bridge {cache.digest(code)} and registries {registries}"
    listing = b"".join(field + b"\0" for field in (comment.encode(), *fields))
    try:
        name = f"libopwright_ops{_platform.LIBRARY_SUFFIX}"
        path = cache.store(name, code, beside=cache.store("ops.txt", listing))
        bridge = ctypes.CDLL(str(path))
        pruning.hold(path, _bridge)
    except (cache.UnusableError, OSError):
        path = _platform.private_library(code)
        bridge = ctypes.CDLL(str(path))
    addresses = (ctypes.c_void_p * len(registries))(*registries)
    bridge.opwright_serve(
        listing, ctypes.c_size_t(len(listing)), addresses, ctypes.c_size_t(len(registries))
    )
    return path


def _checked(given: tuple[Library | Function, ...], domain: str | None) -> list[Library]:
    libraries = [each._library if isinstance(each, Function) else each for each in given]
    if not libraries or not all(isinstance(library, Library) for library in libraries):
        raise TypeError(f"expected what opwright.load or opwright.op returns, got {given!r}")
    if domain is not None and not isinstance(domain, str):
        raise TypeError(f"domain: expected a string, got {domain!r}")
    if domain in ("", "ai.onnx") or "\0" in (domain or ""):
        raise ValueError(f"{domain!r} cannot be the domain of custom ops")
    return libraries
