"""Reads the options of a compiler."""

import os
import re
import shlex
from collections.abc import Iterable, Iterator, Sequence
from itertools import pairwise
from pathlib import Path

from .errors import CompileError

_DEEPEST = 20  # Files of options that name one another.


def expanded(flags: Iterable[str], depth: int = 0) -> list[str]:
    """With the options of each `@file` in its place."""
    words: list[str] = []
    for flag in flags:
        if not flag.startswith("@") or not os.path.isfile(flag[1:]):
            words.append(flag)
            continue
        if depth == _DEEPEST:
            raise CompileError(f"the file of options {flag[1:]} names itself")
        try:
            inner = shlex.split(os.fsdecode(Path(flag[1:]).read_bytes()))
        except ValueError as error:
            raise CompileError(f"{flag[1:]}: {error}") from None
        words += expanded(inner, depth + 1)
    return words


def all_words(flags: Iterable[str]) -> list[str]:
    """Also those that the compiler hands to another tool, as in `-Wl,-L,folder` or `-Wl,@file`."""
    flags = expanded(flags)
    handed = (
        flag.split(",")[1:] if flag.startswith(("-Wl,", "-Wp,", "-Wa,")) else [flag]
        for flag in flags
        if flag not in ("-Xlinker", "-Xpreprocessor", "-Xcompiler")
    )
    return expanded(word for words in handed for word in words)


def values_of(options: Sequence[str], flags: Sequence[str]) -> list[str]:
    """Finds `-Ifolder`, `-I folder` and `--library-path=folder`."""
    apart = [value for flag, value in pairwise(flags) if flag in options]
    joined = [
        flag[len(option) :].removeprefix("=")
        for flag in flags
        for option in options
        if flag.startswith(option)
    ]
    return [value for value in (*apart, *joined) if value]


def files_named_in(flags: Iterable[str]) -> list[str]:
    """As in `-Tscript` or `-Wl,--version-script=file`."""
    words = {part for flag in flags for part in (flag, flag[2:], *re.split("[,=@]", flag))}
    return [word for word in words if os.path.isfile(word)]


def library_folders(flags: Sequence[str]) -> list[str]:
    listed = os.environ.get("LIBRARY_PATH")
    inherited = [folder or "." for folder in listed.split(os.pathsep)] if listed else []
    return values_of(("-L", "--library-path"), all_words(flags)) + inherited


def shared_libraries(flags: Sequence[str]) -> Iterator[Path]:
    """Those that the flags name, or find in their own folders."""
    words, folders = all_words(flags), library_folders(flags)
    files = [Path(word) for word in words]
    for name in values_of(("-l",), words):
        file = name[1:] if name.startswith(":") else f"lib{name}.so"
        files += [Path(folder, file) for folder in folders if Path(folder, file).is_file()][:1]
    return (file.absolute() for file in files if ".so" in file.suffixes and file.is_file())


def check(flags: Sequence[str], name: str) -> None:
    """Raises ValueError for an option in the list `name` that the tool would drop in silence."""
    for before, flag in pairwise(["", *flags]):
        if before.startswith("-X"):
            continue
        if re.fullmatch(r"-[IL]\s.*|-[DUIL].*\s-[DUILOf]\w.*", flag):
            raise ValueError(f"{name}: {flag!r} is taken as one word. Give each word by itself")
        is_for_linker = re.match(r"-L|-Wl,|-Xlinker$|-l(?!ineinfo$|to$)", flag)
        if name != "link_flags" and is_for_linker:
            raise ValueError(f"{name}: {flag} is for the linker. Move it to link_flags")
        if name == "link_flags" and flag.startswith(("-D", "-U", "-I", "-isystem", "-include")):
            raise ValueError(f"{name}: {flag} is for the compiler. Move it to flags")
