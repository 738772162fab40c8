"""All use of PyTorch's private Python interfaces, with `private_dispatch`.

Importing this does not import PyTorch.
"""

import atexit
import functools
import importlib
import sys
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from typing import Any, NoReturn, TypeVar

_Function = TypeVar("_Function", bound=Callable[..., Any])

_schemas: dict[str, tuple[str, list[Any]]] = {}  # With the tags, by full name.
_retired: list[object] = []  # Guards and code that another thread may be looking at.
atexit.register(_retired.clear)  # To free them, PyTorch needs its modules.


def torch() -> Any:
    return importlib.import_module("torch")


def runs_while_tracing(function: _Function) -> _Function:
    """torch.compiler.assume_constant_result."""
    function._dynamo_marked_constant = True  # type: ignore[attr-defined]
    return function


def never_compiled(function: _Function) -> _Function:
    """torch.compiler.disable, without a wrapper to pay for."""
    frames = torch()._C._dynamo.eval_frame
    skip = frames._FrameAction.SKIP
    frames.set_code_exec_strategy(function.__code__, frames._FrameExecStrategy(skip, skip))
    return function


@functools.cache
def _mark_once(*functions: Callable[..., Any]) -> None:
    for function in functions:
        never_compiled(function)


@runs_while_tracing
def keep_from_dynamo(*functions: Callable[..., Any]) -> None:
    """`never_compiled`, for code that also runs without PyTorch. Say it before each call.

    After a graph break, Dynamo takes on every function that is called with an array.
    """
    if "torch._dynamo" in sys.modules:
        _mark_once(*functions)


def lookup(name: str) -> Any:
    """The packet for a name such as "demo::add", or the overload for "demo::add.out"."""
    return functools.reduce(getattr, name.replace("::", ".").split("."), torch().ops)


def overload_called(full_name: str) -> Any:
    return lookup(full_name if "." in full_name else f"{full_name}.default")


def has_schema(full_name: str) -> bool:
    qualified, _, overload_name = full_name.partition(".")
    try:
        torch()._C._dispatch_find_schema_or_throw(qualified, overload_name)
    except RuntimeError:
        return False
    return True


def is_defined(full_name: str) -> bool:
    """Whether `torch.ops` has it. A namespace's own attributes hide ops."""
    return has_schema(full_name) and hasattr(lookup(full_name.partition(".")[0]), "overloads")


def hide_ops(space: Any, **functions: Callable[..., Any]) -> None:
    """Exporters take all that a namespace lists for ops, so these leave that list."""
    space._dir[:] = [name for name in space._dir if name not in functions]
    vars(space).update(functions)


def function_called(name: str) -> Any:
    """The dispatcher's own op, whatever `torch.ops` has under that name."""
    return torch()._C._get_operation_overload(name, "")[0]


@contextmanager
def unseen() -> Iterator[None]:
    """Hides calls from modes, tracers and transforms."""
    native = torch()._C
    no_keys = native.DispatchKeySet(native.DispatchKey.Undefined)
    with native.DisableTorchFunction(), native._ForceDispatchKeyGuard(no_keys, no_keys):
        yield


def arguments_of(op: Any) -> list[Any]:
    """The arguments in the schema of each overload of `op`, which is an overload or a packet."""
    schemas = op._schemas.values() if hasattr(op, "overloads") else [op._schema]
    return [schema.arguments for schema in schemas]


def schema_of(full_name: str) -> Any:
    qualified, _, overload_name = full_name.partition(".")
    return torch()._C._get_schema(qualified, overload_name)


def type_text(argument: Any) -> str:
    """As a schema writes the type of an argument or a result, without its marks."""
    bare = torch()._C.Argument("", argument.real_type, None, None, False, None)
    schema = str(torch()._C.FunctionSchema("f", "", [bare], [], False, False))
    return schema.removeprefix("f(").removesuffix(") -> ()").strip()


def placeholders_of(full_name: str) -> tuple[bool, bool]:
    """Whether it is a `custom_op` that was given no fake, and one that was given no backward."""
    made = torch()._library.custom_ops.OPDEFS.get(full_name)
    return (made._abstract_fn is None, made._backward_fn is None) if made else (False, False)


def scoped_library(space: str) -> Any:
    return torch().library._scoped_library(space, "FRAGMENT")


