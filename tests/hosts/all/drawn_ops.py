"""Seeded definitions of ops in Python, and seeded calls of any portable op."""

import inspect
import re
from typing import Annotated

import numpy as np
import opwright
import torch
from opwright import In, InOut, Out

DTYPES = [torch.float32, torch.float64, torch.bfloat16, torch.int64, torch.int32, torch.complex64]
SCALARS = [
    ("gain", float, 0.5),
    ("count", int, 2),
    ("flag", bool, True),
    ("mode", str, "a, b"),
    ("steps", list[int] | None, None),
    ("limit", float | None, None),
]


def _function(parameters, body):
    """It calls `body` with a dict of its arguments."""
    signature = inspect.Signature(parameters)

    def function(*args, **kwargs):
        body(signature.bind(*args, **kwargs).arguments)

    function.__signature__ = signature
    return function


def _parameter(name, annotation, **options):
    options.setdefault("kind", inspect.Parameter.POSITIONAL_OR_KEYWORD)
    return inspect.Parameter(name, annotation=annotation, **options)


def _mixing(read, written):
    """A body in which each tensor that is written depends on all that are read."""

    def body(values):
        total = sum(
            np.asarray(values[name], "float64") for name in read if values[name] is not None
        )
        for factor, name in enumerate(written, 2):
            if values[name] is not None:
                values[name][...] += factor * total

    return body


def define(name, draw):
    """Its derivatives are no true ones, but they show what a host has given them."""
    shape = draw.choice(["...", "... n", "n 2"])

    def tensors(view, names, *options):
        return [_parameter(each, Annotated[(view, shape, *options)]) for each in names]

    def some(names, chance=0.5):
        return [each for each in names if draw.random() < chance]

    inputs, state, optional = ["x", *some(["y"])], some(["state"], 0.3), some(["extra"])
    results = some(["out"], 0.7 if state else 1) + some(["other"], 0.3)
    hidden = some(["slope"], 0.4) if results else []
    extra_view = draw.choice([In, InOut])
    kind = draw.choice([inspect.Parameter.POSITIONAL_OR_KEYWORD, inspect.Parameter.KEYWORD_ONLY])
    parameters = [
        *tensors(In, inputs),
        *tensors(InOut, state),
        *tensors(Out, results),
        *tensors(Out, hidden, "saved_only"),
        *(_parameter(each, Annotated[extra_view, shape] | None, default=None) for each in optional),
        *(_parameter(each, of, default=value, kind=kind) for each, of, value in some(SCALARS, 0.3)),
    ]
    written = state + results + hidden + optional * (extra_view is InOut)
    constants = some(inputs[1:], 0.3)
    op = opwright.op(
        name,
        dtypes=("float32", "float64", "bfloat16"),
        non_differentiable=constants,
        autocast=draw.choice([None, "lower_precision", "float32", "promote"]),
        side_effects=draw.random() < 0.1,
    )(_function(parameters, _mixing(inputs, written)))

    def add_rule(add, given, made):
        given = [*given, *some([*inputs, *results, *hidden])]
        add(_function([*tensors(In, given), *tensors(Out, made)], _mixing(given, made)))

    varying = [each for each in inputs if each not in constants]
    if results and draw.random() < 0.8:
        gradients = [f"grad_{each}" for each in [results[0], *some(results[1:])]]
        add_rule(op.backward, gradients, [f"grad_{each}" for each in ["x", *some(varying[1:])]])
    if results and not state and extra_view is In and draw.random() < 0.6:
        add_rule(op.jvp, [f"tangent_{x}" for x in varying], [f"tangent_{x}" for x in results])
    return op


def _drawn_values(op, draw):
    sizes = {}
    batch = draw.choice([[], [2], [3], [2, 1], [0]])
    common = getattr(torch, draw.choice(op.dtypes)) if op.dtypes else torch.float32

    def size(text):
        for name in re.findall(r"[a-z_]+", str(text)):
            sizes.setdefault(name, draw.randint(1, 3))
        return eval(str(text).replace("/", "//"), {}, sizes)

    def tensor(param, dtype):
        shape = batch * param.batched + [*map(size, param.dimensions)]
        is_index = not dtype.is_floating_point and not dtype.is_complex
        return torch.zeros(shape, dtype=dtype) if is_index else torch.randn(shape).to(dtype)

    def value(param):
        if param.is_seed or (param.optional and draw.random() < 0.3):
            return None
        if param.kind == "tensor":
            dtype = common if draw.random() < 0.6 else draw.choice(DTYPES)
            if param.is_tensor_list:
                return [tensor(param, dtype) for _ in range(2)]
            return tensor(param, dtype)
        if "list" in param.wrappers:
            return draw.choice([[], [1, 2]])
        if param.kind == "integer":
            return size(param.name)
        return {"real": 0.25, "boolean": True, "string": "b"}.get(param.kind, common)

    return [value(param) for param in op.arguments]


def arguments_for(op, draw):
    """One value for each argument. The op takes them, unless no such were found."""
    for _ in range(40):
        values = _drawn_values(op, draw)
        try:
            op.plan_results(values)
        except (RuntimeError, TypeError, ValueError):
            continue
        break
    return values


def disturbed(values, draw):
    """With one tensor changed in a way that the op may have to refuse."""
    places = [place for place, value in enumerate(values) if isinstance(value, torch.Tensor)]
    if not places:
        return values
    place = draw.choice(places)
    x = values[place]
    changes = [
        lambda: x.real.to(torch.int16),
        lambda: x.new_zeros([*x.shape, 5]),
        lambda: torch.stack([x, x], -1)[..., 0],
        lambda: x.new_zeros(()).expand(x.shape),
        lambda: x.to("meta"),
        lambda: next((values[i] for i in places if values[i].dtype == x.dtype), x),
    ]
    return [*values[:place], draw.choice(changes)(), *values[place + 1 :]]
