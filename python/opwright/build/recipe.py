"""What to build a library from: a file, the files in a folder, or what its opwright.toml lists."""

import os
import shlex
import shutil
import subprocess
import sys
import warnings
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from .errors import CompileError
from .sources import SUFFIXES, is_source, sources_in

FILE_NAME = "opwright.toml"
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


def recipe_for(path: Path) -> Recipe:
    if not path.is_dir():
        return Recipe([path])
    file = path / FILE_NAME
    if not file.exists():
        return Recipe(sources_in(path))
    try:
        return _read(file)
    except ValueError as error:
        raise CompileError(f"{file}: {error}") from None


def _read(file: Path) -> Recipe:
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
    for package, extra in extras.items():
        is_found = _add_package(recipe, package)
        _add(recipe if is_found else Recipe(), extra, file.parent)  # It is checked either way.
        if not is_found:
            message = f"{file}: pkg-config finds no {package}, so what needs it is left out"
            warnings.warn(message, stacklevel=5)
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
            recipe.flags += [f"-I{_existing(folder, word)}" for word in words]
        elif key.endswith("sources"):
            listed = getattr(recipe, key)
            listed[:] = dict.fromkeys([*listed, *(_source(folder, word) for word in words)])
        else:
            getattr(recipe, key).extend(words)


def _existing(folder: Path, name: str) -> Path:
    if not (folder / name).exists():
        raise ValueError(f"there is no {folder / name}")
    return (folder / name).resolve()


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
