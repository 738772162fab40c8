"""The private interfaces of PyTorch that the stable adapter uses.

All are looked up on import, so a PyTorch that lacks one is refused before any op is registered.
"""

import functools
import operator
import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import torch
from torch.autograd import forward_ad

_OLDEST, _NEWEST = "2.10", "2.16"


def _unknown_torch(reason: str) -> RuntimeError:
    return RuntimeError(
        f"this opwright knows PyTorch {_OLDEST} to {_NEWEST}, but PyTorch {torch.__version__} "
        f"{reason}. Install one of those or a later opwright, or set OPWRIGHT_TORCH_HOST=full, "
        "which needs a C++ compiler"
    )


def _private(name: str) -> Any:
    try:
        return operator.attrgetter(name)(torch)
    except AttributeError:
        raise _unknown_torch(f"has no torch.{name}") from None


if torch.__version__ < f"{_OLDEST}.0.dev0":
    raise _unknown_torch("is older")

# Through it, the loader finds the functions of the stable ABI.
LIBRARY: str = "torch_cpu.dll" if sys.platform == "win32" else _private("_C.__file__")

any_requires_grad = _private("_C._any_requires_grad")
are_transforms_active = _private("_C._are_functorch_transforms_active")
below_autograd = _private("_C._AutoDispatchBelowAutograd")
keys_of = _private("_C._dispatch_keys")
allowing_single_levels = _private("_functorch.utils.enable_single_level_autograd_function")
with_tangents = _private("autograd.forward_ad._set_fwd_grad_enabled")
_has_tangents = _private("_C._is_fwd_grad_enabled")
_key = functools.cache(_private("_C._dispatch_key_parse"))
_keys = _private("_C.DispatchKeySet")
_keys_after = _private("_C._dispatch_keyset_full_after")
_excluding = _private("_C._ExcludeDispatchKeyGuard")
_library = _private("_C._dispatch_library")
_parse_schema = _private("_C.parse_schema")
_mode, _Mode = _private("_C._get_dispatch_mode"), _private("_C._TorchDispatchModeKey")
_use_count = _private("_C._storage_Use_Count")
_will_execute = _private("_C._will_engine_execute_node")
_SingleLevelFunction = _private("autograd.function._SingleLevelFunction")
_functorch = _private("_C._functorch")
_add_legacy_batch, _remove_legacy_batch = _private("_add_batch_dim"), _private("_remove_batch_dim")
_private("autograd.forward_ad._current_level")
_private("_C._dynamo.eval_frame.set_code_exec_strategy")  # For `private.never_compiled`.

AFTER_AUTOGRAD = _keys_after(_key("AutogradOther"))
AFTER_MUTATION = _keys_after(_key("ADInplaceOrView"))
ONLY_CPU = _keys(_key("CPU"))

# The keys of calls in which only a back end's kernel follows autograd, with that back end's.
_BACKEND_NEXT = {
    (_keys(_key(f"Autograd{name}")) | _keys(_key(name))).raw_repr(): _keys(_key(name))
    for name in ("CPU", "CUDA")
}


class Registrations:
    """Unlike a torch.library.Library, it leaves the objects in `torch.ops` alone when it ends."""

    def __init__(self, full_name: str) -> None:
        self._name = full_name
        self._library = _library("FRAGMENT", full_name.partition("::")[0], "", "opwright", 0)

    def define(self, schema: str, tags: Sequence[torch.Tag], is_trusted: bool) -> None:
        analysis = "FROM_SCHEMA" if is_trusted else "CONSERVATIVE"
        self._library.define(self._name + schema, analysis, tags)

    def add(self, key: str, kernel: Callable[..., Any]) -> None:
        """The kernel takes the keys of the call first."""
        self._library.impl(self._name, _key(key), kernel, True)

    def end(self) -> None:
        self._library.reset()


def in_dual_level() -> bool:
    return forward_ad._current_level >= 0


def may_need_derivatives(*values: Any) -> bool:
    return in_dual_level() or (torch.is_grad_enabled() and any_requires_grad(*values))


def can_parse(argument: str) -> bool:
    try:
        _parse_schema(f"a::f({argument}) -> ()")
    except (RuntimeError, IndexError, ValueError):
        return False
    return True


def redispatcher(overload: Any) -> Callable[..., Any]:
    function: Callable[..., Any] = overload._handle.redispatch_boxed
    return function


