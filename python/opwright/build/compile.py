"""Compiles sources and hosts into shared libraries."""

import os
import subprocess
import sys
import time
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path
from subprocess import PIPE
from typing import Literal

from .. import _platform
from .._paths import include_dir
from . import cache, errors, inputs, toolchain
from .recipe import Recipe
from .sources import check_encoding, include_torch
from .toolchain import Compiler

# Hidden symbols keep a reloaded library from binding to the inline variables of the old one.
_FLAGS = ("-std=c++20", "-DNDEBUG", "-fPIC", "-fvisibility=hidden")
# A loop that might set errno or trap is not vectorised. Neither option changes any value.
_VECTOR_FLAGS = ("-fno-math-errno", "-fno-trapping-math")
_DEBUG_FLAGS = ("-DOPWRIGHT_DEBUG", "-UNDEBUG", "-O1", "-g")
_LINK_FLAGS = ("-shared", "-pthread", "-Wl,-z,defs") if sys.platform == "linux" else ("-shared",)
# Without the last two, a call of std::max or of a host function would leave a GPU kernel empty.
_NVCC_FLAGS = (
    "--extended-lambda",
    "--expt-relaxed-constexpr",
    "-Werror=cross-execution-space-call",
)
_PROGRESS_SECONDS = 10
_ARCHITECTURE_FLAGS = ("-arch", "-gencode", "--gpu-architecture", "--generate-code")

Gpu = Literal["cuda", "hip"] | None


def gpu_for(cuda: bool | None, hip: bool | None) -> Gpu:
    """What .cu files are compiled for. By default that is the GPU of this machine, if any."""
    if cuda and hip:
        raise ValueError("one library cannot be built for both CUDA and HIP")
    if hip or (hip is None and cuda is None and toolchain.can_run_hip()):
        return "hip"
    return "cuda" if (toolchain.can_run_cuda() if cuda is None else cuda) else None


def library(name: str, recipe: Recipe, gpu: Gpu, debug: bool = False) -> Path:
    """Builds a user's sources, with the PyTorch host if they need it."""
    sources = [*recipe.sources, *(recipe.cuda_sources if gpu == "cuda" else ())]
    flags, link_flags = [*_VECTOR_FLAGS, *_DEBUG_FLAGS * debug, *recipe.flags], recipe.link_flags
    cxx = toolchain.cxx()
    jobs: list[Callable[[], Path]] = []
    key: list[str] = []
    if include_torch(sources, flags) and toolchain.has_torch():
        torch = toolchain.torch()
        flags, link_flags = [*flags, *torch.flags], [*link_flags, *torch.link_flags]
        key.append(torch.identity)
        jobs.append(_torch_host_object)

    linker = cxx
    for source in sources:
        check_encoding(source)
        compiler, own_flags = cxx, [*flags, "-x", "c++"]
        if source.suffix.lower() == ".cu" and gpu == "hip":
            compiler = linker = toolchain.hip()
            own_flags = [*flags, *recipe.hip_flags, "-x", "hip"]
            if not any(flag.startswith("--offload-arch") for flag in own_flags):
                own_flags.append("--offload-arch=native")
        elif source.suffix.lower() == ".cu" and gpu == "cuda":
            compiler = linker = toolchain.nvcc()
            own_flags = [*flags, *_NVCC_FLAGS, *recipe.cuda_flags, "-x", "cu"]
            if not any(flag.startswith(_ARCHITECTURE_FLAGS) for flag in own_flags):
                own_flags.append("-arch=native")
        jobs.append(partial(_object, compiler, source, own_flags, key, shown(source)))

    # Options such as -fopenmp and -fsanitize need their run-time libraries.
    code_flags = [flag for flag in flags if flag.startswith("-f")]
    if gpu == "hip" and linker is not cxx:
        code_flags += ["--hip-link", "-frtlib-add-rpath"]
    return _link(linker, name, _run_all(jobs), [*code_flags, *link_flags])


def torch_host_library() -> Path:
    """The PyTorch host with no ops of its own, to serve libraries that link no framework."""
    link_flags = toolchain.torch().link_flags
    return _link(toolchain.cxx(), "opwright_torch", [_torch_host_object()], link_flags)


def shown(source: Path) -> str:
    """A text that was given has only a file in the cache."""
    return f"<{source.stem}>" if source.is_relative_to(cache.cache_dir()) else str(source)


def harness_library() -> Path:
    # It mostly waits for the ops that it checks, and the optimiser would take most of its build.
    checks = _torch_object("testing/from_python.hpp", "-O0", "the checks")
    return _link(toolchain.cxx(), "opwright_testing", [checks], toolchain.torch().link_flags)


