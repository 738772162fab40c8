"""Each header compiles alone and without warnings, and includes run one way."""

import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

INCLUDE = Path(__file__).parents[2] / "include"
ROOT = INCLUDE / "opwright"
LAYERS = [
    "base",
    "types",
    "signature",
    "shape",
    "math",
    "kernel",
    "formula",
    "define",
    "catalog",
    "call",
    "metal",
]
HEADERS = sorted(str(path.relative_to(ROOT)) for path in ROOT.rglob("*") if path.is_file())
CORE = [name for name in HEADERS if name.split("/")[0] in LAYERS] + ["kernel.hpp", "opwright.hpp"]
HOSTS = [name for name in HEADERS if name.startswith("hosts/")]
WARNINGS = ["-Wall", "-Wextra", "-Wpedantic", "-Werror"]


def compile_alone(header, *flags, language="c++", standard="c++20"):
    """Compiles a file that only includes `header`. A host's header needs its -isystem flags."""
    command = [os.environ.get("CXX", "c++"), f"-std={standard}", f"-I{INCLUDE}", *WARNINGS, *flags]
    result = subprocess.run(
        [*command, "-fsyntax-only", "-x", language, "-"],
        input=f"#include <opwright/{header}>\n",
        capture_output=True,
        text=True,
        check=False,
    )
    assert result.returncode == 0, result.stderr


def includes_of(header):
    return re.findall(r'^\s*#\s*include\s*[<"](.*)[>"]', (ROOT / header).read_text(), re.MULTILINE)


def own_includes_of(header):
    names = includes_of(header)
    return [name.removeprefix("opwright/") for name in names if name.startswith("opwright/")]


@pytest.mark.parametrize("layer", LAYERS)
def test_a_layer_compiles_alone(layer):
    first, *others = (name for name in CORE if name.startswith(f"{layer}/"))
    compile_alone(first, *(f"-include{ROOT / name}" for name in reversed(others)))


@pytest.mark.slow
@pytest.mark.parametrize("header", HEADERS)
def test_compiles_alone(header, torch_includes):
    flags = ["-DAT_PER_OPERATOR_HEADERS", *torch_includes]
    if "testing" in header:
        flags.append(f"-isystem{sys.prefix}/include")
    compile_alone(header, *flags)


def test_users_may_define_letters_as_macros():
    compile_alone("opwright.hpp", *(f"-D{letter}=2" for letter in "ABFKXY"))


def test_the_abi_is_c():
    compile_alone("abi.h", language="c", standard="c11")


def test_an_older_standard_gets_the_fix():
    with pytest.raises(AssertionError, match=r"opwright needs C.*20: pass -std"):
        compile_alone("base/config.hpp", standard="c++17")


def test_a_layer_includes_only_itself_and_those_below():
    for header in CORE:
        layer = header.split("/")[0]
        allowed = LAYERS[: LAYERS.index(layer) + 1] if layer in LAYERS else LAYERS
        for name in set(own_includes_of(header)) - {"abi.h", "kernel.hpp"}:
            assert name.split("/")[0] in allowed, f"{header} includes {name}"


def test_the_core_includes_no_framework():
    system = r"(dlfcn|intrin|link|sched|unistd|windows|cuda_runtime|hip/hip_runtime)\.h"
    allowed = rf"opwright/.*|[a-z_]+|stddef\.h|stdint\.h|{system}"
    for header in CORE:
        for name in includes_of(header):
            assert re.fullmatch(allowed, name), f"{header} includes {name}"


def test_no_host_includes_another():
    assert HOSTS
    for header in HOSTS:
        host = header.split("/")[1]
        for name in own_includes_of(header):
            own = name.startswith(f"hosts/{host}/") or name == f"{host}.hpp"
            assert own or name in [*CORE, "abi.h"], f"{header} includes {name}"


def test_a_kernel_file_reads_no_checker():
    command = [os.environ.get("CXX", "c++"), "-std=c++20", f"-I{INCLUDE}", "-MM", "-xc++", "-"]
    read = subprocess.check_output(command, input="#include <opwright/kernel.hpp>", text=True)
    assert "opwright/define/" in read
    assert not re.findall(r"opwright/(?:catalog|call|hosts)/\S+", read)


def test_private_parts_of_pytorch_are_used_in_one_folder():
    private = r"::impl::|at::detail|at::functorch|\bunsafe[A-Z_]\w+\(\)|[.>]_[a-z]\w*\(|at::_"
    users = [name for name in HEADERS if re.search(private, (ROOT / name).read_text())]
    assert {name.rpartition("/")[0] for name in users} == {"hosts/torch/compat"}


def headers_with(pattern):
    def code_of(name):
        return re.sub(r'"(?:\\.|[^"\\\n])*"|//.*', "", (ROOT / name).read_text())

    return {name for name in HEADERS if re.search(pattern, code_of(name))}


def test_one_header_has_the_extensions_of_compilers():
    extensions = (
        r"__builtin_|__attribute__|gnu::|__atomic_|__extension__|__declspec|_Pragma|__int128"
    )
    assert headers_with(extensions) == {"base/compiler.hpp"}


def test_one_header_asks_the_operating_system():
    assert headers_with(r"\b(dlopen|dlsym|dladdr|mmap|getpid|LoadLibrary\w*)\(") == {
        "base/platform.hpp"
    }
