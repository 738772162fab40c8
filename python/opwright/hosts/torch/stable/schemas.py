"""The schemas of an op's names, as text that PyTorch can parse."""

from dataclasses import dataclass

from ...._description import Op
from ..private_dispatch import can_parse


@dataclass(frozen=True)
class Dispatching:
    """What the engine says about an op in PyTorch."""

    types: tuple[str, ...]  # Per argument, with its alias mark.
    defaults: tuple[str, ...]  # Likewise. Empty if it has none.
    results: str
    inner_results: str
    tags: tuple[str, ...]
    is_random: bool
    has_anchor: bool
    has_fake: bool
    shows_wrapper: bool
    only_hides_results: bool
    has_stand_ins: tuple[bool, bool]  # The one for compiled graphs, and the pure one.
    has_autocast: bool
    cpu_fallback: bool


def spelt_names(op: Op) -> list[str]:
    """The parser refuses a few, such as `in`."""
    return [p.name if can_parse(f"int {p.name}") else f"{p.name}_" for p in op.arguments]


def public_schema(op: Op, facts: Dispatching) -> str:
    return f"({', '.join(_arguments(op, facts))}) -> {facts.results}"


def inner_schema(op: Op, facts: Dispatching) -> str:
    arguments = ["Tensor _anchor"] * facts.has_anchor + _arguments(op, facts)
    return f"({', '.join(arguments)}) -> {facts.inner_results}"


def stand_in_schema(op: Op, facts: Dispatching, is_pure: bool) -> str:
    types = ["Tensor"] * facts.has_anchor
    types += [param.type for param in op.arguments] if is_pure else facts.types
    numbered = "".join(f", {each} _{place}" for place, each in enumerate(types, 2))
    return f"(Tensor? _fresh, int _empty_lists{numbered}) -> {facts.inner_results}"


def _arguments(op: Op, facts: Dispatching) -> list[str]:
    """A default that the parser refuses, such as infinity, is left out, with those before it."""
    texts: list[str] = []
    can_have_default = True
    for param, name in reversed(list(zip(op.arguments, spelt_names(op), strict=True))):
        text = f"{facts.types[param.index]} {name}"
        with_default = f"{text}={facts.defaults[param.index]}"
        keeps = param.has_default and can_have_default and can_parse(with_default)
        can_have_default = keeps or param.keyword_only
        texts.insert(0, with_default if keeps else text)
    if first := next((param for param in op.arguments if param.keyword_only), None):
        texts.insert(first.index, "*")
    return texts
