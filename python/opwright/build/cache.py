"""Runs build commands, unless their output is in the cache.

A command has a folder, with a lock and a manifest of the files that it last read. Its output lies
under the hash of its content, so a path never changes its meaning. Files appear by renaming, so a
reader needs no lock, and a killed build leaves nothing that looks finished.
"""

import fcntl
import hashlib
import json
import os
import re
import shlex
import shutil
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path


class CompileError(RuntimeError):
    """A source could not be compiled or linked. The message has the compiler's own."""

    __module__ = "opwright"


def cache_dir() -> Path:
    home = os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache")
    return Path(os.environ.get("OPWRIGHT_CACHE_DIR") or Path(home, "opwright")).absolute()


def digest(data: bytes) -> str:
    return hashlib.sha256(data).hexdigest()[:32]


def store(name: str, data: bytes) -> Path:
    """A file with this name and content."""
    path = cache_dir() / "files" / digest(data) / name
    if not _has_size(path, len(data)):
        path.parent.mkdir(parents=True, exist_ok=True)
        draft = path.with_name(f".{os.urandom(8).hex()}")
        draft.write_bytes(data)
        draft.replace(path)
    return path


def build(
    name: str,
    command: Sequence[str],
    *,
    key: Sequence[str],
    inputs: Sequence[Path],
    lists_headers: bool,
    message: str,
) -> Path:
    """The file that `command -o name` writes.

    It is made again if the command, the key or an input has changed, or a header that the command
    listed. `message` is printed before that takes any time.
    """
    folder = cache_dir() / "builds" / digest(json.dumps([name, command, key]).encode())
    if output := _finished_output(folder):
        return output
    if message:
        print(f"opwright: {message}", file=sys.stderr, flush=True)
    with _locked(folder):
        if output := _finished_output(folder):
            return output
        for abandoned in folder.glob("draft-*"):
            shutil.rmtree(abandoned, ignore_errors=True)
        with tempfile.TemporaryDirectory(prefix="draft-", dir=folder) as draft:
            return _make(folder, Path(draft, name), command, inputs, lists_headers)


def _make(
    folder: Path, draft: Path, command: Sequence[str], inputs: Sequence[Path], lists_headers: bool
) -> Path:
    rules = draft.with_name("headers.d")
    started = time.time_ns()
    _run([*command, *(["-MD", "-MF", str(rules)] if lists_headers else []), "-o", str(draft)])

    data = draft.read_bytes()
    output = folder / digest(data) / draft.name
    output.parent.mkdir(exist_ok=True)
    draft.replace(output)

    paths = {*map(str, inputs), *(_prerequisites(rules) if lists_headers else [])}
    files = {path: (_content(path), _stamp(path)) for path in paths}
    # It is unknown which version of a file that was saved meanwhile the compiler has seen.
    if all(stamp and not started < stamp[0] <= time.time_ns() for _, stamp in files.values()):
        manifest = {"output": str(output.relative_to(folder)), "size": len(data), "files": files}
        draft.write_text(json.dumps(manifest))
        draft.replace(folder / "manifest.json")
    return output


def _run(command: Sequence[str]) -> None:
    done = subprocess.run(
        command, stdin=subprocess.DEVNULL, stdout=subprocess.PIPE, stderr=subprocess.STDOUT
    )
    text = done.stdout.decode(errors="replace")
    if done.returncode != 0:
        ending = (
            f"status {done.returncode}" if done.returncode > 0 else f"signal {-done.returncode}"
        )
        raise CompileError(f"the compiler ended with {ending}:\n{shlex.join(command)}\n\n{text}")
    print(text, end="", file=sys.stderr)


def _finished_output(folder: Path) -> Path | None:
    try:
        manifest = json.loads((folder / "manifest.json").read_text())
    except (OSError, ValueError):
        return None
    for path, (content, stamp) in manifest["files"].items():
        if _stamp(path) != stamp and _content(path) != content:
            return None
    output: Path = folder / manifest["output"]
    return output if _has_size(output, manifest["size"]) else None


@contextmanager
def _locked(folder: Path) -> Iterator[None]:
    """The system releases the lock if this process dies."""
    try:
        folder.mkdir(parents=True, exist_ok=True)
        lock = (folder / "lock").open("w")
    except OSError as error:
        raise CompileError(f"cannot write to the cache: {error}. Set OPWRIGHT_CACHE_DIR") from None
    with lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        yield


def _prerequisites(rules: Path) -> list[str]:
    """The files in the first rule of a compiler's makefile."""
    rule = os.fsdecode(rules.read_bytes()).replace("\\\n", " ").partition("\n")[0]
    words = re.findall(r"(?:\\ |[^ ])+", rule.partition(": ")[2])
    return [re.sub(r"\\([ #:])", r"\1", word).replace("$$", "$") for word in words]


def _has_size(path: Path, size: int) -> bool:
    return path.is_file() and path.stat().st_size == size


def _stamp(path: str) -> list[int] | None:
    """Changes whenever the file does, and is far cheaper than its hash."""
    try:
        status = os.stat(path)
    except OSError:
        return None
    return [status.st_ctime_ns, status.st_mtime_ns, status.st_size, status.st_ino]


def _content(path: str) -> str | None:
    try:
        return digest(Path(path).read_bytes())
    except OSError:
        return None
