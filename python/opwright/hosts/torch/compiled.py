"""Keeps torch.compile right when a name passes to another build. Its graphs know only the name.

What was compiled before is traced again. A backward that is still to run stays with the build whose
forward ran.
"""

import functools
from collections.abc import Callable
from typing import Any, NamedTuple
from weakref import WeakKeyDictionary

from . import private

Rename = Callable[[str], str]


class Definition(NamedTuple):
    """One build's op."""

    names: set[str]  # All that it may have in a graph.
    has_names: Callable[[], bool]  # Whether those still lead to it.
    rename: Rename  # Gives one that does.


_definitions: dict[tuple[str, int], Definition] = {}  # By public name and build.
_moved: WeakKeyDictionary[type, dict[str, Rename]] = WeakKeyDictionary()  # By compiled function.


def watch(name: str, build: int, definition: Definition) -> None:
    _definitions[name, build] = definition


def notice_replacements() -> None:
    lost = [key for key, definition in list(_definitions.items()) if not definition.has_names()]
    moved = {name: each.rename for each in map(_definitions.pop, lost) for name in each.names}
    if not moved:
        return
    private.forget_compiled_code()
    for function in private.compiled_functions():
        if function not in _moved:
            _moved[function] = {}
            _redirect(function, _moved[function])
        for name, rename in moved.items():
            _moved[function].setdefault(name, rename)


def _redirect(function: Any, moved: dict[str, Rename]) -> None:
    def choose(op: Any) -> Any:
        name = op.name()
        return private.overload_called(moved[name](name)) if name in moved else op

    def redirected(method: Callable[..., Any]) -> Any:
        @functools.wraps(method)
        def run(*args: Any) -> Any:
            with private.replacing_ops(choose):
                return method(*args)

        return staticmethod(run)

    function.forward = redirected(function.forward)
    function.backward = redirected(function.backward)
    private.refuse_compiled_autograd(
        function,
        "opwright has loaded another build of an op since this forward ran, and compiled autograd "
        "would use it. Run the forward again",
    )
