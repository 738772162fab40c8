"""The private interfaces of PyTorch that the stable adapter uses. They are bound once."""

import functools
import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from typing import Any, TypeVar

import torch
from torch._functorch.utils import enable_single_level_autograd_function
from torch.autograd import forward_ad

_C: Any = torch._C
_Function = TypeVar("_Function", bound=Callable[..., Any])
_Key = _C.DispatchKey
_key_called = functools.cache(_C._dispatch_key_parse)  # Python's enumeration lacks some.

# Through it, the loader finds the functions of the stable ABI.
LIBRARY: str = "torch_cpu.dll" if sys.platform == "win32" else _C.__file__

AFTER_AUTOGRAD = _C._after_autograd_keyset
AFTER_MUTATION = _C._after_ADInplaceOrView_keyset
ONLY_CPU = _C.DispatchKeySet(_Key.CPU)
below_autograd = _C._AutoDispatchBelowAutograd
below_mutation = _C._AutoDispatchBelowADInplaceOrView
any_requires_grad = _C._any_requires_grad
are_transforms_active = _C._are_functorch_transforms_active

# The keys of calls in which only a back end's kernel follows autograd, with that back end's.
_BACKEND_NEXT = {
    (_C.DispatchKeySet(autograd) | _C.DispatchKeySet(key)).raw_repr(): _C.DispatchKeySet(key)
    for autograd, key in ((_Key.AutogradCPU, _Key.CPU), (_Key.AutogradCUDA, _Key.CUDA))
}


class Registrations:
    """Unlike a torch.library.Library, it leaves the objects in `torch.ops` alone when it ends."""

    def __init__(self, full_name: str) -> None:
        self._name = full_name
        self._library = _C._dispatch_library(
            "FRAGMENT", full_name.partition("::")[0], "", "opwright", 0
        )

    def define(self, schema: str, tags: Sequence[torch.Tag], is_trusted: bool) -> None:
        self._library.define(
            self._name + schema, "FROM_SCHEMA" if is_trusted else "CONSERVATIVE", tags
        )

    def add(self, key: str, kernel: Callable[..., Any]) -> None:
        """The kernel takes the keys of the call first."""
        self._library.impl(self._name, _key_called(key), kernel, True)

    def reserve(self) -> None:
        """Python keeps handles, which stay valid only while something is registered."""
        self.add("BackendSelect", torch.library.fallthrough_kernel)

    def end(self) -> None:
        self._library.reset()


def never_compiled(function: _Function) -> _Function:
    """torch.compiler.disable, without a wrapper to pay for."""
    frames = _C._dynamo.eval_frame
    skip = frames._FrameExecStrategy(frames._FrameAction.SKIP, frames._FrameAction.SKIP)
    frames.set_code_exec_strategy(function.__code__, skip)
    return function


def in_dual_level() -> bool:
    return forward_ad._current_level >= 0


def may_need_derivatives(*values: Any) -> bool:
    return in_dual_level() or (torch.is_grad_enabled() and any_requires_grad(*values))


def can_parse(argument: str) -> bool:
    try:
        _C.parse_schema(f"a::f({argument}) -> ()")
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
    backends = keys & _C._dispatch_keyset_full_after(_Key.BackendSelect)
    return str(backends.remove(_Key.PythonDispatcher).highestPriorityTypeId().name)


def has_key(keys: Any, name: str) -> bool:
    return bool(keys.has(_key_called(name)))


def keys_of(tensor: torch.Tensor) -> Any:
    return _C._dispatch_keys(tensor)


def is_subclass(tensor: torch.Tensor) -> bool:
    """Whether it has a `__torch_dispatch__`."""
    return has_key(keys_of(tensor), "Python")


def memory_of(tensor: torch.Tensor) -> tuple[int, int]:
    """What tells its storage from others, and how many share that."""
    storage = tensor.untyped_storage()
    return storage._cdata, _C._storage_Use_Count(storage._cdata)


def without_key(name: str) -> Any:
    return _C._ExcludeDispatchKeyGuard(_C.DispatchKeySet(_key_called(name)))