def refresh(name: str) -> None:
    """Gives an op's Python objects its new schema.

    They are changed in place, because the dispatcher keeps a bare pointer to the first ones.
    """
    if not is_defined(name):
        return
    qualified, _, overload_name = name.partition(".")
    function, keyed_function, tags = torch()._C._get_operation_overload(qualified, overload_name)
    schema = torch()._C._get_schema(qualified, overload_name)
    if _schemas.get(name) == (str(schema), tags):
        return
    _schemas[name] = (str(schema), tags)
    packet = lookup(qualified)
    torch()._ops._refresh_packet(packet)
    overload = vars(packet).get(overload_name or "default")
    if overload is not None and (str(overload._schema), overload.tags) != _schemas[name]:
        vars(overload).clear()
        overload.__init__(packet, function, keyed_function, schema, tags)


def forget_compiled_code() -> None:
    """Unlike torch.compiler.reset, it frees nothing that a call or a compilation may be using."""
    if (dynamo := sys.modules.get("torch._dynamo")) is None:
        return
    _retired.clear()
    failing_guards = dynamo.guards.DeletedGuardManagerWrapper
    for code in filter(None, (reference() for reference in dynamo.convert_frame.input_codes.seen)):
        for entry in dynamo.eval_frame._debug_get_cache_entry_list(code):
            guards = entry.guard_manager
            if isinstance(guards, failing_guards):
                continue
            _retired.append((guards, entry.code))
            failing = failing_guards("opwright has replaced an op")
            if not hasattr(guards, "extra_state"):  # As in PyTorch 2.16.
                dynamo.guards._invalidate_cache_entry(guards, failing)
            elif guards.extra_state is not None:
                guards.extra_state.invalidate(entry, failing)


def compiled_functions() -> list[type]:
    """Each is the torch.autograd.Function of one compiled forward and its backward."""
    functions = torch().autograd.Function.__subclasses__()
    return [function for function in functions if hasattr(function, "compiled_bw")]


def refuse_compiled_autograd(function: Any, message: str) -> None:
    """That takes the graph of a compiled function, and never calls its backward."""

    def refuse(_ctx: Any) -> NoReturn:
        raise RuntimeError(message)

    function._compiled_autograd_key = staticmethod(refuse)


def replacing_ops(choose: Callable[[Any], Any]) -> AbstractContextManager[Any]:
    """A dispatch mode that calls `choose(op)` in place of each op."""
    from torch.utils._python_dispatch import TorchDispatchMode

    class Replacing(TorchDispatchMode):  # type: ignore[no-untyped-call]
        supports_higher_order_operators = True

        def __torch_dispatch__(
            self, func: Any, types: Any, args: Any = (), kwargs: Any = None
        ) -> Any:
            return choose(func)(*args, **(kwargs or {}))

    return Replacing()  # type: ignore[no-untyped-call]


def handle_dtensors(overload: Any, handler: Callable[..., Any]) -> None:
    """With register_sharding, DTensor may move a mutated argument, and the writes would be lost."""
    dtensor = importlib.import_module("torch.distributed.tensor").DTensor
    dtensor._op_dispatcher._custom_op_handlers[overload] = handler


def unpack_functionalized(is_unpacked: Callable[[Any], bool]) -> None:
    """Has functionalization undo the wrapper that it once put around such a mutating op."""
    module = importlib.import_module("torch._higher_order_ops.auto_functionalize")

    def replace_rule(wrapper: Any, unpacked: Callable[..., Any]) -> None:
        usual = wrapper.python_key_table[functional_mode()]

        def rule(mode: Any, op: Any, **kwargs: Any) -> Any:
            if not is_unpacked(op):
                return usual(mode, op, **kwargs)
            with mode:
                # Its own clones are views, and a write through two views cannot be traced.
                clones = torch().utils._pytree.tree_map_only(torch().Tensor, torch().clone, kwargs)
                return unpacked(op, (), **clones)

        wrapper.python_key_table[functional_mode()] = rule

    replace_rule(module.auto_functionalized, module.auto_functionalized_dense)
    replace_rule(module.auto_functionalized_v2, module.auto_functionalized_v2_dense)


def fake_mode() -> type:
    from torch._subclasses.fake_tensor import FakeTensorMode

    return FakeTensorMode


def functional_mode() -> type:
    from torch._subclasses.functional_tensor import FunctionalTensorMode

    return FunctionalTensorMode
