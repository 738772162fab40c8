"""Compiles sources and hosts into shared libraries."""

import os
import subprocess
import sys
import time
from collections.abc import Callable, Mapping, Sequence
from contextlib import AbstractContextManager, nullcontext
from functools import partial
from pathlib import Path
from subprocess import PIPE
from typing import Literal

from .. import _platform
from .._paths import include_dir
from . import cache, dependencies, errors, inputs, nvcc, options, toolchain
from .dependencies import Dependency
from .recipe import Recipe
from .sources import Uses, check_encoding, is_for_gpu, uses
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
# Or its list of headers would skip symbolic links, and all behind a precompiled header.
_GCC_FLAGS = ("-fno-canonical-system-headers", "-fpch-deps")
_PROGRESS_SECONDS = 10
_ARCHITECTURE_FLAGS = ("-arch", "-gencode", "--gpu-architecture", "--generate-code")

Gpu = Literal["cuda", "hip"] | None


def gpu_for(recipe: Recipe, cuda: bool | None, hip: bool | None) -> Gpu:
    """What .cu files are compiled for. By default that is the GPU of this machine, if any."""
    if cuda and hip:
        raise ValueError("one library cannot be built for both CUDA and HIP")
    for gpu, is_asked_for in (
        ("cuda", cuda or recipe.cuda_flags),
        ("hip", hip or recipe.hip_flags),
    ):
        if is_asked_for and not recipe.has_code_for(gpu) and (recipe.is_whole or cuda or hip):
            raise ValueError(
                f"there are options for {gpu.upper()}, but only .cu files get kernels for a GPU. "
                f"Rename {recipe.sources[0].name} to {recipe.sources[0].stem}.cu"
            )
    if cuda or hip:
        return "cuda" if cuda else "hip"
    if hip is None and cuda is None and recipe.has_code_for("hip") and toolchain.can_run_hip():
        return "hip"
    is_cuda = cuda is None and recipe.has_code_for("cuda") and toolchain.can_run_cuda()
    return "cuda" if is_cuda else None


def library(name: str, recipe: Recipe, gpu: Gpu, debug: bool = False) -> Path:
    """Builds a user's sources, with the PyTorch host if they need it."""
    sources = [*recipe.sources, *(recipe.cuda_sources if gpu == "cuda" else ())]
    flags = [*_VECTOR_FLAGS, *_DEBUG_FLAGS * debug, *options.expanded(recipe.flags)]
    link_flags = options.expanded(recipe.link_flags)
    cxx = toolchain.cxx()
    jobs: list[Callable[[], Path]] = []
    used = uses(sources, flags)
    used = used._replace(torch=used.torch and dependencies.has_torch())
    if used.torch:
        jobs.append(_torch_host_object)
    needed = _dependencies(used, gpu)
    flags += [flag for each in needed for flag in each.flags]
    link_flags += [flag for each in needed for flag in each.link_flags]
    key = [each.identity for each in needed]

    linker = cxx
    for source in sources:
        check_encoding(source)
        compiler, own_flags = cxx, [*flags, "-x", "c++"]
        if is_for_gpu(source) and gpu == "hip":
            compiler = linker = toolchain.hip()
            own_flags = [*flags, *options.expanded(recipe.hip_flags), "-x", "hip"]
            if not _is_given("--offload-arch", compiler, own_flags):
                own_flags.append("--offload-arch=native")
        elif is_for_gpu(source) and gpu == "cuda":
            compiler = linker = toolchain.nvcc()
            own_flags = [*flags, *_NVCC_FLAGS, *options.expanded(recipe.cuda_flags), "-x", "cu"]
            if not _is_given(_ARCHITECTURE_FLAGS, compiler, own_flags):
                own_flags.append("-arch=native")
        elif is_for_gpu(source):
            # A GPU's compiler includes it by itself, and a file must mean the same to both.
            own_flags.append("--include=math.h")
        jobs.append(partial(_object, compiler, source, own_flags, key, shown(source)))

    # Options such as -fopenmp and -fsanitize need their run-time libraries.
    code_flags = [flag for flag in flags if flag.startswith("-f")]
    if gpu == "hip" and linker is not cxx:
        code_flags += ["--hip-link", "-frtlib-add-rpath"]
    return _link(linker, name, _run_all(jobs), [*code_flags, *link_flags])


def _dependencies(used: Uses, gpu: Gpu) -> list[Dependency]:
    needed = [dependencies.torch()] if used.torch else []
    if used.torch or used.python_module:
        needed.append(dependencies.python_headers())
    if used.python_module:
        needed.append(dependencies.python_module(used.torch))
    if gpu == "cuda" or (gpu is None and used.torch_cuda and toolchain.has_nvcc()):
        needed.append(dependencies.cuda_toolkit(with_runtime=gpu is None))
    return needed


