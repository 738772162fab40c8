"""The options that it takes to build against PyTorch, Python and the CUDA toolkit."""

import importlib.util
import os
import re
import shlex
import sys
import sysconfig
from collections.abc import Iterable
from pathlib import Path
from typing import NamedTuple

from . import toolchain
from .errors import CompileError


class Dependency(NamedTuple):
    flags: tuple[str, ...] = ()
    link_flags: tuple[str, ...] = ()
    identity: str = ""  # What tells its versions apart, if its headers do not.


def _system_includes(folders: Iterable[Path]) -> tuple[str, ...]:
    """Naming the compiler's own folder would break the order that its C++ library relies on."""
    return tuple(f"-isystem{folder}" for folder in folders if folder != Path("/usr/include"))


def has_torch() -> bool:
    return importlib.util.find_spec("torch") is not None


def _torch_package() -> Path:
    """Does not import PyTorch."""
    spec = importlib.util.find_spec("torch")
    if spec is None or spec.origin is None:
        raise CompileError("these ops need PyTorch, which is not installed")
    return Path(spec.origin).parent


def torch() -> Dependency:
    package = _torch_package()
    # A wheel has the C++ parts in the package, and conda in the environment.
    for root in (package, Path(sys.prefix), *package.parents):
        if (root / "include/ATen/core/Tensor.h").exists() and any(root.glob("lib/libc10.*")):
            break
    else:
        raise CompileError(f"the PyTorch in {package} comes without its C++ headers")
    includes = _system_includes([root / "include", root / "include/torch/csrc/api/include"])
    names = ("torch_cpu", "c10", "torch_cuda", "c10_cuda")
    libraries = (f"-l{name}" for name in names if any(root.glob(f"lib/lib{name}.*")))
    # PyTorch is imported before any such library is loaded, so no path to this one is stored.
    only_used = ["-Wl,--as-needed"] if sys.platform == "linux" else []
    return Dependency(
        flags=(*includes, "-DOPWRIGHT_SEPARATE_TORCH_HOST"),
        link_flags=(f"-L{root}/lib", *only_used, *libraries),
        identity=(package / "version.py").read_text(),
    )


def python_headers() -> Dependency:
    """<torch/extension.h> includes them, whether or not the file makes a module."""
    return Dependency(flags=_system_includes([Path(sysconfig.get_path("include"))]))


def python_module(with_torch: bool) -> Dependency:
    """A module finds Python's own functions in the process that loads it."""
    late = "-Wl,-z,undefs" if sys.platform == "linux" else "-Wl,-undefined,dynamic_lookup"
    bindings = (f"-L{_torch_package()}/lib", "-ltorch_python") if with_torch else ()
    return Dependency(link_flags=(late, *bindings))


def cuda_toolkit(with_runtime: bool) -> Dependency:
    """What nvcc adds by itself, for where it does not compile or link."""
    plan = toolchain.ask([toolchain.nvcc().command[0], "--dryrun", "-E", "-x", "cu", os.devnull])

    def folders(variables: str) -> list[Path]:
        values = re.findall(rf"^#\$ (?:{variables})=(.*)$", plan, re.MULTILINE)
        words = (word for value in values for word in shlex.split(value) if word != "-isystem")
        return [Path(re.sub(r"^-[IL]", "", word)).resolve() for word in words]

    runtime = (*(f"-L{each}" for each in folders("LIBRARIES")), "-lcudart_static", "-ldl", "-lrt")
    return Dependency(_system_includes(folders("INCLUDES|SYSTEM_INCLUDES")), runtime * with_runtime)
