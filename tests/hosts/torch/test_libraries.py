"""Loading, each case in a process of its own."""

import json
import os
import subprocess
import sys
import textwrap

import pytest
import torch


def run(script, **environment):
    done = subprocess.run(
        [sys.executable, "-c", "import json, torch\n" + textwrap.dedent(script)],
        capture_output=True,
        text=True,
        env={**os.environ, **environment},
        check=False,
    )
    assert done.returncode == 0, done.stderr
    return json.loads(done.stdout), done.stderr


@pytest.fixture(scope="module")
def two_libraries(built_library):
    return run(f"""
        torch.ops.load_library("{built_library("torch_first")}")
        held = torch.ops.shared.same_schema.default
        values = {{"before": held().item()}}
        torch.ops.load_library("{built_library("torch_second")}")
        for name in ("only_first", "only_second", "same_schema", "other_schema"):
            values[name] = getattr(torch.ops.shared, name)().item()
        values.update(held=held().item(), relu=torch.relu(torch.tensor(5)).item())
        print(json.dumps([values, torch.ops.opwright.ops(), torch.ops.opwright.errors()]))
    """)


def test_two_libraries_share_a_namespace(two_libraries):
    (values, _, _), _ = two_libraries
    assert (values["only_first"], values["only_second"]) == (1, 2)


def test_the_same_schema_replaces_the_op(two_libraries):
    (values, _, _), _ = two_libraries
    assert (values["before"], values["same_schema"], values["held"]) == (1, 2, 2)


def test_another_schema_names_both_and_the_first_stays(two_libraries):
    (values, _, errors), _ = two_libraries
    (error,) = (e for e in errors if "other_schema" in e)
    assert "first   shared::other_schema() -> Tensor" in error
    assert "second  shared::other_schema(SymInt value) -> Tensor" in error
    assert "first_library.cpp" in error
    assert "second_library.cpp" in error
    assert values["other_schema"] == 1


def test_wrong_definitions_are_printed_and_can_be_queried(two_libraries):
    (values, names, errors), printed = two_libraries
    for text in ("returns nothing and mutates nothing", "no licence file", "without opwright"):
        assert sum(text in error for error in errors) == 1
        assert printed.count(text) == 1
    assert not {"shared::no_effect", "shared::abandoned", "aten::relu"} & set(names)
    assert values["relu"] == 5


@pytest.mark.skipif(sys.platform != "linux", reason="it needs LD_PRELOAD")
def test_another_pytorch_is_named_with_both_versions(built_library):
    registered, printed = run(
        f"""
        torch.ops.load_library("{built_library("torch_first")}")
        print(json.dumps(hasattr(torch.ops.shared, "only_first")))
        """,
        LD_PRELOAD=str(built_library("other_version")),
    )
    built_for = ".".join(torch.__version__.split(".")[:2])
    assert not registered
    assert f"built for PyTorch {built_for}, but PyTorch 2.3 is running" in printed


@pytest.mark.parametrize("order", [("adopted", "plugin"), ("plugin", "adopted")])
def test_a_library_adds_kernels_to_the_ops_of_another(built_library, order):
    first, second = (built_library(f"torch_{name}") for name in order)
    values, printed = run(f"""
        import warnings
        warnings.filterwarnings("ignore", "Sparse")
        torch.ops.load_library("{first}")
        torch.ops.load_library("{second}")
        ops, x = torch.ops, torch.ones(1, 1)
        values = [ops.checked.origin(x[0].to(dtype)).item() for dtype in (x.dtype, torch.double)]
        for space in (ops.original, ops.as_is, ops.checked):
            values += [space.shifted(y, 2).to_dense().item() for y in (x, x.to_sparse())]
        try:
            ops.original.shifted(x.to_sparse_csr(), 2)
        except RuntimeError as error:
            values.append(str(error))
        print(json.dumps(values + ops.opwright.errors()))
    """)
    assert values[:-1] == [2, 1, 3, -1, 3, -1, 3, -1]
    assert "SparseCsrCPU kernel, the argument steps is int in the schema, but float" in values[-1]
    assert "opwright" not in printed
    assert "Overriding" not in printed


def test_python_gives_fakes_and_autograd_with_no_warning(built_library, tmp_path):
    (tmp_path / "python_rules.py").write_text(
        textwrap.dedent("""
            import torch

            for name in ("as_is::squared", "checked::squared"):
                torch.library.register_fake(name, lambda x: torch.empty_like(x))
                torch.library.register_autograd(
                    name,
                    lambda ctx, grad: 2 * ctx.saved_tensors[0] * grad,
                    setup_context=lambda ctx, inputs, output: ctx.save_for_backward(*inputs),
                )
            torch.library.register_fake("checked::poke_in_python", lambda x: None)
        """)
    )
    values, printed = run(f"""
        import sys
        sys.path.append("{tmp_path}")
        torch.ops.load_library("{built_library("torch_adopted")}")
        import python_rules
        x = torch.tensor([3.0], requires_grad=True)
        values = [torch._C._dispatch_pystub("checked::squared", "")[0]]
        for op in (torch.ops.as_is.squared, torch.ops.checked.squared):
            for call in (op, torch.compile(lambda x: op(x), backend="aot_eager", fullgraph=True)):
                values.append(torch.autograd.grad(call(x), x)[0].item())
        print(json.dumps(values))
    """)
    assert values == ["python_rules", 6, 6, 6, 6]
    assert "Warning" not in printed
