"""What a compiler or a linker has read, and whether it would read the same now."""

import hashlib
import os
import re
import time
from collections.abc import Collection, Iterable, Sequence
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple, TypedDict

_MOST_HASHED = 16 << 20  # Bytes. A larger file, such as PyTorch's library, is known by its stamp.
_CONDITION_OR_MACRO = re.compile(rb"#[ \t]*(?:if|elif|define)\b(?:.*\\\r?\n)*.*")
_HEADER_NAME = re.compile(rb'(?=[<"]([^<>"\n]+\.\w+|[\w/+-]+)[>"])')
_COMPUTED_NAME = re.compile(rb"__has_include(?:_next)?\s*\(\s*\w+\s*\(")


class Reads(NamedTuple):
    """What a tool has read."""

    files: Sequence[str]
    folders: Sequence[str]  # Where it has searched.
    sought: Collection[str] | None = ()  # Other names that it may have looked for. None if unknown.


class Manifest(TypedDict):
    files: dict[str, tuple[str | None, list[int] | None]]  # The hash and the stamp of each.
    folders: list[str]
    sought: list[str]
    rivals: list[str]


def digest(data: bytes) -> str:
    return hashlib.sha256(data).hexdigest()[:32]


def folders_in(listing: str) -> list[str]:
    """Those that a preprocessor's `-v` lists, also if they do not exist yet."""
    return [
        searched.removesuffix(" (framework directory)") or ignored
        for searched, ignored in re.findall(
            r'^ (\S.*)|^ignoring \w+ directory "(.*)"$', listing, re.MULTILINE
        )
    ]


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


def names_sought(headers: Iterable[str], flags: Sequence[str]) -> set[str] | None:
    """All that `__has_include` may have asked for, which no compiler reports in full.

    Such a name stands in a condition, in a macro or in a `-D`. None if a macro puts one together.
    """
    lines = [os.fsencode(flag) for flag in flags]
    for header in filter(os.path.isfile, headers):
        lines += _CONDITION_OR_MACRO.findall(Path(header).read_bytes())
    text = b"\n".join(lines)
    return (
        None if _COMPUTED_NAME.search(text) else set(map(os.fsdecode, _HEADER_NAME.findall(text)))
    )


def record(reads: Reads, started: int) -> Manifest | None:
    """None if it is unknown what has been read, as when a file was saved since `started`."""
    known = {file: (_content(file), _stamp(file)) for file in reads.files}
    if reads.sought is None or not all(stamp for _, stamp in known.values()):
        return None
    folders, sought = sorted(set(reads.folders)), sorted(reads.sought)
    rivals = _rivals([*known, *sought], folders)
    on_the_way = {step for file in map(Path, (*known, *rivals)) for step in (file, *file.parents)}
    changes = [os.lstat(step).st_ctime_ns for step in on_the_way if step.is_symlink()]
    changes += [stamp[0] for stamp in map(_stamp, (*known, *rivals)) if stamp]
    if any(started < change <= time.time_ns() for change in changes):
        return None
    return {"files": known, "folders": folders, "sought": sought, "rivals": rivals}


def is_current(record: Manifest) -> bool:
    for file, (content, stamp) in record["files"].items():
        if _stamp(file) != stamp and (content is None or _content(file) != content):
            return False
    return _rivals([*record["files"], *record["sought"]], record["folders"]) == record["rivals"]


def _rivals(files: Iterable[str], folders: Sequence[str]) -> list[str]:
    """The files in `folders` that a search for one of `files` could find."""
    names = {*files}
    names |= {
        name[:-2] + ending for name in names if name.endswith(".a") for ending in (".so", ".dylib")
    }
    names |= {name[:-3] + ".a" for name in names if name.endswith(".so")}
    holders: dict[str, list[str]] = {}
    for folder in folders:
        with suppress(OSError):
            for entry in (*os.listdir(folder), os.curdir, os.pardir):
                holders.setdefault(entry, []).append(folder)
    candidates = {
        os.sep.join([folder, *parts[first:]])
        for parts in (name.split(os.sep) for name in names)
        for first, part in enumerate(parts)
        for folder in holders.get(part, ())
    }
    return sorted(filter(os.path.isfile, candidates | set(filter(os.path.isabs, names))))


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
