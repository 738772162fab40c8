from typing import Optional

import pytest
import torch
from hosts.torch import random_signatures


def inferred(source, name, mutated=()):
    scope = {"torch": torch, "Tensor": torch.Tensor, "Optional": Optional}
    scope["Number"] = torch.types.Number
    exec(source, scope)
    return torch._C.parse_schema(
        name + torch.library.infer_schema(scope["op"], mutates_args=mutated)
    )


def assert_same(op, expected):
    assert op._schema == expected
    assert str(op._schema) == str(expected)


@pytest.mark.parametrize("seed", range(random_signatures.COUNT))
def test_random_signatures_equal_infer_schema(ops, seed):
    _, source, mutated = random_signatures.signature(seed)
    op = getattr(ops.drawn, f"op{seed}").default
    assert_same(op, inferred(source, f"drawn::op{seed}", mutated))


def test_sixty_four_parameters(ops):
    assert len(ops.drawn.op0.default._schema.arguments) == 64


@pytest.mark.parametrize(
    ("name", "parameters", "mutated"),
    [
        ("legacy::scale_add", "(x: Tensor, y: Tensor, alpha: float = 1.0) -> Tensor", ()),
        ("schemas::shift", "(x: Tensor, eps: float = 1e-6, block: int = 16) -> Tensor", ()),
        ("schemas::reduce", "(x: Tensor, how: str = 'mean') -> Tensor", ()),
        (
            "schemas::renamed",
            "(input: Tensor, *, epsilon: float = 0.5, size: int = 2) -> Tensor",
            (),
        ),
        ("schemas::scale_into", "(out: Tensor, x: Tensor, factor: int) -> None", ("out",)),
        ("schemas::unnamed", "(x: Tensor, _1: int, _2: Optional[Tensor]) -> Tensor", ()),
        ("aten_ops::bump_all", "(xs: list[Tensor]) -> None", ("xs",)),
        ("portable::iota", "(n: int, start: int = 0) -> Tensor", ()),
        (
            "portable::accumulate",
            "(total: Tensor, x: Tensor, copy: Optional[Tensor] = None) -> None",
            ("total", "copy"),
        ),
        ("portable::sine", "(x: Tensor) -> Tensor", ()),
    ],
)
def test_each_way_to_define_equals_infer_schema(ops, name, parameters, mutated):
    space, short = name.split("::")
    op = getattr(getattr(ops, space), short).default
    assert_same(op, inferred(f"def op{parameters}: ...", name, mutated))


@pytest.mark.parametrize(
    "schema",
    [
        "enums(ScalarType dtype=15, Layout layout=strided, MemoryFormat format=2,"
        " Device device='cpu') -> str",
        "mixed(Tensor x, bool second) -> (Tensor, Tensor?, Tensor[], SymInt, float)",
        "noise(Tensor x, Generator? generator=None) -> Tensor",
        "total(SymInt[][] rows, SymInt[]? more=None) -> SymInt",
        "ints(SymInt[] value=[3, 4]) -> SymInt[]",
        "device(Device value='cuda:1') -> Device",
        "axpy.out(Tensor x, Tensor y, float alpha=1.0, *, Tensor(a3!) out) -> Tensor(a3!)",
        "written(Tensor! result, Tensor input, *, int factor=3) -> ()",
        "written_out(Tensor x, Tensor y, float alpha, Tensor(a!) out) -> Tensor(a!)",
    ],
)
def test_the_rest_equals_a_written_schema(ops, schema):
    expected = torch._C.parse_schema("schemas::" + schema)
    packet = getattr(ops.schemas, expected.name.split("::")[1])
    assert_same(getattr(packet, expected.overload_name or "default"), expected)


def test_defaults_arrive_as_the_compiler_reads_them(ops):
    assert ops.schemas.defaults() == ([1, -2], float("-inf"), 'a"b\n', True, False)
    assert ops.schemas.enums() == "BFloat16 Strided ChannelsLast cpu"
    assert ops.schemas.shift(torch.zeros((), dtype=torch.float64)).item() == 16 * 1e-6


def test_keywords_overloads_and_written_schemas_are_callable(ops):
    one, out = torch.ones(1), torch.zeros(1)
    assert ops.schemas.renamed(input=one, size=4).item() == 3
    with pytest.raises(RuntimeError, match="positional"):
        ops.schemas.renamed(one, 0.5)
    assert ops.schemas.axpy(one, one, 2, out=out) is out
    assert out.item() == 3
    ops.schemas.written(out, one, factor=5)
    assert out.item() == 5
    assert ops.schemas.written_out(one, one, 6.0, out) is out
    assert out.item() == 7


def test_tags(ops):
    assert torch.Tag.nondeterministic_seeded in ops.schemas.noise.default.tags
    assert torch.Tag.dynamic_output_shape in ops.schemas.noise.default.tags
    assert torch.Tag.pt2_compliant_tag in ops.schemas.noise.default.tags
    assert ops.schemas.axpy.default.tags == [torch.Tag.pointwise]


def test_the_registry_can_be_listed_and_queried(ops):
    names = ops.opwright.ops()
    assert {"schemas::axpy", "schemas::axpy.out", "portable::sine_backward"} <= set(names)
    assert "portable::_sine" not in names
    assert ops.opwright.describe("schemas::axpy")["doc"] == "Computes alpha x + y."
    info = ops.opwright.describe("portable::affine")
    assert (
        info["schema"] == "portable::affine(Tensor x, Tensor weight, Tensor? bias=None) -> Tensor"
    )
    assert (info["devices"], info["dtypes"]) == (["CPU"], ["float32", "float64"])
    assert "derivative_kernels.cpp:" in info["place"]
    with pytest.raises(RuntimeError, match="aten::relu is no opwright op"):
        ops.opwright.describe("aten::relu")
