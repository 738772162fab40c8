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

_Start = tuple[FrameType, dict[str, Any]]  # With the arrays that its names then had.


class _Waiting(threading.local):
    """The call on this thread whose body has not started yet."""

    call: tuple["NameWatch", list[_Start]] | None = None


_waiting = _Waiting()


def _note_start(code: CodeType, _offset: int = 0, frame: FrameType | None = None) -> None:
    if (call := _waiting.call) and call[0].code is code:
        _waiting.call, frame = None, frame or sys._getframe(1)
        call[1].append((frame, call[0].arrays_in(frame)))


def _trace_start(body: Callable[..., Any], values: Sequence[Any]) -> Any:
    """A debugger's or a coverage tool's own tracer misses nothing."""
    outer = sys.gettrace()

    def trace(frame: FrameType, event: Any, argument: Any) -> Any:
        _note_start(frame.f_code, frame=frame)
        own = outer(frame, event, argument) if outer else None
        sys.settrace(trace if _waiting.call else outer)
        return own

    sys.settrace(trace)
    try:
        return body(*values)
    finally:
        if sys.gettrace() is trace:
            sys.settrace(outer)


# From Python 3.12, a tracer slows all code, but one function can be watched alone.
_tool = None
if sys.version_info >= (3, 12):
    _tool = next((free for free in (4, 3) if sys.monitoring.get_tool(free) is None), None)
    if _tool is not None:
        sys.monitoring.use_tool_id(_tool, "opwright")
        sys.monitoring.register_callback(_tool, sys.monitoring.events.PY_START, _note_start)


class NameWatch:
    """For these parameters of a function, which may be decorated."""

    def __init__(self, function: Callable[..., Any], names: Sequence[str]) -> None:
        self.code, self._names = inspect.unwrap(function).__code__, names
        if sys.version_info >= (3, 12) and _tool is not None:
            sys.monitoring.set_local_events(_tool, self.code, sys.monitoring.events.PY_START)

    def run(self, body: Callable[..., Any], values: Sequence[Any]) -> Any:
        """Raises TypeError if the body leaves a name, or an item of a list, with another array."""
        started: list[_Start] = []
        _waiting.call = self, started
        try:
            returned = body(*values) if _tool is not None else _trace_start(body, values)
            if started:
                given, now = started[0][1], self.arrays_in(started[0][0])
                for name in given:
                    if given[name] is not None and now.get(name) is not given[name]:
                        raise TypeError(
                            f"{name} = ... only renames another array. Write {name}[...] = ..."
                        )
            return returned
        finally:
            _waiting.call = None
            started.clear()  # The frame holds the arrays, and refers back to this one.

    def arrays_in(self, frame: FrameType) -> dict[str, Any]:
        variables, found = frame.f_locals, {}
        for name in self._names:
            value = found[name] = variables.get(name)
            if type(value) is list:
                found.update({f"{name}[{k}]": item for k, item in enumerate(value)})
        return found
