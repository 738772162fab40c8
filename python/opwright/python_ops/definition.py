"""Turns functions into a library."""

import inspect
import itertools
import sys
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from .. import _native
from .._binary import Binary
from .declarations import Declaration, Flag, Kernel, Kind, Option, Parameter, Wrapper
from .runner import Runner
from .signature import parameters_of

RULES = {"backward": Option.BACKWARD, "jvp": Option.JVP}

_numbers = itertools.count()


@dataclass(frozen=True)
class Code:
    """A function for the signature, and the compiled kernels that run instead of its body."""

    function: Callable[..., Any]
    compiled: Mapping[str, Any] = field(default_factory=dict)  # By device.

    @staticmethod
    def of(function: Callable[..., Any], kernel: Any, cuda_kernel: Any) -> "Code":
        if not inspect.isfunction(inspect.unwrap(function)):
            raise TypeError(f"expected a function, got {function!r}")
        given = {"CPU": kernel, "CUDA": cuda_kernel}
        return Code(function, {device: each for device, each in given.items() if each is not None})

    def declaration(
        self, full_name: str, dtypes: Sequence[str], options: Sequence[tuple[Option, str]] = ()
    ) -> Declaration:
        try:
            parameters = parameters_of(self.function)
            kernels = self._kernels(parameters, dtypes, (Option.SIDE_EFFECTS, "") in options)
        except TypeError as error:
            raise TypeError(f"{full_name}: {error}") from None
        if not self.compiled:  # A body may add to its results, and so read them.
            parameters = [
                p._replace(flags=p.flags | Flag.ZEROED) if Flag.RESULT in p.flags else p
                for p in parameters
            ]
            options = [*options, (Option.TAG, "cudagraph_unsafe")]
        options = [(Option.DOC, inspect.getdoc(self.function) or ""), *options]
        keywords = [p for p in parameters if p.keyword_only and Flag.RESULT not in p.flags]
        if keywords:
            options += [(Option.KEYWORD_ONLY, ""), (Option.ARG, keywords[0].name)]
        return Declaration(*self.place(full_name), parameters, options, kernels)

    def place(self, full_name: str) -> tuple[str, str, str, int]:
        space, _, name = full_name.partition("::")
        code = inspect.unwrap(self.function).__code__
        return space, name, code.co_filename, code.co_firstlineno

    def _kernels(
        self, parameters: list[Parameter], dtypes: Sequence[str], has_side_effects: bool
    ) -> list[Kernel]:
        is_generic = any(p.kind is Kind.TENSOR and p.dtype is None for p in parameters)
        if is_generic and not dtypes:
            raise TypeError('list the dtypes of its tensors, as in dtypes=("float32", "float64")')
        if self.compiled:
            _require_plain(parameters)
            by_device = self.compiled
        else:
            by_device = dict.fromkeys(
                ("CPU", "CUDA"), Runner(self.function, parameters, has_side_effects)
            )
        return [
            Kernel(
                device,
                element,
                [p.dtype or element if p.kind is Kind.TENSOR else None for p in parameters],
                _compiled_for(code, element) if self.compiled else code,
            )
            for element in (dtypes if is_generic else [None])
            for device, code in by_device.items()
        ]


def _require_plain(parameters: Sequence[Parameter]) -> None:
    for each in parameters:
        if each.wrappers not in (0, Wrapper.OPTIONAL) or Flag.STRIDED in each.flags:
            raise TypeError(f"{each.name}: a compiled kernel takes no list, and nothing strided")


def _compiled_for(given: Any, dtype: str | None) -> object:
    if isinstance(given, Mapping) and dtype not in given:
        raise TypeError(f"there is no compiled kernel for {dtype}")
    function = given[dtype] if isinstance(given, Mapping) else given
    tvm_ffi = sys.modules.get("tvm_ffi")
    if tvm_ffi is None or not isinstance(function, tvm_ffi.Function):
        raise TypeError(f'a kernel is a tvm_ffi.Function, such as module["name"], not {function!r}')
    from .. import tvm  # noqa: F401  # It connects the runtime.

    return function


def binary_of(
    name: str, forward: Declaration | Binary, dtypes: Sequence[str], rules: Mapping[str, Code]
) -> Binary:
    """A library with the op `name`, which may come from another, and these rules of it."""
    declarations = [forward] if isinstance(forward, Declaration) else []
    for kind, code in rules.items():
        rule = f"{name.partition('.')[0]}_{kind}"
        link = (RULES[kind], rule.partition("::")[2])
        declarations += [
            code.declaration(rule, dtypes),
            Declaration(*code.place(name), None, [link]),
        ]
    taken = (
        (forward.registry, _with_rules(forward, name))
        if isinstance(forward, Binary)
        else (0, set())
    )
    try:
        read = _native.declare(declarations, *taken)
    except RuntimeError as error:
        raise RuntimeError(f"{name}: {error}") from None
    # torch.compile's caches depend on the declarations, and each body is a build of its own.
    facts = [(each.space, each.name, each.params, each.options) for each in declarations]
    base = forward.build if isinstance(forward, Binary) else None
    binary = Binary.of(None, _native.build_of(ascii((facts, base, dtypes, next(_numbers)))), read)
    if binary.errors:
        raise RuntimeError(binary.errors)
    return binary


def _with_rules(binary: Binary, name: str) -> set[str]:
    names = [name]
    for each in names:
        op = binary.ops[each]
        rules = op.backward and op.backward.name, op.jvp and op.jvp.name, op.vmap
        names += [rule for rule in rules if rule and rule not in names]
    return set(names)