def is_functionalizing() -> bool:
    return _C._get_dispatch_mode(_C._TorchDispatchModeKey.FUNCTIONAL) is not None


def is_tracing() -> bool:
    kinds = _C._TorchDispatchModeKey
    return any(
        _C._get_dispatch_mode(k) is not None for k in (kinds.FUNCTIONAL, kinds.PROXY, kinds.FAKE)
    )


def has_storage(tensor: torch.Tensor) -> bool:
    return bool(_C._has_storage(tensor))


def is_wanted(node: Any) -> bool:
    """Whether the running backward pass has use for the gradient that goes to a node."""
    try:
        return bool(_C._will_engine_execute_node(node))
    except RuntimeError:  # That is its answer for a leaf that torch.autograd.grad was given.
        return True


def with_tangents(is_enabled: bool = True) -> Any:
    return forward_ad._set_fwd_grad_enabled(is_enabled)


def present_modes() -> Callable[[], Any]:
    """Gives a context that brings back the present modes, which a Function turns off."""
    backward, forward = torch.is_grad_enabled(), _C._is_fwd_grad_enabled()

    @contextmanager
    def restored() -> Iterator[None]:
        with ExitStack() as stack:
            stack.enter_context(torch.set_grad_enabled(backward))
            stack.enter_context(with_tangents(forward))
            yield

    return restored


def function_key(ctx: Any) -> tuple[int]:
    """What compiled autograd knows a node by."""
    return (ctx._autograd_function_id,)


def single_level_function(
    name: str,
    forward: Callable[..., Any],
    backward: Callable[..., Any],
    jvp: Callable[..., Any] | None = None,
    key: Callable[[Any], Any] = function_key,
) -> Any:
    """Unlike a torch.autograd.Function, it records one level of torch.func, as a C++ node does."""
    methods = {"forward": forward, "backward": backward, "jvp": jvp, "_compiled_autograd_key": key}
    static = {each: staticmethod(method) for each, method in methods.items() if method}
    return type(name, (torch.autograd.function._SingleLevelFunction,), static)


def allowing_single_levels() -> Any:
    return enable_single_level_autograd_function()


class Vmap:
    """The torch.vmap that is at work."""

    def __init__(self, _tensors: Sequence[torch.Tensor]) -> None:
        self.level = int(_C._functorch.current_level())

    def unwrap(self, tensor: torch.Tensor) -> tuple[torch.Tensor, int | None]:
        """The whole tensor and its batch dimension, if this vmap has batched it."""
        unwrapped: tuple[torch.Tensor, int | None]
        unwrapped = _C._functorch._unwrap_batched(tensor, self.level)
        return unwrapped

    def wrap(self, tensor: torch.Tensor) -> torch.Tensor:
        wrapped: torch.Tensor = _C._functorch._add_batch_dim(tensor, 0, self.level)
        return wrapped


class LegacyVmap(Vmap):
    """The older kind, which serves `is_grads_batched`: the innermost that has batched a tensor."""

    def __init__(self, tensors: Sequence[torch.Tensor]) -> None:
        self.level = -1
        while any(has_key(keys_of(tensor), "Batched") for tensor in tensors):
            self.level += 1
            tensors = [self.unwrap(tensor)[0] for tensor in tensors]

    def unwrap(self, tensor: torch.Tensor) -> tuple[torch.Tensor, int | None]:
        # Only a tensor without this batch is expanded to the size that is given.
        whole, other = (torch._remove_batch_dim(tensor, self.level, size, 0) for size in (0, 1))
        return (whole, 0) if whole.shape == other.shape else (tensor, None)

    def wrap(self, tensor: torch.Tensor) -> torch.Tensor:
        return torch._add_batch_dim(tensor, 0, self.level)


def behind_vmaps(tensor: torch.Tensor) -> torch.Tensor:
    while _C._functorch.is_batchedtensor(tensor):
        tensor = _C._functorch.get_unwrapped(tensor)
    return tensor


def assume(claim: Any) -> bool:
    return claim if isinstance(claim, bool) else bool(claim.node.expect_true("", 0))


def is_known(claim: Any) -> bool:
    return claim if isinstance(claim, bool) else bool(claim.node.guard_or_false("", 0))
