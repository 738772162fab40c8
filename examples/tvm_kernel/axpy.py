"""An op and its backward that TVM schedules and compiles. Run it with ./dev tvm."""

from collections.abc import Callable
from typing import Annotated, Any

import opwright
import opwright.tvm  # TVM's parallel loops then run on the threads of the host.
import tvm
from opwright import In, Out
from tvm import te


def compiled(name: str, inputs: int, *formulas: Callable[..., Any]) -> Any:
    """A function of vectors, with a result for each formula, on all threads and in vector code."""
    n = te.var("n", dtype="int64")
    vectors = [te.placeholder((n,), "float32") for _ in range(inputs)]

    def result(place: int) -> Any:
        return te.compute((n,), lambda i: formulas[place](*(v[i] for v in vectors)), f"out{place}")

    results = [result(place) for place in range(len(formulas))]
    function = te.create_prim_func(vectors + results).with_attr("global_symbol", name)
    schedule = tvm.s_tir.Schedule(tvm.IRModule({name: function}))
    schedule.work_on(name)
    for each in results:
        (loop,) = schedule.get_loops(schedule.get_sblock(each.name))
        pieces, _, lanes = schedule.split(loop, [None, 1024, 8])
        schedule.parallel(pieces)
        schedule.vectorize(lanes)
    return tvm.compile(schedule.mod, target="llvm")


forward = compiled("axpy", 2, lambda x, y: 2 * x + y)
backward = compiled("axpy_backward", 1, lambda grad: 2 * grad, lambda grad: grad)


@opwright.op("demo::axpy", dtypes=("float32",), kernel=forward["axpy"])
def axpy(x: Annotated[In, "..."], y: Annotated[In, "..."], out: Annotated[Out, "..."]) -> None: ...


@axpy.backward(kernel=backward["axpy_backward"])
def axpy_backward(
    grad_out: Annotated[In, "..."], grad_x: Annotated[Out, "..."], grad_y: Annotated[Out, "..."]
) -> None: ...


if __name__ == "__main__":
    import torch

    x = torch.ones(3, requires_grad=True)
    axpy(x, x).sum().backward()
    print(axpy(x, x), x.grad)
