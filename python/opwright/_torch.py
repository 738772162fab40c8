"""Hands libraries to PyTorch, which it imports only when one is needed there."""

import importlib
import sys
import threading
from collections.abc import Callable, Iterable
from typing import Any, TypeVar

from . import _compile
from ._binary import Binary, File

_Function = TypeVar("_Function", bound=Callable[..., Any])

lock = threading.RLock()  # Held while any library is loaded or attached.

_waiting: dict[str, Binary] = {}  # By source, in the order of loading.
_refused: dict[str, str] = {}  # The errors of each source's latest library.
_not_sharded: dict[str, Binary] = {}
_with_torch_blocks: set[str] = set()
_found: dict[tuple[str, str], Callable[..., Any]] = {}


def _runs_while_tracing(function: _Function) -> _Function:
    """torch.compiler.assume_constant_result, without importing PyTorch."""
    function._dynamo_marked_constant = True  # type: ignore[attr-defined]
    return function


@_runs_while_tracing
def is_imported() -> bool:
    return "torch" in sys.modules


@_runs_while_tracing
def find(source: str, name: str, _build: str) -> Callable[..., Any]:
    """What `torch.ops` has under a name such as "demo::add" or "demo::add.out"."""
    op = _found.get((source, name))
    if op is None or (_not_sharded and "torch.distributed.tensor" in sys.modules):
        with lock:
            attach(source)
            op = _found[source, name] = lookup(name)
    return op


def lookup(name: str) -> Any:
    found = _torch().ops
    for part in name.replace("::", ".").split("."):
        found = getattr(found, part)
    return found


def schema_and_doc(name: str) -> tuple[str, str]:
    description = _host().describe(name)
    return description["schema"], description["doc"]


def expect(source: str, binary: Binary) -> None:
    """Notes a library without the host, for `attach`."""
    _waiting.pop(source, None)
    _waiting[source] = binary
    _found.clear()


def attach(source: str) -> None:
    """Makes the latest library of `source` known to PyTorch, or raises why it cannot be."""
    _attach_waiting()
    if errors := _refused.get(source):
        raise RuntimeError(f"cannot load {source}:\n{errors}")
    if "torch.distributed.tensor" in sys.modules:
        from . import _dtensor

        while _not_sharded:
            _dtensor.register(_not_sharded.popitem()[1], lookup)


def open_with_host(source: str, file: File) -> tuple[Binary, list[str]]:
    """Loads a library that registers its own ops, and returns their names too."""
    _check_version(source, file.torch_version)
    if file.has_torch_blocks and source in _with_torch_blocks:
        raise RuntimeError(
            f"cannot load {source} again: PyTorch aborts if a TORCH_LIBRARY block runs twice. "
            "Restart Python, or define its ops in OPWRIGHT_LIBRARY"
        )
    _waiting.pop(source, None)
    if _has_host():
        _attach_waiting()
        _host()._begin_load(source)
        try:
            binary = file.open()
        finally:
            names, errors = _host()._end_load()
    else:
        binary = file.open()
        if not _has_host():
            raise RuntimeError(f"cannot load {source}: its PyTorch host did not start")
        names, errors = _host().ops(), _host().errors()
    if file.has_torch_blocks:
        _with_torch_blocks.add(source)
    if not names and not errors:  # Another loader came first.
        names = list(binary.ops)
    _host()._claim(source, names)
    _finish(source, binary, names, errors)
    attach(source)
    return binary, names


def _attach_waiting() -> None:
    """All of them and in order, so that of two definitions the later one wins here too."""
    if _waiting and not _has_host():
        _torch().ops.load_library(str(_compile.torch_host_library()))
    for source in list(_waiting):
        binary = _waiting.pop(source)
        _host()._begin_load(source)
        try:
            _host()._attach(binary.registry)
        finally:
            names, errors = _host()._end_load()
        _finish(source, binary, names, errors)


def _finish(source: str, binary: Binary, names: Iterable[str], errors: Iterable[str]) -> None:
    _refused[source] = "\n".join(errors)
    _not_sharded[source] = binary
    _found.clear()
    for name in names:
        _refresh(name)


def _refresh(name: str) -> None:
    """Brings what `torch.ops` remembers of an op up to date."""
    space, _, short = name.partition(".")[0].partition("::")
    namespace = getattr(_torch().ops, space)
    for attribute in (short, f"_{short}"):
        vars(namespace).pop(attribute, None)


def _check_version(source: str, wanted: str) -> None:
    try:
        version = _torch().__version__
    except ModuleNotFoundError:
        raise RuntimeError(
            f"cannot load {source}: it was built for PyTorch {wanted}, which is not installed"
        ) from None
    if version.split(".")[:2] != wanted.split(".")[:2]:
        raise RuntimeError(
            f"cannot load {source}: it was built for PyTorch {wanted}, but this is PyTorch "
            f"{version}. Rebuild it"
        )


def _torch() -> Any:
    return importlib.import_module("torch")


def _host() -> Any:
    return _torch().ops.opwright


def _has_host() -> bool:
    return hasattr(_host(), "_begin_load")
