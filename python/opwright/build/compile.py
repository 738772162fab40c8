"""Compiles sources and hosts into shared libraries."""

import os
import subprocess
import sys
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path

from .._paths import include_dir
from . import cache, errors, inputs, toolchain
from .recipe import Recipe
from .sources import check_encoding, include_torch
from .toolchain import Compiler

# Hidden symbols keep a reloaded library from binding to the inline variables of the old one.
_FLAGS = ("-std=c++20", "-O3", "-DNDEBUG", "-fPIC", "-fvisibility=hidden")
# A loop that might set errno or trap is not vectorised. Neither option changes any value.
_VECTOR_FLAGS = ("-fno-math-errno", "-fno-trapping-math")
_LINK_FLAGS = ("-shared", "-pthread", "-Wl,-z,defs") if sys.platform == "linux" else ("-shared",)
# Without the last two, a call of std::max or of a host function would leave a GPU kernel empty.
_NVCC_FLAGS = (
    "--extended-lambda",
    "--expt-relaxed-constexpr",
    "-Werror=cross-execution-space-call",
)
_ARCHITECTURE_FLAGS = ("-arch", "-gencode", "--gpu-architecture", "--generate-code")


def library(name: str, recipe: Recipe, cuda: bool | None) -> Path:
    """Builds a user's sources, with the PyTorch host if they need it."""
    uses_nvcc = toolchain.can_run_cuda() if cuda is None else cuda
    sources = [*recipe.sources, *(recipe.cuda_sources if uses_nvcc else ())]
    flags, link_flags = [*_VECTOR_FLAGS, *recipe.flags], recipe.link_flags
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
        if source.suffix.lower() == ".cu" and uses_nvcc:
            compiler = linker = toolchain.nvcc()
            own_flags = [*flags, *_NVCC_FLAGS, *recipe.cuda_flags, "-x", "cu"]
            if not any(flag.startswith(_ARCHITECTURE_FLAGS) for flag in own_flags):
                own_flags.append("-arch=native")
        jobs.append(partial(_object, compiler, source, own_flags, key, str(source)))

    # Options such as -fopenmp and -fsanitize need their run-time libraries.
    code_flags = [flag for flag in flags if flag.startswith("-f")]
    return _link(linker, name, _run_all(jobs), [*code_flags, *link_flags])


def host_object(name: str, code: str, flags: Sequence[str] = (), what: str = "") -> Path:
    """Compiles the C++ text `code`."""
    source = cache.store(f"{name}.cpp", code.encode())
    return _object(toolchain.cxx(), source, ["-O2", *flags], [], what or name)


def host_library(
    name: str, code: str, flags: Sequence[str] = (), link_flags: Sequence[str] = (), what: str = ""
) -> Path:
    """Compiles the C++ text `code` into a shared library."""
    return _link(toolchain.cxx(), name, [host_object(name, code, flags, what)], link_flags)


def torch_host_library() -> Path:
    """The PyTorch host with no ops of its own, to serve libraries that link no framework."""
    link_flags = toolchain.torch().link_flags
    return _link(toolchain.cxx(), "opwright_torch", [_torch_host_object()], link_flags)


def _torch_host_object() -> Path:
    torch = toolchain.torch()
    source = cache.store("torch_host.cpp", b"#include <opwright/hosts/torch/host.hpp>\n")
    what = "the PyTorch host, once for this version of PyTorch"
    flags = ["-O2", "-DAT_PER_OPERATOR_HEADERS", *torch.flags]
    return _object(toolchain.cxx(), source, flags, [torch.identity], what)


def _object(
    compiler: Compiler, source: Path, flags: Sequence[str], key: Sequence[str], what: str
) -> Path:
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

    return cache.build(f"lib{name}.so", [*command, *linker.identity], make)


def _folders_in(variable: str) -> list[str]:
    return [folder for folder in os.environ.get(variable, "").split(os.pathsep) if folder]


def _run(command: Sequence[str], is_users: Callable[[Path], bool]) -> bytes:
    """Returns its standard output, and passes its warnings on."""
    done = subprocess.run(command, stdin=subprocess.DEVNULL, capture_output=True)
    messages = done.stderr.decode(errors="replace")
    if done.returncode != 0:
        raise errors.failure(command, done.returncode, messages, is_users)
    print(messages, end="", file=sys.stderr)
    return done.stdout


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