def torch_host_library() -> Path:
    """The PyTorch host with no ops of its own, to serve libraries that link no framework."""
    link_flags = dependencies.torch().link_flags
    return _link(toolchain.cxx(), "opwright_torch", [_torch_host_object()], link_flags)


def shown(source: Path) -> str:
    """A text that was given has only a file in the cache."""
    return f"<{source.stem}>" if cache.has(source) else str(source)


def harness_library() -> Path:
    # It mostly waits for the ops that it checks, and the optimiser would take most of its build.
    checks = _torch_object("testing/from_python.hpp", "-O0", "the checks")
    return _link(toolchain.cxx(), "opwright_testing", [checks], dependencies.torch().link_flags)


def _torch_host_object() -> Path:
    return _torch_object("hosts/torch/host.hpp", "-O2", "the PyTorch host")


def _torch_object(header: str, level: str, what: str) -> Path:
    torch = dependencies.torch()
    source = cache.store(f"{Path(header).stem}.cpp", f"#include <opwright/{header}>\n".encode())
    flags = [level, "-DAT_PER_OPERATOR_HEADERS", *torch.flags]
    what += ", once for this version of PyTorch"
    return _object(toolchain.cxx(), source, flags, [torch.identity], what)


def _is_given(option: str | tuple[str, ...], compiler: Compiler, flags: Sequence[str]) -> bool:
    given = (*compiler.command[1:], *compiler.inherited_flags, *flags)
    return any(flag.startswith(option) for flag in given)


def _object(
    compiler: Compiler, source: Path, flags: Sequence[str], key: Sequence[str], what: str
) -> Path:
    if not any(flag.startswith("-O") for flag in flags):  # nvcc would warn of a second one.
        flags = ["-O3", *flags]
    flags = [*_FLAGS, *_GCC_FLAGS * compiler.is_gcc, f"-I{include_dir()}", *flags]
    command = [*compiler.command, *flags]
    given = [*compiler.command[1:], *compiler.inherited_flags, *flags]
    words = options.all_words(given)
    own_folders = [str(source.parent), *options.values_of(("-I", "-iquote"), words)]

    def is_users(file: Path) -> bool:
        is_ours = file.is_relative_to(include_dir())
        return not is_ours and any(file.is_relative_to(folder) for folder in own_folders)

    def make(output: Path) -> inputs.Reads:
        makefile = output.with_name("headers.d")
        outputs = ["-MD", "-MF", str(makefile), "-o", str(output)]
        _run([*command, "-c", str(source), *outputs], is_users, compiler.is_nvcc)
        headers = [str(source), *inputs.headers_in(makefile)]
        if compiler.is_nvcc:
            headers = nvcc.without_stand_in(headers)
        with _prepared([*command, "-Wp,-v", "-E", os.devnull], compiler.is_nvcc) as question:
            folders = inputs.folders_in(toolchain.ask(*question))
        # A quoted name is first looked for beside its file, and that of -include in this folder.
        folders += [os.path.dirname(header) or os.curdir for header in headers]
        folders += [os.curdir] if options.values_of(("-include", "-imacros"), words) else []
        named = options.files_named_in([*given, *words])
        return inputs.Reads([*headers, *named], folders, inputs.names_sought(headers, words))

    hardware = toolchain.hardware() if any(word.endswith("native") for word in words) else []
    # With the source's text in the key, undoing an edit finds the earlier build.
    text = cache.digest(source.read_bytes())
    key = [*command, *words, str(source), *compiler.identity, *hardware, *key, text]
    return cache.build(f"{source.stem}.o", key, make, f"compiling {what}")


def _link(linker: Compiler, name: str, objects: Sequence[Path], flags: Sequence[str]) -> Path:
    command = [*linker.command, *_LINK_FLAGS, *map(str, objects), *flags]
    given = [*linker.command[1:], *linker.inherited_flags, *flags]
    words = options.all_words(given)

    def make(output: Path) -> inputs.Reads:
        trace = _run([*command, "-Wl,-t", "-o", str(output)], lambda _file: False, linker.is_nvcc)
        files = [*inputs.linked_in(trace), *options.files_named_in([*given, *words])]
        return inputs.Reads(files, options.library_folders(given))

    key = [*command, *words, *linker.identity]
    return cache.build(f"lib{name}{_platform.LIBRARY_SUFFIX}", key, make)


def _prepared(
    command: Sequence[str], is_nvcc: bool
) -> AbstractContextManager[tuple[Sequence[str], Mapping[str, str]]]:
    """The command to run, and its environment."""
    return nvcc.shielded(command) if is_nvcc else nullcontext((command, os.environ))


def _run(command: Sequence[str], is_users: Callable[[Path], bool], is_nvcc: bool = False) -> bytes:
    """Returns its standard output, and passes its warnings on."""
    started = time.monotonic()
    with (
        _prepared(command, is_nvcc) as (words, environment),
        subprocess.Popen(
            words, env=environment, stdin=subprocess.DEVNULL, stdout=PIPE, stderr=PIPE
        ) as process,
    ):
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
