"""Hands libraries to PyTorch, which it imports only when one is needed there."""

import functools
import importlib
import sys
import threading
from collections.abc import Callable, Iterable, Sequence
from typing import Any, TypeVar

from . import _cache, _compile
from ._binary import Binary, File

_Function = TypeVar("_Function", bound=Callable[..., Any])
_TAG = " opwright:"

lock = threading.RLock()  # Held while any library is loaded or attached.

_waiting: dict[str, Binary] = {}  # By source, in the order of loading.
_refused: dict[str, str] = {}  # The errors of each source's latest library.
_not_sharded: dict[str, Binary] = {}
_with_torch_blocks: set[str] = set()
_contents: dict[str, str] = {}
_schemas: dict[str, tuple[str, list[Any]]] = {}  # With the tags, by full name.
_ready: set[str] = set()  # The sources whose latest library PyTorch has accepted.
_ops: Any = None  # torch.ops


def _runs_while_tracing(function: _Function) -> _Function:
    """torch.compiler.assume_constant_result, without importing PyTorch."""
    function._dynamo_marked_constant = True  # type: ignore[attr-defined]
    return function


@_runs_while_tracing
def is_imported() -> bool:
    return "torch" in sys.modules


@_runs_while_tracing
def _prepare(source: str, _build: str) -> None:
    if source not in _ready or (_not_sharded and "torch.distributed.tensor" in sys.modules):
        with lock:
            attach(source)


def find(source: str, build: str, path: Sequence[str]) -> Any:
    """An op of `source`. Compiled code is guarded on `build`, so a reload has it traced again."""
    _prepare(source, build)
    found = _ops
    for part in path:
        found = getattr(found, part)
    return found


def path_of(name: str) -> tuple[str, ...]:
    """The attributes that lead from `torch.ops` to a name such as "demo::add.out"."""
    return tuple(name.replace("::", ".").split("."))


def lookup(name: str) -> Any:
    return functools.reduce(getattr, path_of(name), _torch().ops)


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
    global _ops
    _ops = _torch().ops
    _attach_waiting()
    if errors := _refused.get(source):
        raise RuntimeError(f"cannot load {source}:\n{errors}")
    _ready.add(source)
    if "torch.distributed.tensor" in sys.modules:
        from . import _dtensor

        for each in list(_not_sharded):
            _dtensor.register(_not_sharded.pop(each), lookup)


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
        _torch().ops.load_library(str(_compile.torch_host_library()))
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
        _refresh(name)
        _refresh(name.replace("::", "::_"))  # The op behind a wrapper.


def _refresh(name: str) -> None:
    """Gives an op's Python objects its new schema.

    They are changed in place, because the dispatcher keeps a bare pointer to the first ones.
    """
    torch = _torch()
    qualified, _, overload_name = name.partition(".")
    found = torch._C._get_operation_overload(qualified, overload_name)
    if found is None:
        return
    function, keyed_function, tags = found
    schema = torch._C._get_schema(qualified, overload_name)
    if _schemas.get(name) == (str(schema), tags):
        return
    _schemas[name] = (str(schema), tags)
    packet = lookup(qualified)
    torch._ops._refresh_packet(packet)
    overload = vars(packet).get(overload_name or "default")
    if overload is not None and (str(overload._schema), overload.tags) != _schemas[name]:
        vars(overload).clear()
        overload.__init__(packet, function, keyed_function, schema, tags)


def _tag_compile_caches() -> None:
    """torch.compile's caches on disk know an op only by name, and would outlive a change to it."""
    config = importlib.import_module("torch.compiler.config")
    own = config.cache_key_tag.partition(_TAG)[0]
    tag = own + _TAG + _cache.digest("".join(sorted(_contents.values())).encode())
    config.cache_key_tag = tag  # type: ignore[attr-defined]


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
