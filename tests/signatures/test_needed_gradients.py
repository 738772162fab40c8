import jax
import jax.numpy as jnp
import opwright
import pytest
import torch
from signatures.runners import assert_all_close
from torch._dynamo import compiled_autograd
from torch.utils._python_dispatch import TorchDispatchMode


class Backwards(TorchDispatchMode):
    """Notes which results each backward gives."""

    def __init__(self):
        super().__init__()
        self.seen = []

    def __torch_dispatch__(self, op, types, args=(), kwargs=None):
        results = op(*args, **(kwargs or {}))
        if "_backward" in op.name():
            self.seen.append([result is not None for result in results])
        return results


@pytest.fixture(scope="module")
def products(lib, built_library):
    examples = opwright.load(built_library("examples_portable"))
    return {
        "masked": (lib.masked, torch.mul),
        "matmul": (examples.matmul, torch.matmul),
        "formula": (examples.swiglu, lambda a, b: torch.nn.functional.silu(a) * b),
    }


@pytest.mark.parametrize("name", ["masked", "matmul", "formula"])
@pytest.mark.parametrize("needed", [[True, False], [False, True], [True, True]])
def test_only_what_is_needed_is_computed(products, name, needed):
    op, reference = products[name]
    # One input is frozen, or else autograd is not asked for its gradient.
    for frozen in (True, False):
        inputs = [torch.randn(40, 40, requires_grad=n or not frozen) for n in needed]
        asked = [x for x, n in zip(inputs, needed, strict=True) if n]
        with Backwards() as mode:
            grads = torch.autograd.grad(op(*inputs).sum(), asked)
        assert mode.seen == [needed]
        torch.testing.assert_close(grads, torch.autograd.grad(reference(*inputs).sum(), asked))


def test_a_caller_can_leave_a_result_out(lib, run):
    grad, x, mask = torch.randn(3, 2, 3)

    def function(grad, x, mask):
        grad_x, grad_mask = lib.masked_backward(grad, x, mask, needs_grad_x=False)
        assert grad_x is None
        return grad_mask

    assert_all_close(run(function, grad, x, mask), [grad * x])


def test_inductor(lib):
    x, mask = torch.randn(3, 4, requires_grad=True), torch.randn(4)
    torch.compile(lambda x: lib.masked(x, mask), fullgraph=True)(x).backward(torch.ones(3, 4))
    torch.testing.assert_close(x.grad, mask.expand(3, 4))


def test_compiled_autograd_keeps_the_cases_apart(lib):
    for frozen in (0, 1):
        inputs = [torch.randn(2, 2, requires_grad=i != frozen) for i in (0, 1)]
        with compiled_autograd._enable(lambda graph: graph):
            lib.masked(*inputs).sum().backward()
        torch.testing.assert_close(inputs[1 - frozen].grad, inputs[frozen])


def test_jax(lib):
    x = jnp.ones((2, 3))
    lowered = jax.jit(jax.grad(lambda x, mask: lib.masked(x, mask).sum())).lower(x, x).as_text()
    assert "needs_grad_mask = 0" in lowered
    assert "needs_grad_x = 1" in lowered


def test_a_frozen_input_of_a_formula_may_broadcast(products):
    op, reference = products["formula"]
    for shapes in [[(70, 33), (33,)], [(33,), (70, 33)], [(), ()], [(70, 1), (1, 33)]]:
        a, b = (torch.randn(shape) for shape in shapes)
        got, expected = (torch.func.grad(lambda a, f=f: f(a, b).sum())(a) for f in (op, reference))  # noqa: B023
        torch.testing.assert_close(got, expected, rtol=1e-4, atol=1e-4)
