"""`opwright.load` and `opwright.load_source`."""

import errno
import os
import shlex
import sys
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

from ._binary import Binary, File, is_loaded
from ._library import Library
from .build import cache, compile, sources
from .build import options as compiler_options
from .build.recipe import Recipe, recipe_for
from .hosts.torch import full, routes
from .hosts.torch import libraries as torch_libraries

_latest: dict[str, Library] = {}
_linked: set[str] = set()  # The names of the shared libraries that sources have brought in.


def load(
    path: str | os.PathLike[str],
    *,
    flags: Sequence[str] = (),
    link_flags: Sequence[str] = (),
    cuda: bool | None = None,
    cuda_flags: Sequence[str] = (),
    hip: bool | None = None,
    hip_flags: Sequence[str] = (),
    debug: bool = False,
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
        hip: like `cuda`, for AMD's GPUs.
        hip_flags: more options for the compiler of HIP alone.
        debug: check each index, that each Out is filled, and that no In is written.

    Raises:
        FileNotFoundError: there is no such path, or the folder has no sources.
        CompileError: the sources cannot be built.
        RuntimeError: the file is no library that can be loaded here, or a definition is wrong.
    """
    source = Path(path).expanduser().absolute()
    options = Options(
        _words(flags), _words(link_flags), _words(cuda_flags), _words(hip_flags), cuda, hip, debug
    )
    if not source.exists():
        raise FileNotFoundError(errno.ENOENT, os.strerror(errno.ENOENT), str(source))
    is_compiled = source.is_dir() or sources.is_source(source)
    if not is_compiled and source.suffix.lower() in sources.OTHER_SUFFIXES:
        raise RuntimeError(
            f"{source} is neither a source file ({', '.join(sources.SUFFIXES)}) nor a library"
        )
    if not is_compiled and options != Options():
        raise ValueError(f"{source} is not compiled here, so it takes no options")
    known_as = source.parent.resolve() / source.name
    again = partial(load, known_as, **vars(options))
    if not is_compiled:
        return _library(str(known_as), source, False, again)
    recipe = options.added_to(recipe_for(source))
    library = _library(str(known_as), options.build(source, recipe), True, again)
    _require_current_libraries(recipe)
    return library


def load_source(text: str, *, name: str = "source", **options: Any) -> Library:
    """Like `load`, for the text of a .cu file. It takes the same options.

    Messages call the text `<name>`. Quoted includes are looked for in the current folder.
    """
    if not isinstance(text, str) or not name.isidentifier():
        raise TypeError("expected C++ source as a string, and a name like that of a variable")
    path = cache.store(f"{name}.cu", text.encode())
    given: dict[str, Any] = {
        key: _words(value) if key.endswith("flags") else value for key, value in options.items()
    }
    chosen = Options(**given)
    again = partial(load_source, text, name=name, **options)
    try:
        recipe = chosen.added_to(Recipe([path]))
        recipe.flags.append(f"-iquote{os.getcwd()}")
        built = chosen.build(path, recipe)
        library = _library(f"<{name} {path.parent.name[:8]}>", built, True, again)
        _require_current_libraries(recipe)
        return library
    except RuntimeError as error:
        raise type(error)(str(error).replace(str(path), compile.shown(path))) from None


@dataclass(frozen=True)
class Options:
    """Those of `load`."""

    flags: Sequence[str] = ()
    link_flags: Sequence[str] = ()
    cuda_flags: Sequence[str] = ()
    hip_flags: Sequence[str] = ()
    cuda: bool | None = None
    hip: bool | None = None
    debug: bool = False

    def __post_init__(self) -> None:
        for name, value in vars(self).items():
            if name.endswith("flags"):
                compiler_options.check(value, name)
            elif value not in (None, False, True):
                raise TypeError(f"{name}: expected True or False, got {value!r}")

    def added_to(self, recipe: Recipe) -> Recipe:
        recipe.flags += self.flags
        recipe.link_flags += self.link_flags
        recipe.cuda_flags += self.cuda_flags
        recipe.hip_flags += self.hip_flags
        return recipe

    def build(self, source: Path, recipe: Recipe) -> Path:
        """`recipe` has the flags already."""
        gpu = compile.gpu_for(recipe, self.cuda, self.hip)
        built = compile.library(source.stem, recipe, gpu, bool(self.debug))
        if b"opwright_registry_v1" not in built.read_bytes():
            raise _no_ops(source)
        return built


def _library(source: str, built: Path, is_compiled: bool, again: Callable[[], Library]) -> Library:
    file = File.read(built)
    with routes.lock:
        library = _latest.pop(source, None)
        # A text may be one that a later text has replaced.
        if library is None or library._binary.build != file.build or source.startswith("<"):
            library = Library(source, *_open(source, file, is_compiled), again, _add_rule)
        if torch_libraries.is_imported():
            torch_libraries.attach(source, library._binary)
        _latest[source] = library
        if python_ops := sys.modules.get("opwright.python_ops.ops"):
            python_ops.replace_prototypes(library)
    return library


def _add_rule(*arguments: Any) -> None:
    from .python_ops import ops  # Only its users pay for importing it.

    ops.add_rule(*arguments)


def _require_current_libraries(recipe: Recipe) -> None:
    """The system loads a shared library once, and gives that to all who ask for its name."""
    for path in compiler_options.shared_libraries(recipe.link_flags):
        if is_loaded(path):
            _linked.add(path.name)
        elif path.name in _linked:
            raise RuntimeError(
                f"{path} has changed, but this process keeps the {path.name} that it has loaded "
                "before. Restart Python, or link a static library"
            )


def _words(flags: Sequence[str]) -> Sequence[str]:
    return tuple(shlex.split(flags) if isinstance(flags, str) else map(os.fspath, flags))


def _open(source: str, file: File, is_compiled: bool) -> tuple[Binary, dict[str, tuple[str, str]]]:
    """The binary, and the schema and documentation of each of its ops."""
    if file.torch_version:
        binary, names = torch_libraries.open_with_host(source, file)
        texts = {name: full.schema_and_doc(name) for name in names}
    else:
        binary = file.open()
        if binary.errors:
            raise RuntimeError(f"cannot load {source}:\n{binary.errors}")
        torch_libraries.expect(source, binary, is_compiled)
        texts = {name: (op.schema, op.doc) for name, op in binary.ops.items()}
    if not texts:
        raise _no_ops(source)
    return binary, texts


def _no_ops(source: object) -> RuntimeError:
    return RuntimeError(
        f"{source} defines no op. Call m.def(...) in an OPWRIGHT_LIBRARY block, also for the "
        "functions of a PYBIND11_MODULE. A library that only adds kernels to the ops of another is "
        "loaded with torch.ops.load_library"
    )
