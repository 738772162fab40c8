"""What can be checked of HIP without a GPU. ./dev hip runs this."""

import os
import re
import subprocess
import sys
from pathlib import Path

import numpy as np
import opwright
import pytest

ARCHITECTURES = ["gfx90a", "gfx942"]
ROOT = Path(__file__).parents[3]
TOOLS = Path(os.environ.get("ROCM_PATH", ""), "bin")
OBJECTS = sorted(Path(os.environ.get("OPWRIGHT_HIP_BUILD_DIR", "none")).rglob("*.cu.o"))


def tool(name, *arguments):
    return subprocess.check_output([TOOLS / name, *map(str, arguments)], text=True)


def device_code(file, architecture, folder):
    """The instructions of each kernel in an object file or a library of one source."""
    bundle, code = folder / "bundle", folder / "code"
    tool("llvm-objcopy", f"--dump-section=.hip_fatbin={bundle}", file, os.devnull)
    target = f"--targets=hipv4-amdgcn-amd-amdhsa--{architecture}"
    tool(
        "clang-offload-bundler",
        "--unbundle",
        "--type=o",
        target,
        f"--input={bundle}",
        f"--output={code}",
    )
    assert set(re.findall(r"wavefront_size: +(\d+)", tool("llvm-readelf", "--notes", code))) == {
        "64"
    }
    listing = re.split(r"^[0-9a-f]+ <(.*)>:$", tool("llvm-objdump", "-dC", code), flags=re.M)
    return {
        name: text
        for name, text in zip(listing[1::2], listing[2::2], strict=True)
        if "::cuda_" in name
    }


def test_every_portable_example_was_compiled():
    portable = [x for x in ROOT.glob("examples/*/*.cu") if x.parent.name != "cuda_extension"]
    assert {file.name for file in OBJECTS} == {f"{x.name}.o" for x in portable}


@pytest.mark.parametrize("architecture", ARCHITECTURES)
@pytest.mark.parametrize("file", OBJECTS, ids=lambda file: file.name)
def test_each_kernel_writes_memory(file, architecture, tmp_path):
    kernels = device_code(file, architecture, tmp_path)
    assert kernels
    for name, code in kernels.items():
        assert re.search(r"(global|flat)_(store|atomic)|s_swappc", code), name


@pytest.mark.parametrize(
    ("name", "instruction"), [("rms_norm", "ds_bpermute"), ("roi_align", "_atomic_")]
)
def test_rows_shuffle_and_sums_are_atomic(name, instruction, tmp_path):
    (file,) = (file for file in OBJECTS if file.name == f"{name}.cu.o")
    assert instruction in "".join(device_code(file, "gfx90a", tmp_path).values())


@pytest.mark.parametrize("debug", [False, True])
def test_load(debug, tmp_path):
    source = ROOT / "examples/rms_norm/rms_norm.cu"
    lib = opwright.load(source, hip=True, hip_flags=["--offload-arch=gfx90a"], debug=debug)
    assert device_code(lib._binary.path, "gfx90a", tmp_path)
    np.testing.assert_allclose(lib.rms_norm(np.full(4, 3.0), np.ones(4)), 1, rtol=1e-5)


def test_the_command(tmp_path):
    command = [sys.executable, "-m", "opwright"]
    source = ROOT / "examples/swiglu/swiglu.cu"
    subprocess.check_call(
        [*command, "build", source, "--hip-arch", "gfx90a,gfx942", "-o", tmp_path]
    )
    for architecture in ARCHITECTURES:
        assert device_code(tmp_path / "libswiglu.so", architecture, tmp_path)
    listed = subprocess.check_output([*command, "inspect", tmp_path / "libswiglu.so"], text=True)
    assert "CPU, CUDA" in listed
