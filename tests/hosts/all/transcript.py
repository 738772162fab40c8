"""Saves what PyTorch makes of seeded definitions and calls, with one of the two adapters.

usage: transcript.py <file to write> <library>...
"""

import logging
import random
import sys
import warnings

import drawn_ops
import opwright
import torch
from opwright import _native
from opwright.hosts.torch import private
from torch.autograd import forward_ad
from torch.fx.experimental.proxy_tensor import make_fx
from torch.utils._pytree import tree_leaves, tree_map_only

DRAWN_OPS = 40
CALLS = 2  # For each op and each way.


def tensors_in(tree):
    return [x for x in tree_leaves(tree) if isinstance(x, torch.Tensor)]


def each_inexact(function, tree):
    def change(x):
        return function(x) if x.is_floating_point() or x.is_complex() else x

    return tree_map_only(torch.Tensor, change, tree)


def plain(call, values, draw):
    return call(values), values, [x._version for x in tensors_in(values)]


def in_inference_mode(call, values, draw):
    with torch.inference_mode():
        return call(values), values


def under_autocast(call, values, draw):
    with torch.autocast("cpu", torch.bfloat16):
        return call(values), values


def on_meta(call, values, draw):
    return call(tree_map_only(torch.Tensor, lambda x: x.to("meta"), values))


def backward(call, values, draw, create_graph=False):
    values = each_inexact(lambda x: x.requires_grad_(draw.random() < 0.8), values)
    leaves = [x for x in tensors_in(values) if x.requires_grad]
    if draw.random() < 0.7:
        values = each_inexact(torch.clone, values)
    results = tensors_in(call(values))
    roots = [y for y in results if y.requires_grad and draw.random() < 0.8]
    seeds = [torch.full_like(y, 2) for y in roots]
    options = {"allow_unused": True, "create_graph": create_graph}
    return results, torch.autograd.grad(roots, leaves, seeds, **options) if roots else (), leaves


def backward_twice(call, values, draw):
    _, gradients, leaves = backward(call, values, draw, create_graph=True)
    roots = [x.abs().sum() for x in tensors_in(gradients) if x.requires_grad]
    return torch.autograd.grad(roots, leaves, allow_unused=True) if roots else ()


def forward_mode(call, values, draw):
    def dual(x):
        return forward_ad.make_dual(x, torch.full_like(x, 3)) if draw.random() < 0.7 else x

    with forward_ad.dual_level():
        return [
            tuple(forward_ad.unpack_dual(y)) for y in tensors_in(call(each_inexact(dual, values)))
        ]


def of_tensors(call, values):
    """The call as a function of its tensors, that gives a list of tensors."""

    def function(*tensors):
        remaining = iter(tensors)
        return tensors_in(call(tree_map_only(torch.Tensor, lambda _: next(remaining), values)))

    return function


def under_vmap(call, values, draw):
    given = tensors_in(values)
    dims = tuple(draw.choice([0, 0, None]) for _ in given)
    batch = [
        x if dim is None else torch.stack([x, x + x]) for x, dim in zip(given, dims, strict=True)
    ]
    return torch.vmap(of_tensors(call, values), dims, randomness="different")(*batch), batch


def under_vjp(call, values, draw):
    results, pull_back = torch.func.vjp(of_tensors(call, values), *tensors_in(values))
    return results, pull_back([torch.ones_like(y) for y in results])


def traced(call, values, draw):
    graph = make_fx(of_tensors(call, values), tracing_mode="fake")(*tensors_in(values)).graph
    return [str(node.target) for node in graph.nodes if node.op == "call_function"]


WAYS = [
    plain,
    in_inference_mode,
    under_autocast,
    on_meta,
    backward,
    backward_twice,
    forward_mode,
    under_vmap,
    under_vjp,
    traced,
]


def as_data(x):
    elements = None if x.is_meta else repr(x.detach().resolve_conj().tolist())
    return str(x.dtype), list(x.shape), x.stride(), x.requires_grad, elements


def outcome(function, op, way, seed):
    draw = random.Random(seed)
    torch.manual_seed(draw.getrandbits(32))
    values = drawn_ops.arguments_for(op, draw)
    if draw.random() < 0.25:
        values = drawn_ops.disturbed(values, draw)

    def call(values):
        return function(**{p.name: x for p, x in zip(op.arguments, values, strict=True)})

    try:
        return "gives", tree_map_only(torch.Tensor, as_data, way(call, values, draw))
    except (RuntimeError, TypeError, ValueError) as error:
        return "raises", type(error).__name__, str(error).splitlines()[0]


def registrations(name):
    names = {name, _native.name_behind_wrapper(name), *_native.stand_in_names(name)}
    overloads = map(private.overload_called, filter(private.is_defined, sorted(names)))
    return [(str(each._schema), sorted(map(str, each.tags))) for each in overloads]


def main(output, *paths):
    warnings.simplefilter("ignore")
    logging.disable()  # Fake tensors log each error.
    libraries = [opwright.load(path) for path in paths]
    for number in range(DRAWN_OPS):
        libraries.append(drawn_ops.define(f"drawn::op{number}", random.Random(number))._library)
    lines = {}
    for library in libraries:
        for name, op in library._binary.ops.items():
            lines[name] = "has", registrations(name)
            is_drawn_rule = name.startswith("drawn::") and name.endswith(("_backward", "_jvp"))
            for way in WAYS * (not is_drawn_rule):
                for seed in (f"{name} {way.__name__} {number}" for number in range(CALLS)):
                    lines[seed] = outcome(library[name], op, way, seed)
    with open(output, "w") as file:
        file.writelines(f"{label}\t{line[0]}\t{line[1:]}\n" for label, line in lines.items())


if __name__ == "__main__":
    main(*sys.argv[1:])
