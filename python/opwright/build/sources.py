"""Finds source files, and tells whether they use PyTorch."""

import codecs
import re
from collections.abc import Sequence
from pathlib import Path

from .errors import CompileError
from .options import values_of

SUFFIXES = (".cpp", ".cc", ".cxx", ".c++", ".cu")
OTHER_SUFFIXES = (".h", ".hpp", ".cuh", ".c", ".metal", ".py", ".toml")  # Likely mistakes.

# Strings are matched so that "/*" in one starts no comment.
_INCLUDE_OR_SKIPPED = re.compile(
    rb'^[ \t]*#[ \t]*include[ \t]*[<"]([^>"\n]+)[>"]|//[^\n]*|/\*.*?\*/|"(?:\\.|[^"\\\n])*"',
    re.MULTILINE | re.DOTALL,
)
_TORCH_HEADERS = ("opwright/torch", "opwright/testing", "opwright/hosts/torch/")
_TORCH_FOLDERS = ("ATen/", "c10/", "torch/")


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


def include_torch(sources: Sequence[Path], flags: Sequence[str]) -> bool:
    """Whether a source includes a PyTorch header, itself or through the user's own headers."""
    folders = [Path(folder) for folder in values_of(("-I", "-iquote"), flags)]
    waiting = list(sources)
    seen = set()
    while waiting:
        file = waiting.pop()
        text = b"\n".join(file.read_bytes().removeprefix(codecs.BOM_UTF8).splitlines())
        for match in filter(None, _INCLUDE_OR_SKIPPED.findall(text)):
            name = match.decode(errors="replace")
            if name.startswith(_TORCH_HEADERS + _TORCH_FOLDERS):
                return True
            for header in (folder / name for folder in (file.parent, *folders)):
                is_own = not name.startswith("opwright/") and header.is_file()
                if is_own and header.resolve() not in seen:
                    seen.add(header.resolve())
                    waiting.append(header)
    return False
