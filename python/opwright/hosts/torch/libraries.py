"""Hands libraries to PyTorch, which it imports only when one is needed there."""

import importlib
import sys
from collections.abc import Callable, Iterable, Sequence
from functools import partial
from typing import Any

from ... import _native
from ..._binary import Binary, File
from ...build import cache, compile
from . import private, routes
from .private import runs_while_tracing

_TAG = " opwright:"

_waiting: dict[str, Binary] = {}  # By source, in the order of loading.
_refused: dict[tuple[str, str], str] = {}  # Errors, by source and content.
_owners: dict[str, tuple[int, str]] = {}  # By full name: a definition, and its library's content.
_with_torch_blocks: set[str] = set()
_contents: dict[str, str] = {}  # Of each source's latest library.
_not_sharded: dict[str, Binary] = {}


@runs_while_tracing
def is_imported() -> bool:
    return "torch" in sys.modules


def route(source: str, binary: Binary, name: str, full_names: Sequence[str]) -> routes.Route:
    """For a name such as "demo::add", with all its overloads, or one such as "demo::add.out"."""

    def find() -> Any:
        attach(source, binary)
        reached = naming(binary, full_names)(name)
        alias = _native.python_name(reached)
        has_alias = private.is_defined(_native.python_name(reached + full_names[0][len(name) :]))
        return private.lookup(alias if has_alias else reached)

    op = binary.ops.get(full_names[0])
    portable = op if op and op.portable and len(full_names) == 1 else None
    return routes.Route(name, portable, find, partial(_owns, binary, full_names))


def naming(binary: Binary, full_names: Sequence[str]) -> Callable[[str], str]:
    """Gives the names that lead to this library's code for those ops.

    Of two definitions, the later one has the public name. The earlier moves to names of its own.
    """
    if _owns(binary, full_names):
        return str

    def own_name(name: str) -> str:
        return str(_ask_hub("_own_name", name, binary.registry))

    own_name(full_names[0])  # It registers them.
    _shard(binary, own_name)
    return own_name


def _owns(binary: Binary, full_names: Sequence[str]) -> bool:
    return not _keeps_builds() or all(
        _owners.get(name) == (_ask_hub("_definition", name), binary.content) for name in full_names
    )


def schema_and_doc(name: str) -> tuple[str, str]:
    description = _host().describe(name)
    return description["schema"], description["doc"]


def expect(source: str, binary: Binary) -> None:
    """Notes a library without the host, for `attach`."""
    _waiting.pop(source, None)
    _waiting[source] = binary


def attach(source: str, binary: Binary) -> None:
    """Makes all libraries known to PyTorch, or raises why this one cannot be."""
    _attach_waiting()
    if errors := _refused.get((source, binary.content)):
        raise RuntimeError(f"cannot load {source}:\n{errors}")
    while _not_sharded and "torch.distributed.tensor" in sys.modules:
        _shard(_not_sharded.pop(next(iter(_not_sharded))), str)


def _shard(binary: Binary, rename: Callable[[str], str]) -> None:
    if "torch.distributed.tensor" in sys.modules:
        from . import dtensor

        dtensor.register(binary, rename)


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
    with routes.closed():
        if _has_host():
            _host()._begin_load(source)
            try:
                binary = file.open()
            finally:
                names, errors = _host()._end_load()
        else:
            binary = file.open()
            _attach_waiting()
        if file.has_torch_blocks:
            _with_torch_blocks.add(source)
        if not names and not errors:  # It is the first with a host, or has been loaded before.
            names, errors = _register(source, binary)
        _finish(source, binary, names, errors)
    attach(source, binary)
    return binary, names


def _attach_waiting() -> None:
    """All of them and in order, so that of two definitions the later one wins here too."""
    if _waiting and not _has_host():
        private.torch().ops.load_library(str(compile.torch_host_library()))
    for source in list(_waiting):
        binary = _waiting.pop(source)
        with routes.closed():
            _finish(source, binary, *_register(source, binary))


def _register(source: str, binary: Binary) -> tuple[list[str], list[str]]:
    """Returns the names that it has defined, and the errors."""
    _host()._begin_load(source)
    try:
        _host()._attach(binary.registry)
    finally:
        names, errors = _host()._end_load()
    return names, errors


def _finish(source: str, binary: Binary, names: Sequence[str], errors: Iterable[str]) -> None:
    _refused.pop((source, binary.content), None)
    _not_sharded.pop(source, None)
    if text := "\n".join(errors):
        _refused[source, binary.content] = text
    else:
        _not_sharded[source] = binary
    _contents.pop(source, None)
    _contents[source] = binary.content
    _tag_compile_caches()
    if _keeps_builds():
        _ask_hub("_read_build", binary.registry)
        _owners.update({name: (_ask_hub("_definition", name), binary.content) for name in names})
    for name in names:
        others = _native.name_behind_wrapper(name), *_native.stand_in_names(name)
        for each in {name, _native.python_name(name), *others}:
            private.refresh(each)


def _tag_compile_caches() -> None:
    """torch.compile's caches on disk know an op only by name, and would outlive a change to it."""
    config = importlib.import_module("torch.compiler.config")
    own = config.cache_key_tag.partition(_TAG)[0]
    tag = own + _TAG + cache.digest("".join(_contents.values()).encode())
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


def _ask_hub(name: str, *arguments: object) -> Any:
    with private.unseen_by_modes():
        return getattr(_host(), name)(*arguments)


def _has_host() -> bool:
    return hasattr(_host(), "_begin_load")


def _keeps_builds() -> bool:
    """False while the only hosts are those of release 0.1.2."""
    return hasattr(_host(), "_own_name")
