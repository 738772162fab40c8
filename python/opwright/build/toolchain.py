"""Finds the compilers, and what it takes to build against PyTorch."""

import functools
import importlib.util
import os
import shlex
import shutil
import subprocess
import sys
from pathlib import Path
from typing import NamedTuple

from .errors import CompileError

# The environment variables that change what a compiler or its linker makes.
_CXX_OPTIONS = (
    *("CPATH", "CPLUS_INCLUDE_PATH", "LIBRARY_PATH", "LD_RUN_PATH", "COMPILER_PATH"),
    *("GCC_EXEC_PREFIX", "CCC_OVERRIDE_OPTIONS", "SDKROOT", "MACOSX_DEPLOYMENT_TARGET"),
)
_NVCC_OPTIONS = ("NVCC_PREPEND_FLAGS", "NVCC_APPEND_FLAGS")


class Compiler(NamedTuple):
    command: tuple[str, ...]
    identity: tuple[str, ...]  # All that decides its output, besides arguments and files.


class Torch(NamedTuple):
    flags: tuple[str, ...]
    link_flags: tuple[str, ...]
    identity: str


def _cxx_command() -> list[str]:
    if given := shlex.split(os.environ.get("CXX", "")):
        return given
    return [next((name for name in ("c++", "g++", "clang++") if shutil.which(name)), "c++")]


def cxx() -> Compiler:
    name, *arguments = _cxx_command()
    path = shutil.which(name)
    if path is None:
        raise CompileError(f"the C++ compiler {name} was not found. Install one, or set CXX")
    return _compiler((path, *arguments), _CXX_OPTIONS)


def _nvcc_path() -> str | None:
    if given := os.environ.get("CUDACXX"):
        return shutil.which(given)
    home = os.environ.get("CUDA_HOME")
    folders = [f"{home}/bin"] if home else [*os.get_exec_path(), "/usr/local/cuda/bin"]
    return shutil.which("nvcc", path=os.pathsep.join(folders))


def has_nvcc() -> bool:
    return _nvcc_path() is not None


def can_run_cuda() -> bool:
    has_driver = any(os.path.exists(device) for device in ("/dev/nvidiactl", "/dev/dxg"))
    return has_driver and has_nvcc()


def nvcc() -> Compiler:
    path = _nvcc_path()
    if path is None:
        raise CompileError("nvcc was not found. Put it on the PATH, or set CUDA_HOME")
    host = cxx()
    own = _compiler((path,), _NVCC_OPTIONS)
    # A launcher such as ccache comes before the compiler, and options come after it.
    programs = [word for word in host.command if not word.startswith("-")]
    command = (path, "-ccbin", programs[-1], "-forward-unknown-to-host-compiler")
    return Compiler(command, own.identity + host.identity)


def _hip_path() -> str | None:
    if given := os.environ.get("HIPCXX"):
        return shutil.which(given)
    folders = [*os.get_exec_path(), f"{os.environ.get('ROCM_PATH', '/opt/rocm')}/bin"]
    found = (shutil.which(name, path=os.pathsep.join(folders)) for name in ("amdclang++", "hipcc"))
    return next(filter(None, found), None)


def can_run_hip() -> bool:
    return os.path.exists("/dev/kfd") and _hip_path() is not None


def hip() -> Compiler:
    path = _hip_path()
    if path is None:
        raise CompileError("no compiler for HIP was found. Set ROCM_PATH, or HIPCXX to a clang++")
    return _compiler((path,), (*_CXX_OPTIONS, "ROCM_PATH", "HIP_PATH", "HIP_DEVICE_LIB_PATH"))


def _compiler(command: tuple[str, ...], variables: tuple[str, ...]) -> Compiler:
    status = os.stat(command[0])
    file = f"{os.path.realpath(command[0])} {status.st_size} {status.st_mtime_ns}"
    settings = (os.environ.get(name, "") for name in variables)
    return Compiler(command, (file, _version(command, file), *settings))


@functools.cache
def _version(command: tuple[str, ...], _file: str) -> str:
    """Tells compilers apart that hide behind one wrapper."""
    return subprocess.run([*command, "--version"], capture_output=True).stdout.decode("latin-1")


def hardware() -> list[str]:
    """What `native` means here. Machines that differ may share a home folder, and so a cache."""
    files = [Path("/proc/cpuinfo"), *sorted(Path("/proc/driver/nvidia/gpus").glob("*/information"))]
    files += sorted(Path("/sys/class/kfd/kfd/topology/nodes").glob("*/properties"))
    lines = {line for file in files if file.exists() for line in file.read_text().splitlines()}
    return sorted(
        line for line in lines if line.startswith(("flags", "Features", "Model", "gfx_target"))
    )


def has_torch() -> bool:
    return importlib.util.find_spec("torch") is not None


def torch() -> Torch:
    """Does not import PyTorch."""
    spec = importlib.util.find_spec("torch")
    if spec is None or spec.origin is None:
        raise CompileError("these ops need PyTorch, which is not installed")
    package = Path(spec.origin).parent
    # A wheel has the C++ parts in the package, and conda in the environment.
    for root in (package, Path(sys.prefix), *package.parents):
        if (root / "include/ATen/core/Tensor.h").exists() and any(root.glob("lib/libc10.*")):
            break
    else:
        raise CompileError(f"the PyTorch in {package} comes without its C++ headers")
    folders = (root / "include", root / "include/torch/csrc/api/include")
    # Naming the compiler's own folder would break the order that its C++ library relies on.
    includes = (f"-isystem{folder}" for folder in folders if folder != Path("/usr/include"))
    names = ("torch_cpu", "c10", "torch_cuda", "c10_cuda")
    libraries = (f"-l{name}" for name in names if any(root.glob(f"lib/lib{name}.*")))
    return Torch(
        flags=(*includes, "-DOPWRIGHT_SEPARATE_TORCH_HOST"),
        link_flags=(f"-L{root}/lib", f"-Wl,-rpath,{root}/lib", *libraries),
        identity=(package / "version.py").read_text(),
    )
