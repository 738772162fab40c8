"""All use of PyTorch's private Python interfaces. Importing this does not import PyTorch."""

import importlib
from collections.abc import Callable
from typing import Any, TypeVar

_Function = TypeVar("_Function", bound=Callable[..., Any])

_schemas: dict[str, tuple[str, list[Any]]] = {}  # With the tags, by full name.


def torch() -> Any:
    return importlib.import_module("torch")


def runs_while_tracing(function: _Function) -> _Function:
    """torch.compiler.assume_constant_result."""
    function._dynamo_marked_constant = True  # type: ignore[attr-defined]
    return function


def arguments_of(op: Any) -> list[Any]:
    """The arguments in the schema of each overload of `op`, which is an overload or a packet."""
    schemas = op._schemas.values() if hasattr(op, "overloads") else [op._schema]
    return [schema.arguments for schema in schemas]


def refresh(name: str) -> None:
    """Gives an op's Python objects its new schema.

    They are changed in place, because the dispatcher keeps a bare pointer to the first ones.
    """
    qualified, _, overload_name = name.partition(".")
    found = torch()._C._get_operation_overload(qualified, overload_name)
    if found is None:
        return
    function, keyed_function, tags = found
    schema = torch()._C._get_schema(qualified, overload_name)
    if _schemas.get(name) == (str(schema), tags):
        return
    _schemas[name] = (str(schema), tags)
    space, _, local_name = qualified.partition("::")
    packet = getattr(getattr(torch().ops, space), local_name)
    torch()._ops._refresh_packet(packet)
    overload = vars(packet).get(overload_name or "default")
    if overload is not None and (str(overload._schema), overload.tags) != _schemas[name]:
        vars(overload).clear()
        overload.__init__(packet, function, keyed_function, schema, tags)


def handle_dtensors(overload: Any, handler: Callable[..., Any]) -> None:
    """With register_sharding, DTensor may move a mutated argument, and the writes would be lost."""
    dtensor = importlib.import_module("torch.distributed.tensor").DTensor
    dtensor._op_dispatcher._custom_op_handlers[overload] = handler


def fake_mode() -> type:
    from torch._subclasses.fake_tensor import FakeTensorMode

    return FakeTensorMode


def functional_mode() -> type:
    from torch._subclasses.functional_tensor import FunctionalTensorMode

    return FunctionalTensorMode
