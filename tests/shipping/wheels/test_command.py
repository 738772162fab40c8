import shutil
import subprocess
import zipfile

import pytest

AWKWARD = r"""
#include <cmath>
#include <opwright/kernel.hpp>
using opwright::In, opwright::Out;

OPWRIGHT_KERNEL(clip, (In<T, "n"> x, Out<T, "n"> out, double in = 0, double top = INFINITY,
                       std::string text = "\"')\n")) {
  for (int64_t i = 0; i < x.numel(); ++i) out[i] = std::fmin(x[i] + in + text.size(), top);
}

OPWRIGHT_LIBRARY(awkward, m) {
  m.def(clip).dtypes<double>().doc("\"\"\"\nraise SystemExit\n\\");
  for (auto name : {"lambda", "library", "float"}) m.def(clip).name(name).dtypes<double>();
}
"""


@pytest.fixture
def opwright(run, tmp_path):
    return lambda *arguments, status=0: run(
        "-m", "opwright", *arguments, cwd=tmp_path, status=status
    )


def test_help_and_wrong_arguments(opwright):
    assert all(command in opwright("--help") for command in ("new", "build", "inspect"))
    assert "--cuda-arch" in opwright("build", "--help")
    assert "required" in opwright(status=2)
    assert "invalid architectures" in opwright("build", "a.cu", "--cuda-arch", "80;rm", status=2)


def test_new(opwright, tmp_path):
    opwright("new", "fast-ops")
    project = tmp_path / "fast-ops"
    assert "OPWRIGHT_LIBRARY(fast_ops," in (project / "ops.cu").read_text()
    assert "--name fast_ops" in (project / ".github/workflows/ci.yml").read_text()
    assert "is no empty folder" in opwright("new", "fast-ops", status=1)
    assert "cannot be the name of a package" in opwright("new", "1 op", status=2)
    assert "cannot be the name of a package" in opwright("new", "torch", status=2)
    assert "is no version" in opwright("build", ".", "--wheel", "--version", "banana", status=2)
    assert not (tmp_path / "1 op").exists()


def test_inspect(opwright, built_library):
    listed = opwright("inspect", built_library("examples_portable"))
    assert (
        "examples::swiglu(Tensor gate, Tensor up) -> Tensor\n"
        "  dtypes    float32, float64, float16, bfloat16\n"
        "  devices   CPU\n"
        "  backward  examples::swiglu_derived_backward\n"
    ) in listed


def test_failures_have_the_status_1_and_no_traceback(opwright, tmp_path):
    (tmp_path / "broken.cpp").write_text("int x = ;")
    (tmp_path / "text.so").write_text("no library")
    for arguments, message in (
        (["build", "broken.cpp"], "broken.cpp:1: int x = ;"),
        (["build", "broken.cpp", "--cuda-arch", "90"], "Rename broken.cpp to broken.cu"),
        (["build", "absent.cpp"], "No such file"),
        (["build", "text.so"], "is no source file"),
        (["inspect", "text.so"], "not a shared library"),
    ):
        printed = opwright(*arguments, status=1)
        assert message in printed
        assert "Traceback" not in printed


def test_stubs_tell_mypy_the_parameters(opwright, run, install, tmp_path):
    (tmp_path / "awkward.cpp").write_text(AWKWARD)
    assert opwright("build", "awkward.cpp").startswith("libawkward.so\n")
    opwright("build", "awkward.cpp", "--wheel", "--version", "1.2")
    (wheel,) = tmp_path.glob("awkward-1.2-py3-none-manylinux*.whl")
    metadata = zipfile.ZipFile(wheel).read("awkward-1.2.dist-info/METADATA").decode()
    assert "Requires-Dist: opwright>=" in metadata
    (tmp_path / "use.py").write_text("""\
import awkward, numpy, torch
x = numpy.zeros(1)
print(*(y.tolist() for y in (awkward.clip(x, 1.0), awkward.lambda_(x, top=2), awkward.library_(x))))
print(awkward.clip(torch.zeros(1).double(), **{"in": 2}).tolist())  # type: ignore
""")
    path = install(wheel)
    assert run("use.py", cwd=tmp_path, PYTHONPATH=path) == "[5.0] [2.0] [4.0]\n[6.0]\n"
    (tmp_path / "typed.py").write_text(
        "import awkward\nawkward.clip([1], top='1', speed=2).append(1)\n"
    )
    found = run(
        "-m",
        "mypy",
        "--follow-imports=silent",
        "typed.py",
        cwd=tmp_path,
        status=1,
        PYTHONPATH=str(tmp_path / "site"),
    )
    assert 'Unexpected keyword argument "speed"' in found
    assert 'Argument "top" to "clip" has incompatible type "str"' in found
    assert "Found 2 errors" in found