def after_autograd(redispatch: Callable[..., Any], keys: Any, /, *args: Any, **kwargs: Any) -> Any:
    """The guard is slow, and only for modes and subclasses, which call ops of their own."""
    if (backend := _BACKEND_NEXT.get(keys.raw_repr())) is not None:
        return redispatch(backend, *args, **kwargs)
    with below_autograd():
        return redispatch(keys & AFTER_AUTOGRAD, *args, **kwargs)


def backend_of(keys: Any) -> str:
    """As in "XPU", or "Undefined" for a call without tensors."""
    backends = (keys & _keys_after(_key("BackendSelect"))).remove(_key("PythonDispatcher"))
    return str(backends.highestPriorityTypeId().name)


def has_key(keys: Any, *names: str) -> bool:
    """Whether it has any of them."""
    return any(keys.has(_key(name)) for name in names)


def is_subclass(tensor: torch.Tensor) -> bool:
    """Whether it has a `__torch_dispatch__`."""
    return has_key(keys_of(tensor), "Python")


def memory_of(tensor: torch.Tensor) -> tuple[int, int]:
    """What tells its storage from others, and how many share that."""
    storage = tensor.untyped_storage()
    return storage._cdata, _use_count(storage._cdata)


def without_key(name: str) -> Any:
    return _excluding(_keys(_key(name)))


def is_functionalizing() -> bool:
    return _mode(_Mode.FUNCTIONAL) is not None


def is_tracing() -> bool:
    return any(_mode(kind) is not None for kind in (_Mode.FUNCTIONAL, _Mode.PROXY, _Mode.FAKE))


def is_wanted(node: Any) -> bool:
    """Whether the running backward pass has use for the gradient that goes to a node."""
    try:
        return bool(_will_execute(node))
    except RuntimeError:  # That is its answer for a leaf that torch.autograd.grad was given.
        return True


def present_modes() -> Callable[[], Any]:
    """Gives a context that brings back the present modes, which a Function turns off."""
    backward, forward = torch.is_grad_enabled(), _has_tangents()

    @contextmanager
    def restored() -> Iterator[None]:
        with torch.set_grad_enabled(backward), with_tangents(forward):
            yield

    return restored


def function_key(ctx: Any) -> tuple[int]:
    """What compiled autograd knows a node by."""
    return (ctx._autograd_function_id,)


def single_level_function(
    name: str, key: Callable[[Any], Any] = function_key, **methods: Callable[..., Any]
) -> Any:
    """Unlike a torch.autograd.Function, it records one level of torch.func, as a C++ node does."""
    methods["_compiled_autograd_key"] = key
    static = {each: staticmethod(method) for each, method in methods.items()}
    return type(name, (_SingleLevelFunction,), static)


class Vmap:
    """The torch.vmap that is at work."""

    def __init__(self, _tensors: Sequence[torch.Tensor]) -> None:
        self.level = int(_functorch.current_level())

    def unwrap(self, tensor: torch.Tensor) -> Any:
        """The whole tensor, and its batch dimension or None if this vmap has not batched it."""
        return _functorch._unwrap_batched(tensor, self.level)

    def wrap(self, tensor: torch.Tensor) -> Any:
        return _functorch._add_batch_dim(tensor, 0, self.level)


class LegacyVmap(Vmap):
    """The older kind, which serves `is_grads_batched`: the innermost that has batched a tensor."""

    def __init__(self, tensors: Sequence[torch.Tensor]) -> None:
        self.level = -1
        while any(has_key(keys_of(tensor), "Batched") for tensor in tensors):
            self.level += 1
            tensors = [self.unwrap(tensor)[0] for tensor in tensors]

    def unwrap(self, tensor: torch.Tensor) -> Any:
        # Only a tensor without this batch is expanded to the size that is given.
        whole, other = (_remove_legacy_batch(tensor, self.level, size, 0) for size in (0, 1))
        return (whole, 0) if whole.shape == other.shape else (tensor, None)

    def wrap(self, tensor: torch.Tensor) -> Any:
        return _add_legacy_batch(tensor, 0, self.level)


def behind_vmaps(tensor: torch.Tensor) -> torch.Tensor:
    while has_key(keys_of(tensor), "FuncTorchBatched"):
        tensor = _functorch.get_unwrapped(tensor)
    return tensor
