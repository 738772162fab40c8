"""Leads the functions of a Library to its own code in `torch.ops`, whatever is loaded later."""

import itertools
import sys
import threading
import time
import weakref
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from threading import get_ident
from typing import Any

from ... import _lost_errors, _platform
from ..._description import Op, Param
from . import compiled, numbers, private
from .numbers import Places
from .private import runs_while_tracing

_LONGEST_WAIT = 10.0  # Seconds. A call that old has long found its code, and may wait for ours.

_Respelt = tuple[int, str, str, tuple[Any, ...]]  # The index, both names, and the default if any.

lock = threading.RLock()  # Held while any library is loaded or attached.
_callers: list[int] = []  # The thread of each call that is on its way.
_platform.at_fork(before=lock.acquire, after_in_parent=lock.release, after_in_child=lock.release)
_platform.at_fork(after_in_child=_callers.clear)

_keys = map(str, itertools.count())
_routes: weakref.WeakValueDictionary[str, "Route"] = weakref.WeakValueDictionary()
_connected: dict[str, bool] = {}  # By key: whether DTensor had been imported by then.


class Route:
    """From one function to the op that `find` gives.

    `has_name` tells whether the op's public name still means this code. `portable` is the op if
    it is a portable one without overloads.
    """

    def __init__(
        self, name: str, portable: Op | None, find: Callable[[], Any], has_name: Callable[[], bool]
    ) -> None:
        self.name, self.portable, self.find, self.has_name = name, portable, find, has_name
        self.key = next(_keys)
        self.op: Any = None
        self.had_name = False
        self.numbers: Places = ()
        self.respelt: tuple[_Respelt, ...] = ()
        self.seeds: Places = tuple((p.index, p.name) for p in portable.seeds) if portable else ()
        _routes[self.key] = self

    def call(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        """Compiled code is guarded on `key` and `op`, and traced again when either changes."""
        if sys.modules["torch"].compiler.is_dynamo_compiling():
            _prepare(self.key)
            return self._pass_on(args, kwargs)
        _callers.append(thread := get_ident())
        try:
            if _connected.get(self.key) is ("torch.distributed.tensor" in sys.modules):
                return self._pass_on(args, kwargs)
        except RuntimeError as error:
            _lost_errors.of_allocators.raise_original(error)
        finally:
            _callers.remove(thread)
        self.connect()  # It waits for any load, so no load may wait for it.
        return self.call(args, kwargs)

    def _pass_on(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        for index, keyword in self.seeds:
            if index < len(args):
                args = (*args[:index], _as_seed(args[index]), *args[index + 1 :])
            elif keyword in kwargs:
                kwargs[keyword] = _as_seed(kwargs[keyword])
        for index, keyword in self.numbers:
            value = args[index] if index < len(args) else kwargs.get(keyword)
            if value is not None and type(value) is not float:
                numbers.refuse_derivative(self.name, keyword, value)
                if numbers.would_freeze_in_onnx(value) and self.portable:
                    from ..onnx import tracing

                    return tracing.call_as_node(self.portable, self.portable.bind(args, kwargs))
        for index, name, spelt, default in self.respelt:
            if index >= len(args) and (name in kwargs or default):
                kwargs[spelt] = kwargs.pop(name) if name in kwargs else default[0]
        return self.op(*args, **kwargs)

    def connect(self) -> None:
        with lock:
            has_dtensors = "torch.distributed.tensor" in sys.modules
            self.op = self.find()
            self.had_name = self.has_name()
            self.numbers = numbers.places_in(self.op)
            self.respelt = _respelt(self.portable, self.op) if self.portable else ()
            _connected[self.key] = has_dtensors

    def disconnect(self) -> None:
        _connected.pop(self.key, None)
        self.had_name = False
        self.op = lambda *args, **kwargs: self.call(args, kwargs)


def _respelt(op: Op, registered: Any) -> tuple[_Respelt, ...]:
    """The arguments that a schema in text cannot have as they are."""
    return tuple(
        (param.index, param.name, argument.name, (schema_default(param),) * param.has_default)
        for param, argument in zip(op.arguments, private.arguments_of(registered)[0], strict=False)
        if (param.name, param.has_default) != (argument.name, argument.has_default_value())
    )


def schema_default(param: Param) -> Any:
    is_dtype = param.has_default and param.type == "ScalarType"
    return getattr(sys.modules["torch"], param.default) if is_dtype else param.default


def _as_seed(source: Any) -> Any:
    """`torch.ops` takes a seed, or None to draw it from the default generator."""
    torch = sys.modules["torch"]
    if isinstance(source, torch.Tensor) or not isinstance(source, torch.Generator):
        return source
    return torch.randint(
        -(2**31), 2**31, (2,), generator=source, dtype=torch.int32, device=source.device
    )


@runs_while_tracing
def _prepare(key: str) -> None:
    while _connected.get(key) is not ("torch.distributed.tensor" in sys.modules):
        _routes[key].connect()


def notice_replacements() -> None:
    """A library that registers itself calls this too: see hosts/torch/compat/announcement.hpp."""
    with lock:
        for reference in _routes.valuerefs():
            if (route := reference()) and route.had_name and not route.has_name():
                route.disconnect()
        compiled.notice_replacements()


@contextmanager
def closed() -> Iterator[None]:
    """Lets definitions change with no call on its way. The caller holds `lock`."""
    _connected.clear()
    deadline = time.monotonic() + _LONGEST_WAIT
    while set(_callers) - {get_ident()} and time.monotonic() < deadline:
        time.sleep(1e-3)
    try:
        yield
    finally:
        notice_replacements()