@pytest.mark.slow
def test_a_wheel_with_aten_ops_names_its_pytorch(opwright, source_dir, tmp_path):
    import torch

    version = ".".join(torch.__version__.split(".")[:2])
    opwright("build", source_dir / "tests/python/sources/aten.cpp", "--wheel")
    (wheel,) = tmp_path.glob(f"aten-0.1.0+torch{version}-py3-none-*.whl")
    metadata = zipfile.ZipFile(wheel).read(f"aten-0.1.0+torch{version}.dist-info/METADATA")
    assert f"Requires-Dist: torch=={version}.*" in metadata.decode()
    zipfile.ZipFile(wheel).extract("aten/libaten.so", tmp_path)
    headers = subprocess.check_output(["readelf", "-d", tmp_path / "aten/libaten.so"], text=True)
    assert "RUNPATH" not in headers
    opwright("build", source_dir / "tests/python/sources/aten.cpp", "--wheel", "--version", "2")
    assert any(tmp_path.glob("aten-2-*.whl"))


@pytest.mark.slow
def test_the_functions_of_a_pybind11_module_stay_beside_the_ops(opwright, run, install, tmp_path):
    (tmp_path / "mixed.cpp").write_text("""
        #include <torch/extension.h>
        #include <opwright/torch.hpp>
        void fill(at::Tensor out) { out.fill_(3); }
        OPWRIGHT_LIBRARY(mixed, m) { m.def<&fill>("fill", opwright::arg("out")).mutates("out"); }
        PYBIND11_MODULE(mixed_cuda, m) { m.def("total", [](at::Tensor x) { return x.sum(); }); }
    """)
    opwright("build", "mixed.cpp", "--wheel", "--flags=-O0")
    (wheel,) = tmp_path.glob("mixed-*-cp3*-cp3*.whl")
    code = """import mixed, torch
x = torch.zeros(2)
mixed.fill(x)
print(mixed.total(x), hasattr(mixed, "other"))"""
    assert run("-c", code, PYTHONPATH=install(wheel)) == "tensor(6.) False\n"


@pytest.mark.slow
def test_a_wheel_brings_the_shared_libraries_that_it_links(opwright, run, install, tmp_path):
    own = tmp_path / "own"
    own.mkdir()
    command = ["c++", "-shared", "-fPIC", "-xc++", "-", "-Wl,-soname,libseven.so", "-olibseven.so"]
    subprocess.run(command, input="int seven() { return 7; }", text=True, cwd=own, check=True)
    (tmp_path / "linked.cpp").write_text("""#include <opwright/kernel.hpp>
        int seven();
        OPWRIGHT_CPU_KERNEL(get, (opwright::Out<int32_t, ""> out)) { out() = seven(); }
        OPWRIGHT_LIBRARY(linked, m) { m.def(get); }""")
    opwright("build", "linked.cpp", "--wheel", f"--link-flags=-L{own} -lseven -Wl,-rpath,{own}")
    shutil.rmtree(own)
    (wheel,) = tmp_path.glob("linked-*-manylinux*.whl")
    assert run("-c", "import linked; print(linked.get())", PYTHONPATH=install(wheel)) == "7\n"
