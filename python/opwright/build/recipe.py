"""What to build a library from: a file, the files in a folder, or what its opwright.toml lists."""

import os
import re
import shlex
import shutil
import subprocess
import sys
import warnings
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from . import options
from .errors import CompileError
from .sources import SUFFIXES, is_for_gpu, is_source, sources_in

FILE_NAME = "opwright.toml"
_MISSPELT = re.compile(r"\.?opwright\.(to?ml(\.txt|\.toml)?|ya?ml|json|cfg|ini)\s*", re.IGNORECASE)
_KEYS = (
    "sources",
    "cuda_sources",
    "include_dirs",
    "flags",
    "cuda_flags",
    "hip_flags",
    "link_flags",
)


@dataclass
class Recipe:
    sources: list[Path] = field(default_factory=list)
    cuda_sources: list[Path] = field(default_factory=list)  # Built only where nvcc is used.
    flags: list[str] = field(default_factory=list)
    cuda_flags: list[str] = field(default_factory=list)
    hip_flags: list[str] = field(default_factory=list)
    link_flags: list[str] = field(default_factory=list)
    is_whole: bool = True  # Nothing has been left out for want of a package.

    def has_code_for(self, gpu: str) -> bool:
        return any(map(is_for_gpu, self.sources)) or (gpu == "cuda" and bool(self.cuda_sources))


def recipe_for(path: Path) -> Recipe:
    """A single file gets the options of the opwright.toml beside it, if that lists it."""
    file = _file_in(path if path.is_dir() else path.parent)
    if file is None:
        return Recipe(sources_in(path) if path.is_dir() else [path])
    try:
        return _read(file, None if path.is_dir() else path)
    except ValueError as error:
        raise CompileError(f"{file}: {error}") from None


def _file_in(folder: Path) -> Path | None:
    if os.path.lexists(folder / FILE_NAME):
        return folder / FILE_NAME
    for file in folder.glob("*"):
        if _MISSPELT.fullmatch(file.name):
            raise CompileError(f"{file} would not be read. It must be called {FILE_NAME}")
    return None


def _read(file: Path, only: Path | None) -> Recipe:
    # They are slow to import.
    if sys.version_info >= (3, 11):
        import tomllib
    else:
        import tomli as tomllib

    table = tomllib.loads(file.read_text(encoding="utf-8-sig"))
    extras = table.pop("with", {})
    if not isinstance(extras, dict) or not all(isinstance(x, dict) for x in extras.values()):
        raise ValueError('"with" holds a table for each package, as in [with.libhwy]')
    recipe = Recipe()
    _add(recipe, table, file.parent)
    if only is not None:
        if only.resolve() not in (*recipe.sources, *recipe.cuda_sources):
            return Recipe([only])
        if not is_for_gpu(only):
            recipe.cuda_flags, recipe.hip_flags = [], []
        return replace(recipe, sources=[only], cuda_sources=[])
    for package, extra in extras.items():
        is_found = _add_package(recipe, package)
        _add(recipe if is_found else Recipe(), extra, file.parent)  # It is checked either way.
        if not is_found:
            recipe.is_whole = False
            message = f"{file}: pkg-config finds no {package}, so what needs it is left out"
            warnings.warn(message, stacklevel=4)
    if not recipe.sources:
        raise ValueError('it lists no "sources"')
    return recipe


def _add(recipe: Recipe, table: dict[str, Any], folder: Path) -> None:
    for key, words in table.items():
        if key not in _KEYS:
            raise ValueError(f'"{key}" is none of {", ".join(_KEYS)}')
        if not isinstance(words, list) or not all(isinstance(word, str) for word in words):
            raise ValueError(f'"{key}" must be a list of strings, as in {key} = ["..."]')
        if key == "include_dirs":
            recipe.flags += [f"-I{_folder(folder, word)}" for word in words]
        elif key.endswith("sources"):
            listed = getattr(recipe, key)
            listed[:] = dict.fromkeys([*listed, *(_source(folder, word) for word in words)])
        else:
            options.check(words, key)
            getattr(recipe, key).extend(words)


def _existing(folder: Path, name: str) -> Path:
    if not (folder / name).exists():
        raise ValueError(f"there is no {folder / name}")
    return (folder / name).resolve()


def _folder(folder: Path, name: str) -> Path:
    if not (path := _existing(folder, name)).is_dir():
        raise ValueError(f"{name} is no folder")
    return path


def _source(folder: Path, name: str) -> Path:
    if not is_source(path := _existing(folder, name)):
        raise ValueError(f"{name} is no source file ({', '.join(SUFFIXES)})")
    return path


def _add_package(recipe: Recipe, package: str) -> bool:
    """Adds its options, if pkg-config finds it in this Python's environment or on the system."""
    prefix = Path(sys.prefix)
    tool = shutil.which("pkg-config", path=os.pathsep.join([*os.get_exec_path(), f"{prefix}/bin"]))
    if tool is None:
        return False
    folders = filter(None, [os.environ.get("PKG_CONFIG_PATH"), f"{prefix}/lib/pkgconfig"])
    environment = {**os.environ, "PKG_CONFIG_PATH": os.pathsep.join(folders)}
    compiling, linking = (
        subprocess.run([tool, part, "--", package], env=environment, capture_output=True, text=True)
        for part in ("--cflags", "--libs")
    )
    if compiling.returncode != 0:
        return False
    recipe.flags += shlex.split(compiling.stdout)
    for flag in shlex.split(linking.stdout):
        recipe.link_flags += [flag, f"-Wl,-rpath,{flag[2:]}"] if flag.startswith("-L") else [flag]
    return True
