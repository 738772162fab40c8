"""What a compiler or a linker has read, and whether it would read the same now."""

import hashlib
import os
import re
import time
from collections.abc import Iterable, Sequence
from itertools import pairwise
from pathlib import Path
from typing import TypedDict

_MOST_HASHED = 16 << 20  # Bytes. A larger file, such as PyTorch's library, is known by its stamp.


class Record(TypedDict):
    files: dict[str, tuple[str | None, list[int] | None]]  # The hash and the stamp of each.
    folders: list[str]  # Where a new file could take the place of one of those.
    rivals: list[str]


def digest(data: bytes) -> str:
    return hashlib.sha256(data).hexdigest()[:32]


def folders_after(options: Sequence[str], flags: Sequence[str]) -> list[str]:
    """Finds both `-Ifolder` and `-I folder`."""
    apart = [value for flag, value in pairwise(flags) if flag in options]
    joined = [
        flag[len(option) :] for flag in flags for option in options if flag.startswith(option)
    ]
    return [folder for folder in (*apart, *joined) if folder]


def files_named_in(flags: Iterable[str]) -> list[str]:
    """As in `@options` or `-Wl,--version-script=file`."""
    words = {word for flag in flags for word in (flag, *re.split("[,=@]", flag))}
    return [word for word in words if os.path.isfile(word)]


def headers_in(makefile: Path) -> list[str]:
    """The prerequisites of the first rule."""
    rule = os.fsdecode(makefile.read_bytes()).replace("\\\n", " ").partition("\n")[0]
    words = re.findall(r"(?:\\ |[^ ])+", rule.partition(": ")[2])
    return [re.sub(r"\\([ #:])", r"\1", word).replace("$$", "$") for word in words]


def linked_in(trace: bytes) -> list[str]:
    """A linker's `-t` writes `file`, `archive(member)`, `(archive)member` or `-lname (file)`."""
    lines = os.fsdecode(trace).splitlines()
    words = {word for line in lines for word in (line, *re.split("[()]", line))}
    return [word for word in words if os.path.isfile(word)]


def record(files: Iterable[str], folders: Iterable[str], started: int) -> Record | None:
    """None if a file was saved since `started`: it is unknown which version has been read."""
    known = {file: (_content(file), _stamp(file)) for file in files}
    if any(not stamp or started < stamp[0] <= time.time_ns() for _, stamp in known.values()):
        return None
    searched = sorted(set(folders))
    return {"files": known, "folders": searched, "rivals": _rivals(known, searched)}


def is_current(record: Record) -> bool:
    for file, (content, stamp) in record["files"].items():
        if _stamp(file) != stamp and (content is None or _content(file) != content):
            return False
    return _rivals(record["files"], record["folders"]) == record["rivals"]


def _rivals(files: Iterable[str], folders: Sequence[str]) -> list[str]:
    """The files in `folders` that a search for one of `files` could find."""
    names = {*files}
    names |= {
        name[:-2] + ending for name in names if name.endswith(".a") for ending in (".so", ".dylib")
    }
    names |= {name[:-3] + ".a" for name in names if name.endswith(".so")}
    entries = {folder: set(os.listdir(folder)) for folder in folders if os.path.isdir(folder)}
    anywhere = set().union(*entries.values())
    candidates = {
        os.path.join(folder, *parts[first:])
        for parts in (name.split(os.sep) for name in names)
        for first, part in enumerate(parts)
        if part in anywhere
        for folder, listed in entries.items()
        if part in listed
    }
    return sorted(filter(os.path.isfile, candidates))


def _stamp(path: str) -> list[int] | None:
    """Changes whenever the file does, and is far cheaper than its hash."""
    try:
        status = os.stat(path)
    except OSError:
        return None
    return [status.st_ctime_ns, status.st_mtime_ns, status.st_size, status.st_ino]


def _content(path: str) -> str | None:
    try:
        return digest(Path(path).read_bytes()) if os.path.getsize(path) <= _MOST_HASHED else None
    except OSError:
        return None