def _torch_host_object() -> Path:
    return _torch_object("hosts/torch/host.hpp", "-O2", "the PyTorch host")


def _torch_object(header: str, level: str, what: str) -> Path:
    torch = toolchain.torch()
    source = cache.store(f"{Path(header).stem}.cpp", f"#include <opwright/{header}>\n".encode())
    flags = [level, "-DAT_PER_OPERATOR_HEADERS", *torch.flags]
    what += ", once for this version of PyTorch"
    return _object(toolchain.cxx(), source, flags, [torch.identity], what)


def _object(
    compiler: Compiler, source: Path, flags: Sequence[str], key: Sequence[str], what: str
) -> Path:
    if not any(flag.startswith("-O") for flag in flags):  # nvcc would warn of a second one.
        flags = ["-O3", *flags]
    command = [*compiler.command, *_FLAGS, f"-I{include_dir()}", *flags, "-c", str(source)]
    folders = [str(source.parent), *inputs.folders_after(("-I", "-iquote"), flags)]
    folders += _folders_in("CPATH") + _folders_in("CPLUS_INCLUDE_PATH")

    def is_users(file: Path) -> bool:
        is_ours = file.is_relative_to(include_dir())
        return not is_ours and any(file.is_relative_to(folder) for folder in folders)

    def make(output: Path) -> tuple[list[str], list[str]]:
        makefile = output.with_name("headers.d")
        _run([*command, "-MD", "-MF", str(makefile), "-o", str(output)], is_users)
        files = inputs.headers_in(makefile)
        beside = [os.path.dirname(file) for file in files if is_users(Path(file))]
        searched = [*folders, *beside, *inputs.folders_after(("-isystem",), flags)]
        return [str(source), *files, *inputs.files_named_in(flags)], searched

    hardware = toolchain.hardware() if any(flag.endswith("native") for flag in flags) else []
    # With the source's text in the key, undoing an edit finds the earlier build.
    key = [*command, *compiler.identity, *hardware, *key, cache.digest(source.read_bytes())]
    return cache.build(f"{source.stem}.o", key, make, f"compiling {what}")


def _link(linker: Compiler, name: str, objects: Sequence[Path], flags: Sequence[str]) -> Path:
    command = [*linker.command, *_LINK_FLAGS, *map(str, objects), *flags]

    def make(output: Path) -> tuple[list[str], list[str]]:
        trace = _run([*command, "-Wl,-t", "-o", str(output)], lambda _file: False)
        files = [*inputs.linked_in(trace), *inputs.files_named_in(flags)]
        return files, inputs.folders_after(("-L",), flags) + _folders_in("LIBRARY_PATH")

    return cache.build(f"lib{name}{_platform.LIBRARY_SUFFIX}", [*command, *linker.identity], make)


def _folders_in(variable: str) -> list[str]:
    return [folder for folder in os.environ.get(variable, "").split(os.pathsep) if folder]


def _run(command: Sequence[str], is_users: Callable[[Path], bool]) -> bytes:
    """Returns its standard output, and passes its warnings on."""
    started = time.monotonic()
    with subprocess.Popen(command, stdin=subprocess.DEVNULL, stdout=PIPE, stderr=PIPE) as process:
        try:
            while (outputs := _wait_for(process)) is None:
                print(
                    f"opwright: still at work, {time.monotonic() - started:.0f} s",
                    file=sys.stderr,
                    flush=True,
                )
        finally:
            process.kill()  # A notebook interrupts only Python.
    messages = outputs[1].decode(errors="replace")
    if process.returncode != 0:
        raise errors.failure(command, process.returncode, messages, is_users)
    print(messages, end="", file=sys.stderr)
    return outputs[0]


def _wait_for(process: subprocess.Popen[bytes]) -> tuple[bytes, bytes] | None:
    try:
        return process.communicate(timeout=_PROGRESS_SECONDS)
    except subprocess.TimeoutExpired:
        return None


def _run_all(jobs: Sequence[Callable[[], Path]]) -> list[Path]:
    if len(jobs) == 1:
        return [jobs[0]()]
    from concurrent.futures import ThreadPoolExecutor  # It is slow to import.

    # A compiler that reads PyTorch's headers takes a gigabyte or more.
    pool = ThreadPoolExecutor(int(os.environ.get("MAX_JOBS") or min(os.cpu_count() or 1, 8)))
    try:
        return [future.result() for future in [pool.submit(job) for job in jobs]]
    finally:
        pool.shutdown(cancel_futures=True)
