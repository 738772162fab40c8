"""Finds the parameter that a body has rebound, as in `out = x * 2`, which fills nothing.

The interpreter hands over the body's frame when it starts. After the call, that frame still says
what each name refers to.
"""

import inspect
import sys
import threading
from collections.abc import Callable, Sequence
from types import CodeType, FrameType
from typing import Any


class _Waiting(threading.local):
    """The call on this thread whose body has not started yet."""

    code: CodeType | None = None
    note: Callable[[FrameType], None]


_waiting = _Waiting()


def _hand_over(frame: FrameType) -> None:
    if frame.f_code is _waiting.code:
        _waiting.code = None
        _waiting.note(frame)


def _trace_start(call: Callable[[], Any]) -> Any:
    """A debugger's or a coverage tool's own tracer misses nothing."""
    outer = sys.gettrace()

    def trace(frame: FrameType, event: str, argument: Any) -> Any:
        _hand_over(frame)
        own = outer(frame, event, argument) if outer else None
        sys.settrace(trace if _waiting.code else outer)
        return own

    sys.settrace(trace)
    try:
        return call()
    finally:
        if sys.gettrace() is trace:
            sys.settrace(outer)


# From Python 3.12, a tracer slows all code, but one function can be watched alone.
_tool = None
if sys.version_info >= (3, 12):
    _tool = next((free for free in (4, 3) if sys.monitoring.get_tool(free) is None), None)
    if _tool is not None:
        sys.monitoring.use_tool_id(_tool, "opwright")
        sys.monitoring.register_callback(
            _tool, sys.monitoring.events.PY_START, lambda *_: _hand_over(sys._getframe(1))
        )


class NameWatch:
    """For these parameters of a function, which may be decorated."""

    def __init__(self, function: Callable[..., Any], names: Sequence[str]) -> None:
        self._code, self._names = inspect.unwrap(function).__code__, names
        if sys.version_info >= (3, 12) and _tool is not None:
            sys.monitoring.set_local_events(_tool, self._code, sys.monitoring.events.PY_START)

    def run(self, call: Callable[[], Any]) -> Any:
        """Raises TypeError if `call` leaves a name, or an item of a list, with another array."""
        started: list[tuple[FrameType, dict[str, Any]]] = []
        _waiting.code = self._code
        _waiting.note = lambda frame: started.append((frame, self._arrays_in(frame)))
        try:
            returned = call() if _tool is not None else _trace_start(call)
            for frame, given in started:
                _require_same(given, self._arrays_in(frame))
            return returned
        finally:
            _waiting.code = None
            started.clear()  # The frame holds the arrays, and refers back to this one.

    def _arrays_in(self, frame: FrameType) -> dict[str, Any]:
        variables, found = frame.f_locals, {}
        for name in self._names:
            value = found[name] = variables.get(name)
            if isinstance(value, list):
                found.update({f"{name}[{k}]": item for k, item in enumerate(value)})
        return found


def _require_same(given: dict[str, Any], now: dict[str, Any]) -> None:
    for name, array in given.items():
        if array is not None and now.get(name) is not array:
            raise TypeError(f"{name} = ... only renames another array. Write {name}[...] = ...")
