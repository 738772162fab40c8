"""Finds source files, and tells what they use."""

import codecs
import re
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from .errors import CompileError
from .options import values_of

SUFFIXES = (".cpp", ".cc", ".cxx", ".c++", ".cu")
OTHER_SUFFIXES = (".h", ".hpp", ".cuh", ".c", ".metal", ".py", ".toml")  # Likely mistakes.

_MODULE_MACRO = "PYBIND11_MODULE"
# Comments are matched to be skipped, and strings so that "/*" in one starts no comment.
_USE_OR_SKIPPED = re.compile(
    rb'^[ \t]*#[ \t]*include[ \t]*[<"]([^>"\n]+)[>"]|\b(%s)\b' % _MODULE_MACRO.encode()
    + rb'|//[^\n]*|/\*.*?\*/|"(?:\\.|[^"\\\n])*"',
    re.MULTILINE | re.DOTALL,
)
_TORCH_HEADERS = ("opwright/torch", "opwright/testing", "opwright/hosts/torch/")
_TORCH_FOLDERS = ("ATen/", "c10/", "torch/")
_TORCH_CUDA_FOLDERS = ("ATen/cuda/", "c10/cuda/")


class Uses(NamedTuple):
    """What sources use, themselves or through the user's own headers."""

    torch: bool
    torch_cuda: bool
    python_module: bool


def is_source(path: Path) -> bool:
    return path.suffix.lower() in SUFFIXES and not path.is_dir()


def is_for_gpu(source: Path) -> bool:
    return source.suffix.lower() == ".cu"


def sources_in(folder: Path) -> list[Path]:
    """Leaves out hidden files, such as an editor's, and subfolders, such as a build's."""
    sources = sorted(p for p in folder.iterdir() if is_source(p) and not p.name.startswith("."))
    if not sources:
        raise FileNotFoundError(f"{folder} holds no source file ({', '.join(SUFFIXES)})")
    return sources


def check_encoding(source: Path) -> None:
    """A compiler would answer with an error for every line."""
    if source.read_bytes().startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
        raise CompileError(f"{source} is saved as UTF-16, which compilers cannot read. Use UTF-8")


def uses(sources: Sequence[Path], flags: Sequence[str]) -> Uses:
    names = _names_used(sources, [Path(folder) for folder in values_of(("-I", "-iquote"), flags)])
    return Uses(
        torch=any(name.startswith(_TORCH_HEADERS + _TORCH_FOLDERS) for name in names),
        torch_cuda=any(name.startswith(_TORCH_CUDA_FOLDERS) for name in names),
        python_module=_MODULE_MACRO in names,
    )


def _names_used(sources: Sequence[Path], folders: Sequence[Path]) -> set[str]:
    names: set[str] = set()
    waiting = list(sources)
    seen = set()
    while waiting:
        file = waiting.pop()
        text = b"\n".join(file.read_bytes().removeprefix(codecs.BOM_UTF8).splitlines())
        for match in filter(None, map(b"".join, _USE_OR_SKIPPED.findall(text))):
            name = match.decode(errors="replace")
            names.add(name)
            if name.startswith(("opwright/", *_TORCH_FOLDERS)):
                continue
            for header in (folder / name for folder in (file.parent, *folders)):
                if header.is_file() and header.resolve() not in seen:
                    seen.add(header.resolve())
                    waiting.append(header)
    return names
