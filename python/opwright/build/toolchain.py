"""Finds the compilers."""

import os
import re
import shlex
import shutil
import subprocess
from collections.abc import Mapping, Sequence
from itertools import takewhile
from pathlib import Path
from typing import NamedTuple

from . import options
from .errors import CompileError

# The environment variables that change what a compiler or its linker makes.
_CXX_OPTIONS = (
    *("CPATH", "CPLUS_INCLUDE_PATH", "LIBRARY_PATH", "LD_RUN_PATH", "COMPILER_PATH"),
    *("GCC_EXEC_PREFIX", "CCC_OVERRIDE_OPTIONS", "SDKROOT", "MACOSX_DEPLOYMENT_TARGET"),
)
_NVCC_FLAGS = ("NVCC_PREPEND_FLAGS", "NVCC_APPEND_FLAGS")
_NVCC_OPTIONS = ("INCLUDES", "SYSTEM_INCLUDES", "LIBRARIES", "CUDAFE_FLAGS", "PTXAS_FLAGS")
_HIP_FLAGS = ("HIPCC_COMPILE_FLAGS_APPEND", "HIPCC_LINK_FLAGS_APPEND")
_HIP_OPTIONS = ("ROCM_PATH", "HIP_PATH", "HIP_CLANG_PATH", "HIP_DEVICE_LIB_PATH")


class Compiler(NamedTuple):
    command: tuple[str, ...]
    identity: tuple[str, ...]  # All that decides its output, besides arguments and files.
    is_gcc: bool = False  # For nvcc, its host compiler.
    is_nvcc: bool = False
    inherited_flags: Sequence[str] = ()  # Those that it takes from the environment.


def _cxx_command() -> list[str]:
    if given := shlex.split(os.environ.get("CXX", "")):
        return given
    return [next((name for name in ("c++", "g++", "clang++") if shutil.which(name)), "c++")]


def cxx() -> Compiler:
    return _cxx(_cxx_command())


def _cxx(words: Sequence[str]) -> Compiler:
    path = shutil.which(words[0])
    if path is None:
        raise CompileError(f"the C++ compiler {words[0]} was not found. Install one, or set CXX")
    command = (path, *options.expanded(words[1:]))
    # What it would run shows the compiler behind a wrapper, and the options that the wrapper adds.
    plan = ask([*command, "-###", "-E", "-x", "c++", os.devnull])
    plan = re.sub(r'-f\w+-compilation-dir=[^"]*', "", plan)
    programs = [*command, *re.findall(r'^ "?(/[^"\s]+)', plan, re.MULTILINE)]
    identity = (plan, *_identity(programs, _CXX_OPTIONS))
    return Compiler(command, identity, is_gcc="\ngcc version " in plan)


def _named_by(variable: str) -> str | None:
    given = os.environ.get(variable)
    if given and shutil.which(given) is None:
        raise CompileError(f"{variable} is {given}, but there is no such program")
    return shutil.which(given) if given else None


def _nvcc_path() -> str | None:
    home = os.environ.get("CUDA_HOME")
    folders = [f"{home}/bin"] if home else [*os.get_exec_path(), "/usr/local/cuda/bin"]
    return _named_by("CUDACXX") or shutil.which("nvcc", path=os.pathsep.join(folders))


def has_nvcc() -> bool:
    return _nvcc_path() is not None


def can_run_cuda() -> bool:
    has_driver = any(os.path.exists(device) for device in ("/dev/nvidiactl", "/dev/dxg"))
    return has_driver and has_nvcc()


def nvcc() -> Compiler:
    path = _nvcc_path()
    if path is None:
        raise CompileError("nvcc was not found. Put it on the PATH, or set CUDA_HOME")
    host = _cxx([given]) if (given := os.environ.get("NVCC_CCBIN")) else cxx()
    # A launcher such as ccache comes before the compiler, and options come after it.
    programs = list(takewhile(lambda word: not word.startswith("-"), host.command))
    command = (path, "-ccbin", programs[-1], "-forward-unknown-to-host-compiler")
    identity = (ask([path, "--version"]), *_identity([path], _NVCC_FLAGS + _NVCC_OPTIONS))
    return Compiler(
        command + host.command[len(programs) :],
        identity + host.identity,
        is_gcc=host.is_gcc,
        is_nvcc=True,
        inherited_flags=_flags_in(_NVCC_FLAGS),
    )


def _hip_path() -> str | None:
    home = os.environ.get("ROCM_PATH")
    paths = [f"{home}/bin"] if home else []
    paths.append(os.pathsep.join([*os.get_exec_path(), "/opt/rocm/bin"]))
    found = (shutil.which(name, path=path) for path in paths for name in ("amdclang++", "hipcc"))
    return _named_by("HIPCXX") or next(filter(None, found), None)


def can_run_hip() -> bool:
    return os.path.exists("/dev/kfd") and _hip_path() is not None


def hip() -> Compiler:
    path = _hip_path()
    if path is None:
        raise CompileError("no compiler for HIP was found. Set ROCM_PATH, or HIPCXX to a clang++")
    variables = _CXX_OPTIONS + _HIP_FLAGS + _HIP_OPTIONS
    identity = (ask([path, "--version"]), *_identity([path], variables))
    return Compiler((path,), identity, inherited_flags=_flags_in(_HIP_FLAGS))


def _identity(words: Sequence[str], variables: Sequence[str]) -> list[str]:
    """Of those words that are programs, and of these environment variables."""
    files = [os.path.realpath(path) for path in map(shutil.which, words) if path]
    stamps = [f"{file} {os.path.getsize(file)} {os.stat(file).st_mtime_ns}" for file in files]
    return [*stamps, *(os.environ.get(name, "") for name in variables)]


def _flags_in(variables: Sequence[str]) -> list[str]:
    return [flag for name in variables for flag in os.environ.get(name, "").split()]


def ask(command: Sequence[str], environment: Mapping[str, str] = os.environ) -> str:
    """All that a tool prints, in English."""
    try:
        done = subprocess.run(
            command,
            env={**environment, "LC_ALL": "C"},
            stdin=subprocess.DEVNULL,
            capture_output=True,
        )
    except OSError as error:
        raise CompileError(f"cannot run the compiler: {error}") from None
    return os.fsdecode(done.stdout + done.stderr)


def hardware() -> list[str]:
    """What `native` means here. Machines that differ may share a home folder, and so a cache."""
    files = [Path("/proc/cpuinfo"), *sorted(Path("/proc/driver/nvidia/gpus").glob("*/information"))]
    files += sorted(Path("/sys/class/kfd/kfd/topology/nodes").glob("*/properties"))
    lines = {line for file in files if file.exists() for line in file.read_text().splitlines()}
    facts = ("flags", "Features", "Model", "gfx_target")
    visible = (os.environ.get(f"{kind}_VISIBLE_DEVICES", "") for kind in ("CUDA", "HIP", "ROCR"))
    # Which GPUs a process sees matters only if they differ.
    models = [line for line in lines if line.startswith(("Model", "gfx_target"))]
    return [
        *sorted(line for line in lines if line.startswith(facts)),
        *(visible if len(models) > 1 else ()),
    ]
