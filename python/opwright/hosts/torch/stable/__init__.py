"""The adapter that needs no compiler, and serves every PyTorch from 2.10.

Kernels run through the stable ABI, with no Python on the way. That ABI has no symbolic sizes,
autograd or vmap, so those are Python here. Like the full host, it leaves the rules to the engine.
"""

import os
from collections.abc import Sequence
from functools import partial
from typing import Any

import torch

from .... import _native
from ...._binary import Binary
from ...._description import Op
from .. import full, private, private_dispatch
from . import routing
from .names import name_called
from .op import StableOp

_holders: dict[str, tuple[StableOp, str]] = {}  # By public name, with the lineage.
_kept: dict[int, dict[str, StableOp]] = {}  # By build and name: the ops under own names.


def register(lineage: str, binary: Binary) -> tuple[list[str], list[str]]:
    names, errors = [], []
    for name, op in binary.ops.items():
        earlier = _holders.get(name)
        try:
            if reason := _conflict(name, op.schema, lineage):
                raise RuntimeError(reason)
            routing.define(stable := StableOp(binary, op, str, partial(_find, binary)))
        except RuntimeError as error:
            errors.append(f"{name} ({op.place}): {str(error).removeprefix(f'{name}: ')}")
            continue
        for unused in earlier[0].callees.keys() - stable.callees if earlier else ():
            name_called(unused).release()
        _holders[name] = stable, lineage
        names.append(name)
    return names, errors


def owns(binary: Binary, full_names: Sequence[str]) -> bool:
    held = (_holders.get(name) for name in full_names)
    return all(holder and holder[0].binary.build == binary.build for holder in held)


def own_name(binary: Binary, name: str) -> str:
    def rename(name: str) -> str:
        return name.replace("::", f"__{binary.build:x}::", 1)

    if binary.build not in _kept:
        ops = {
            n: StableOp(binary, op, rename, partial(_find, binary)) for n, op in binary.ops.items()
        }
        for stable in ops.values():
            routing.define(stable)
        _kept[binary.build] = ops
    return rename(name)


def _find(binary: Binary, name: str) -> StableOp:
    """A rule always runs the code of the build that it was bound in."""
    holder = _holders.get(name)
    if holder and holder[0].binary.build == binary.build:
        return holder[0]
    own_name(binary, name)
    return _kept[binary.build][name]


def _conflict(name: str, schema: str, lineage: str) -> str:
    """Why a definition cannot replace the one that has its name, or nothing."""
    if name not in _holders:
        return ""
    holder, earlier = _holders[name]
    if earlier == lineage or holder.binary.path is None:
        return ""
    return _native.schema_conflict(holder.op.schema, holder.op.place, schema)


def _release(name: str, schema: str, lineage: str) -> str:
    """The full host calls this before it defines a name that is taken."""
    reason = _conflict(name, schema, lineage)
    if not reason and name in _holders:
        for each in _holders.pop(name)[0].callees:
            name_called(each).release()
    return reason


def _describe(op: Op) -> dict[str, Any]:
    lists = {"devices": list(op.devices), "dtypes": list(op.dtypes)}
    return {"schema": op.schema, **lists, "place": op.place, "doc": op.doc}


def _answer_queries() -> None:
    """They are ops of the full host, which may come later, and must then find their names free."""
    private.hide_ops(
        torch.ops.opwright,
        ops=lambda: sorted({*_holders, *full.names()}),
        errors=lambda: full.ask("errors") or [],
        describe=describe,
    )


def describe(name: str) -> Any:
    if name in _holders:
        return _describe(_holders[name][0].op)
    if not full.is_loaded():
        raise RuntimeError(f"{name} is no opwright op")
    return full.ask("describe", name)


_native.connect_torch(os.fsencode(private_dispatch.LIBRARY))
torch.library.define("opwright_stable::release", "(str name, str schema, str lineage) -> str")
torch.library.impl("opwright_stable::release", "default", _release)
_answer_queries()
