"""What happens at each dispatch key, under each of an op's names."""

from collections.abc import Callable
from functools import partial
from typing import Any, NoReturn

import torch

from .. import private, private_dispatch
from ..private_dispatch import LegacyVmap, Vmap
from . import autocast, backends, schemas, vmap, wrappers, writes
from .autograd import Autograd, run_mutation
from .hidden_results import HiddenResults
from .names import Handler, name_called
from .op import Callee, StableOp, Values

_MOST_ARGUMENTS = 64  # The dispatcher keeps one bit for each.


def obstacle(self: StableOp) -> str:
    """Why PyTorch cannot have the op, or nothing."""
    most = _MOST_ARGUMENTS - self.facts.has_anchor
    if len(self.op.arguments) > most:
        return f"it has {len(self.op.arguments)} arguments, but PyTorch takes at most {most}"
    for tag in self.facts.tags:
        if not isinstance(getattr(torch.Tag, tag, None), torch.Tag):
            return f"this PyTorch has no tag {tag}"
    for name in self.names:
        if name_called(name).is_taken_by_others():
            return f"{name} is already defined without opwright"
    return ""


def define(self: StableOp) -> None:
    op, facts = self.op, self.facts
    tags = [getattr(torch.Tag, tag) for tag in facts.tags]
    tags += [torch.Tag.pt2_compliant_tag] * facts.has_fake
    # TorchScript must be told to trust the schema. It then drops calls that seem to do nothing.
    is_trusted = not (op.side_effects or facts.is_random or op.seeds) or self.mutates
    for name, is_pure in ((self.traced_stand_in, False), (self.pure_stand_in, True)):
        if name:
            schema = schemas.stand_in_schema(op, facts, is_pure)
            name_called(name).define(schema, tags, is_trusted, _stand_in_handlers(self, name))
    kernels = op.native, ["CPU", "CUDA"] if "CUDA" in op.devices else ["CPU"]
    schema = schemas.inner_schema(op, facts)
    name_called(self.inner.name).define(schema, tags, is_trusted, _inner_handlers(self), kernels)
    if op.seeds and not facts.is_random:
        tags = [*tags, torch.Tag.nondeterministic_seeded]
    for callee in self.outer:
        schema = schemas.public_schema(op, facts)
        name_called(callee.name).define(schema, tags, is_trusted, _outer_handlers(self, callee))


def _on_values(callee: Callee, run: Callable[[Values], Any]) -> Handler:
    return lambda _keys, args, kwargs: run(callee.values(args, kwargs))


def _on_keys(callee: Callee, run: Callable[[Any, Values], Any]) -> Handler:
    return lambda keys, args, kwargs: run(keys, callee.values(args, kwargs))


def _autocast_handlers(self: StableOp, callee: Callee) -> dict[str, Handler]:
    keys = autocast.DEVICES if self.facts.has_autocast else ()
    return {k: _on_values(callee, partial(autocast.run_autocast, self, callee, k)) for k in keys}


def _inner_handlers(self: StableOp) -> dict[str, Handler]:
    inner = self.inner
    handlers = {
        "CompositeExplicitAutograd": _on_keys(inner, partial(backends.run_other_backend, self)),
        "FuncTorchBatched": _on_values(inner, partial(vmap.run_batched, self, Vmap)),
        "Batched": _on_values(inner, partial(vmap.run_batched, self, LegacyVmap)),
        "Autograd": Autograd(self).run,
        **_autocast_handlers(self, inner),
    }
    if self.facts.has_fake:
        handlers["Meta"] = _on_values(inner, partial(backends.run_fake, self))
    if self.mutates:
        handlers["ADInplaceOrView"] = _on_keys(inner, partial(run_mutation, self))
        for key in ("Conjugate", "Negative"):
            handlers[key] = _on_values(inner, partial(writes.run_resolved, self))
    if self.facts.is_random:
        handlers["FuncTorchVmapMode"] = handlers["VmapMode"] = partial(_refuse_randomness, self)
    return handlers


def _refuse_randomness(self: StableOp, *_call: Any) -> NoReturn:
    raise self.error("it is random, and cannot follow vmap's randomness")


def _outer_handlers(self: StableOp, callee: Callee) -> dict[str, Handler]:
    hidden = HiddenResults(self, callee)
    wrapper = _on_values(callee, hidden.run)
    # Without FuncTorchVmapMode, vmap would not see the seed drawn in a call with no batched tensor.
    keys = ["FuncTorchBatchedDecomposition", "FuncTorchVmapMode", "Batched"]
    # Python must be able to reach every composite op by its name.
    if self.facts.only_hides_results or callee is not self.public:
        keys, autograd_keys = [*keys, "CompositeExplicitAutograd"], ["Autograd"]
    else:  # This key would win over the alias `Autograd`.
        keys, autograd_keys = [*keys, "CompositeImplicitAutograd"], ["AutogradCPU", "AutogradCUDA"]
    if not self.facts.shows_wrapper:
        return dict.fromkeys(keys + autograd_keys, wrapper)
    autograd = _on_keys(callee, partial(hidden.run_autograd, Autograd(self, hidden.run_in_sight)))
    handlers = dict.fromkeys(keys, wrapper) | dict.fromkeys(autograd_keys, autograd)
    return handlers | _autocast_handlers(self, callee)


def _stand_in_handlers(self: StableOp, name: str) -> dict[str, Handler]:
    def run(_keys: Any, args: Values, _kwargs: Any) -> Any:
        return wrappers.run_stand_in(self, args)

    def run_autograd(keys: Any, args: Values, _kwargs: Any) -> Any:
        """It stays in a graph that is traced again, unless that is for its derivatives."""
        if private_dispatch.may_need_derivatives(*args):
            return wrappers.run_stand_in(self, args)
        redispatch = private_dispatch.redispatcher(private.overload_called(name))
        return private_dispatch.after_autograd(redispatch, keys, *args)

    return {"CompositeExplicitAutograd": run, "Autograd": run_autograd}
