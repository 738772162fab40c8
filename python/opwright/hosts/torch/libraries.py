"""Hands libraries to PyTorch, which it imports only when one is needed there.

A library goes to the full C++ host, or to the stable adapter.
"""

import os
import sys
from collections.abc import Callable, Iterable, Sequence
from functools import partial
from typing import Protocol
from weakref import WeakKeyDictionary

from ... import _native
from ..._binary import Binary, File
from . import compiled, full, private, routes
from .private import runs_while_tracing


class Registrar(Protocol):
    def register(self, lineage: str, binary: Binary) -> tuple[list[str], list[str]]:
        """Returns the names that it has defined, and the errors. Only a library of the same
        lineage may give a name another schema."""

    def owns(self, binary: Binary, full_names: Sequence[str]) -> bool:
        """Whether these public names lead to this library's code."""

    def own_name(self, binary: Binary, name: str) -> str:
        """Registers the library's ops under names of their own, and gives one of those."""


_waiting: dict[str, tuple[Binary, bool]] = {}  # By source, in order: whether it was compiled here.
_registrars: WeakKeyDictionary[Binary, Registrar] = WeakKeyDictionary()
_refused: dict[tuple[str, int], str] = {}  # Errors, by source and build.
_with_torch_blocks: set[str] = set()
_builds: dict[str, int] = {}  # Of each source's latest library.
_not_sharded: dict[str, Binary] = {}


@runs_while_tracing
def is_imported() -> bool:
    return "torch" in sys.modules


def _registrar_for(binary: Binary, was_compiled: bool) -> Registrar:
    """The rule of docs/hosts/pytorch.md."""
    chosen = os.environ.get("OPWRIGHT_TORCH_HOST") or ("full" if was_compiled else "stable")
    if chosen not in ("full", "stable"):
        raise ValueError(f"OPWRIGHT_TORCH_HOST is {chosen!r}, not full or stable")
    runs_shaders = sys.platform == "darwin" and any(
        "MPS" in op.devices for op in binary.ops.values()
    )
    if chosen == "full" or runs_shaders or not full.names().isdisjoint(binary.ops):
        return full
    from . import stable

    return stable


def route(source: str, binary: Binary, name: str, full_names: Sequence[str]) -> routes.Route:
    """For a name such as "demo::add", with all its overloads, or one such as "demo::add.out"."""

    def find() -> object:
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
    own_name = partial(_registrars[binary].own_name, binary)
    own_name(full_names[0])  # It registers them.
    _shard(binary, own_name)
    return own_name


def _owns(binary: Binary, full_names: Sequence[str]) -> bool:
    if (
        binary not in _registrars
    ):  # A later library of its source was loaded before it was attached.
        _registrars[binary] = _registrar_for(binary, was_compiled=False)
    return _registrars[binary].owns(binary, full_names)


def stable_binary_of(full_name: str) -> Binary | None:
    """The library whose op the stable adapter has under this public name."""
    held = (each for each, registrar in _registrars.items() if registrar is not full)
    return next((each for each in held if full_name in each.ops and _owns(each, [full_name])), None)


def expect(source: str, binary: Binary, was_compiled: bool = False) -> None:
    """Notes a library without the host, for `attach`."""
    _waiting.pop(source, None)
    _waiting[source] = binary, was_compiled


def attach(source: str, binary: Binary) -> None:
    """Makes all libraries known to PyTorch, or raises why this one cannot be."""
    _attach_waiting()
    if errors := _refused.get((source, binary.build)):
        raise RuntimeError(f"cannot load {source}:\n{errors}")
    while _not_sharded and "torch.distributed.tensor" in sys.modules:
        _shard(_not_sharded.pop(next(iter(_not_sharded))), str)


def _shard(binary: Binary, rename: Callable[[str], str]) -> None:
    if "torch.distributed.tensor" in sys.modules:
        from . import dtensor

        dtensor.register(binary, rename)


def open_with_host(source: str, file: File) -> tuple[Binary, list[str]]:
    """Loads a library that registers its own ops, and returns their names too."""
    full.require_its_pytorch(source, file)
    if file.has_torch_blocks and source in _with_torch_blocks:
        raise RuntimeError(
            f"cannot load {source} again: PyTorch aborts if a TORCH_LIBRARY block runs twice. "
            "Restart Python, or define its ops in OPWRIGHT_LIBRARY"
        )
    _waiting.pop(source, None)
    names: list[str] = []
    errors: list[str] = []
    if full.is_loaded():
        _attach_waiting()
    with routes.closed():
        if full.is_loaded():
            binary, names, errors = full.loading(_lineage(source), file.open)
        else:
            binary = file.open()
            _attach_waiting()
        if file.has_torch_blocks:
            _with_torch_blocks.add(source)
        if not names and not errors:  # It is the first with a host, or has been loaded before.
            names, errors = full.register(_lineage(source), binary)
        _registrars[binary] = full
        _finish(source, binary, names, errors)
    attach(source, binary)
    return binary, names


def _lineage(source: str) -> str:
    """A text or a Python function has no path, and is called like `<this>`. Each may be an edit of
    any other."""
    return "<text>" if source.startswith("<") else source


def _attach_waiting() -> None:
    """All of them and in order, so that of two definitions the later one wins here too."""
    for source, (binary, was_compiled) in list(_waiting.items()):
        registrar = _registrars[binary] = _registrar_for(binary, was_compiled)
        if registrar is full:
            full.load()
        del _waiting[source]
        with routes.closed():
            _finish(source, binary, *registrar.register(_lineage(source), binary))


def _finish(source: str, binary: Binary, names: Sequence[str], errors: Iterable[str]) -> None:
    _refused.pop((source, binary.build), None)
    _not_sharded.pop(source, None)
    if text := "\n".join(errors):
        _refused[source, binary.build] = text
    else:
        _not_sharded[source] = binary
    _builds.pop(source, None)
    _builds[source] = binary.build
    _native.announce_builds(str(_native.build_of(repr([*_builds.values()]))))
    for name in names:
        others = _native.name_behind_wrapper(name), *_native.stand_in_names(name)
        forms = {name, _native.python_name(name), *others}
        for each in forms:
            private.refresh(each)
        has_names, rename = partial(_owns, binary, [name]), partial(_renamed, binary, name)
        compiled.watch(name, binary.build, compiled.Definition(forms, has_names, rename))


def _renamed(binary: Binary, full_name: str, form: str) -> str:
    with routes.lock:
        return naming(binary, [full_name])(form)
