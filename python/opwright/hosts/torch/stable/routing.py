"""Registers an op's names, with the action that the engine has planned for each dispatch key."""

from collections.abc import Callable
from functools import partial
from typing import Any

import torch

from ..private_dispatch import LegacyVmap, Vmap
from . import autocast, backends, vmap, wrappers, writes
from .autograd import Autograd, run_mutation
from .hidden_results import HiddenResults
from .names import Handler, name_called
from .op import Callee, StableOp, Values

_BACKENDS = ("CPU", "CUDA")  # Those whose kernels the stable ABI can run.
_EACH_AUTOGRAD = ("AutogradCPU", "AutogradCUDA", "AutogradMPS", "AutogradXPU", "AutogradMeta")


def define(self: StableOp) -> None:
    """Registers all names, or raises and registers none."""
    for callee in self.callees.values():
        if name_called(callee.name).is_taken_by_others():
            raise RuntimeError(f"{callee.name} is already defined without opwright")
    for callee in self.callees.values():
        planned, hidden = callee.registration, HiddenResults(self, callee)
        handlers = {
            key: _handler(self, callee, hidden, key, action)
            for alias, action in planned.routes
            if action != "kernel"
            for key in (_EACH_AUTOGRAD if alias == "EachAutograd" else [alias])
        }
        name_called(callee.name).define(
            callee.schema,
            [getattr(torch.Tag, tag) for tag in planned.tags],
            planned.trusts_schema,
            handlers,
            self.op.native,
            [key for key, action in planned.routes if action == "kernel" and key in _BACKENDS],
        )


def _handler(
    self: StableOp, callee: Callee, hidden: HiddenResults, key: str, action: str
) -> Handler:
    if action == "autograd":
        return Autograd(self).run
    kind = LegacyVmap if key == "Batched" else Vmap
    actions: dict[str, Callable[[Any, Values], Any]] = {
        "fake": lambda _, values: backends.run_fake(self, values),
        "other_backend": partial(backends.run_other_backend, self),
        "bump_versions": partial(run_mutation, self),
        "resolve_views": lambda _, values: writes.run_resolved(self, values),
        "batch": lambda _, values: vmap.run_batched(self, kind, values),
        "refuse_randomness": lambda *_: self.op.native.refuse_randomness(),
        "autocast": lambda _, values: autocast.run_autocast(self, callee, key, values),
        "wrapper": lambda _, values: hidden.run(values),
        "show_wrapper": hidden.run_autograd,
        "stand_in": lambda _, values: wrappers.run_stand_in(self, values),
        "keep_stand_in": partial(wrappers.keep_stand_in, self, callee),
    }
    run = actions[action]
    return lambda keys, args, kwargs: run(keys, callee.values(args, kwargs))
