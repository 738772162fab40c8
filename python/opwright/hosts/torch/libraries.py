"""Hands libraries to PyTorch, which it imports only when one is needed there."""

import functools
import importlib
import sys
import threading
import weakref
from collections.abc import Iterable
from typing import Any

from ... import _native
from ..._binary import Binary, File
from ...build import cache, compile
from . import numbers, private
from .numbers import Places
from .private import runs_while_tracing

_TAG = " opwright:"

lock = threading.RLock()  # Held while any library is loaded or attached.

_waiting: dict[str, Binary] = {}  # By source, in the order of loading.
_refused: dict[str, str] = {}  # The errors of each source's latest library.
_not_sharded: dict[str, Binary] = {}
_with_torch_blocks: set[str] = set()
_contents: dict[str, str] = {}
_ready: set[str] = set()  # The sources whose latest library PyTorch has accepted.
_routes: weakref.WeakSet["Route"] = weakref.WeakSet()


@runs_while_tracing
def is_imported() -> bool:
    return "torch" in sys.modules


@runs_while_tracing
def _prepare(source: str, _build: str) -> None:
    if source not in _ready or (_not_sharded and "torch.distributed.tensor" in sys.modules):
        with lock:
            attach(source)


class Route:
    """Leads from one function of a Library to its op in `torch.ops`."""

    def __init__(self, source: str, build: str, name: str) -> None:
        self.source, self.build, self.name = source, build, name
        self.op: Any = None
        self.numbers: Places = ()
        _routes.add(self)
        _ready.discard(source)

    def call(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        """Compiled code is guarded on the build, so a reload has it traced again."""
        _prepare(self.source, self.build)
        for index, keyword in self.numbers:
            value = args[index] if index < len(args) else kwargs.get(keyword)
            if value is not None and type(value) is not float:
                numbers.refuse_derivative(self.name, keyword, value)
        return self.op(*args, **kwargs)


def lookup(name: str) -> Any:
    """The packet for a name such as "demo::add", or the overload for "demo::add.out"."""
    return functools.reduce(getattr, name.replace("::", ".").split("."), private.torch().ops)


def overload_called(full_name: str) -> Any:
    return lookup(full_name if "." in full_name else f"{full_name}.default")


def schema_and_doc(name: str) -> tuple[str, str]:
    description = _host().describe(name)
    return description["schema"], description["doc"]


def expect(source: str, binary: Binary) -> None:
    """Notes a library without the host, for `attach`."""
    _waiting.pop(source, None)
    _waiting[source] = binary
    _ready.discard(source)


def attach(source: str) -> None:
    """Makes the latest library of `source` known to PyTorch, or raises why it cannot be."""
    _attach_waiting()
    if errors := _refused.get(source):
        raise RuntimeError(f"cannot load {source}:\n{errors}")
    for route in [route for route in _routes if route.source == source]:
        route.op = lookup(route.name)
        route.numbers = numbers.places_in(route.op)
    _ready.add(source)
    if "torch.distributed.tensor" in sys.modules:
        from . import dtensor

        for each in list(_not_sharded):
            dtensor.register(_not_sharded.pop(each), overload_called)


def open_with_host(source: str, file: File) -> tuple[Binary, list[str]]:
    """Loads a library that registers its own ops, and returns their names too."""
    _check_version(source, file.torch_version)
    if file.has_torch_blocks and source in _with_torch_blocks:
        raise RuntimeError(
            f"cannot load {source} again: PyTorch aborts if a TORCH_LIBRARY block runs twice. "
            "Restart Python, or define its ops in OPWRIGHT_LIBRARY"
        )
    _waiting.pop(source, None)
    names, errors = [], []
    if _has_host():
        _attach_waiting()
        _host()._begin_load(source)
        try:
            binary = file.open()
        finally:
            names, errors = _host()._end_load()
    else:
        binary = file.open()
    if file.has_torch_blocks:
        _with_torch_blocks.add(source)
    if not names and not errors:  # It is the first with a host, or has been loaded before.
        names, errors = _register(source, binary)
    _finish(source, binary, names, errors)
    attach(source)
    return binary, names


def _attach_waiting() -> None:
    """All of them and in order, so that of two definitions the later one wins here too."""
    if _waiting and not _has_host():
        private.torch().ops.load_library(str(compile.torch_host_library()))
    for source in list(_waiting):
        binary = _waiting.pop(source)
        _finish(source, binary, *_register(source, binary))


def _register(source: str, binary: Binary) -> tuple[list[str], list[str]]:
    """Returns the names that it has defined, and the errors."""
    _host()._begin_load(source)
    try:
        _host()._attach(binary.registry)
    finally:
        names, errors = _host()._end_load()
    return names, errors


def _finish(source: str, binary: Binary, names: Iterable[str], errors: Iterable[str]) -> None:
    _refused[source] = "\n".join(errors)
    _not_sharded.pop(source, None)
    if not _refused[source]:
        _not_sharded[source] = binary
    _ready.discard(source)
    _contents[source] = binary.content
    _tag_compile_caches()
    for name in names:
        private.refresh(name)
        private.refresh(_native.name_behind_wrapper(name))


def _tag_compile_caches() -> None:
    """torch.compile's caches on disk know an op only by name, and would outlive a change to it."""
    config = importlib.import_module("torch.compiler.config")
    own = config.cache_key_tag.partition(_TAG)[0]
    tag = own + _TAG + cache.digest("".join(sorted(_contents.values())).encode())
    config.cache_key_tag = tag  # type: ignore[attr-defined]


def _check_version(source: str, wanted: str) -> None:
    try:
        version = private.torch().__version__
    except ModuleNotFoundError:
        raise RuntimeError(
            f"cannot load {source}: it was built for PyTorch {wanted}, which is not installed"
        ) from None
    if version.split(".")[:2] != wanted.split(".")[:2]:
        raise RuntimeError(
            f"cannot load {source}: it was built for PyTorch {wanted}, but this is PyTorch "
            f"{version}. Rebuild it"
        )


def _host() -> Any:
    return private.torch().ops.opwright


def _has_host() -> bool:
    return hasattr(_host(), "_begin_load")
