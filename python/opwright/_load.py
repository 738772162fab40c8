"""`opwright.load`."""

import errno
import os
import shlex
import sys
from collections.abc import Sequence
from functools import partial
from pathlib import Path

from ._binary import Binary, File
from ._library import Library
from .build import compile, sources, toolchain
from .build.recipe import recipe_for
from .hosts.torch import libraries as torch_libraries
from .hosts.torch import routes

_latest: dict[Path, Library] = {}


def load(
    path: str | os.PathLike[str],
    *,
    flags: Sequence[str] = (),
    link_flags: Sequence[str] = (),
    cuda: bool | None = None,
    cuda_flags: Sequence[str] = (),
) -> Library:
    """Loads the ops of a source file, a folder of sources or a built library.

    Sources are compiled unless the cache has them. Loading a path again after a change gives the
    new code, and without one the same Library.

    Args:
        path: a .cpp, .cc, .cxx, .c++ or .cu file, a folder with such files or an opwright.toml,
            or a shared library.
        flags: more options for compiling, such as ["-Iinclude", "-DTILE=8"].
        link_flags: more options for linking, such as ["-lz"].
        cuda: whether nvcc compiles the .cu files. By default it does if there is an NVIDIA driver
            and a toolkit. Otherwise they are compiled as C++, for the CPU.
        cuda_flags: more options for nvcc alone.

    Raises:
        FileNotFoundError: there is no such path, or the folder has no sources.
        CompileError: the sources cannot be built.
        RuntimeError: the file is no library that can be loaded here, or a definition is wrong.
    """
    source = Path(path).expanduser().absolute()
    flags, link_flags, cuda_flags = map(_words, (flags, link_flags, cuda_flags))
    if not source.exists():
        raise FileNotFoundError(errno.ENOENT, os.strerror(errno.ENOENT), str(source))
    if source.is_dir() or sources.is_source(source):
        recipe = recipe_for(source)
        recipe.flags += flags
        recipe.link_flags += link_flags
        recipe.cuda_flags += cuda_flags
        built = compile.library(source.stem, recipe, cuda)
        if b"opwright_registry_v1" not in built.read_bytes():
            raise _no_ops(source)
    elif source.suffix.lower() in sources.OTHER_SUFFIXES:
        raise RuntimeError(
            f"{source} is neither a source file ({', '.join(sources.SUFFIXES)}) nor a library"
        )
    elif flags or link_flags or cuda_flags or cuda is not None:
        raise ValueError(f"{source} is not compiled here, so it takes no options")
    else:
        built = source
    file = File.read(built)
    source = source.parent.resolve() / source.name

    with routes.lock:
        library = _latest.pop(source, None)
        if library is None or library._binary.content != file.content:
            again = partial(
                load, source, flags=flags, link_flags=link_flags, cuda=cuda, cuda_flags=cuda_flags
            )
            library = Library(str(source), *_open(str(source), file), again)
        # Without a compiler, a built library still serves the other hosts.
        if "torch" in sys.modules and toolchain.has_cxx():
            torch_libraries.attach(str(source), library._binary)
        _latest[source] = library
    return library


def _words(flags: Sequence[str]) -> Sequence[str]:
    return shlex.split(flags) if isinstance(flags, str) else [os.fspath(flag) for flag in flags]


def _open(source: str, file: File) -> tuple[Binary, dict[str, tuple[str, str]]]:
    """The binary, and the schema and documentation of each of its ops."""
    if file.torch_version:
        binary, names = torch_libraries.open_with_host(source, file)
        texts = {name: torch_libraries.schema_and_doc(name) for name in names}
    else:
        binary = file.open()
        if binary.errors:
            raise RuntimeError(f"cannot load {source}:\n{binary.errors}")
        torch_libraries.expect(source, binary)
        texts = {name: (op.schema, op.doc) for name, op in binary.ops.items()}
    if not texts:
        raise _no_ops(source)
    return binary, texts


def _no_ops(source: object) -> RuntimeError:
    return RuntimeError(
        f"{source} defines no op. Call m.def(...) in an OPWRIGHT_LIBRARY block. A library that "
        "only adds kernels to the ops of another is loaded with torch.ops.load_library"
    )
