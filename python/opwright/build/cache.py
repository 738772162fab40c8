"""Runs build commands, unless their output is in the cache.

A command has a folder, with a lock and a manifest of the files that it last read. Its output lies
under the hash of its content, so a path never changes its meaning, and damage shows. Files appear
by renaming, so a reader needs no lock, and a killed build leaves nothing that looks finished.
"""

import errno
import json
import os
import shutil
import sys
import tempfile
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import IO

from .. import _platform
from . import inputs, pruning
from .errors import CompileError
from .inputs import digest

__all__ = ["UnusableError", "build", "cache_dir", "digest", "has", "store"]

Maker = Callable[[Path], inputs.Reads]  # It writes the given file.

_locks: set[IO[str]] = set()


class UnusableError(CompileError):
    """The cache cannot be read or written, or no code in it can run."""


def _unusable(reason: object) -> UnusableError:
    return UnusableError(
        f"cannot use the cache {cache_dir()}: {reason}\nSet OPWRIGHT_CACHE_DIR to another folder"
    )


def cache_dir() -> Path:
    home = os.environ.get("XDG_CACHE_HOME") or "~/.cache"
    folder = os.environ.get("OPWRIGHT_CACHE_DIR") or os.path.join(home, "opwright")
    return Path(os.path.expanduser(folder)).absolute()


def has(path: Path) -> bool:
    """The cache's folder may hold other files too."""
    cache, folder = cache_dir(), path.parent
    return any(
        folder.is_relative_to(cache) and folder.relative_to(cache).match(pattern)
        for pattern in pruning.ENTRIES
    )


@contextmanager
def _naming_the_cache() -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise _unusable(error) from None


def store(name: str, data: bytes, beside: Path | None = None) -> Path:
    """A file with this name and content, in a folder of its own or in that of another such file."""
    with _naming_the_cache():
        path = (beside.parent if beside else cache_dir() / "files" / digest(data)) / name
        pruning.mark_used(path.parent)
        if not path.is_file() or path.read_bytes() != data:
            limit = pruning.size_limit()
            path.parent.mkdir(parents=True, exist_ok=True)
            draft = path.with_name(f".{os.urandom(8).hex()}")
            draft.write_bytes(data)
            draft.replace(path)
            pruning.prune(cache_dir(), limit)
        return path


def build(name: str, key: Sequence[str], make: Maker, message: str = "") -> Path:
    """The file that `make` writes. It is made again if the key or what it would read has changed.

    `message` is printed before that takes any time.
    """
    folder = cache_dir() / "builds" / digest(json.dumps([name, key]).encode())
    with _naming_the_cache():
        folder.mkdir(parents=True, exist_ok=True)
        if not _platform.can_run_code_in(folder):
            raise _unusable("its file system is mounted noexec")
        if output := _finished_output(folder):
            return output
        limit = pruning.size_limit()
        if message:
            print(f"opwright: {message}", file=sys.stderr, flush=True)
        with _locked(folder):
            output = _finished_output(folder) or _make(folder, name, make)
        pruning.prune(cache_dir(), limit)
        return output


def _make(folder: Path, name: str, make: Maker) -> Path:
    # A TemporaryDirectory would be deleted by a forked child that ends.
    draft = Path(tempfile.mkdtemp(prefix="draft-", dir=folder), name)
    try:
        started = time.time_ns()
        record = inputs.record(make(draft), started)
        output = folder / digest(draft.read_bytes()) / name
        output.parent.mkdir(exist_ok=True)
        draft.replace(output)
        if record:
            draft.write_text(
                json.dumps({"output": str(output.relative_to(folder)), "read": record})
            )
            draft.replace(folder / "manifest.json")
        return output
    except CompileError as error:
        if any(os.strerror(full) in str(error) for full in (errno.ENOSPC, errno.EDQUOT)):
            raise _unusable(error) from None
        raise
    finally:
        shutil.rmtree(draft.parent, ignore_errors=True)


def _finished_output(folder: Path) -> Path | None:
    with suppress(OSError, ValueError, KeyError, TypeError):
        manifest = json.loads((folder / "manifest.json").read_text())
        output: Path = folder / manifest["output"]
        pruning.mark_used(output.parent, folder)
        if (
            inputs.is_current(manifest["read"])
            and digest(output.read_bytes()) == output.parent.name
        ):
            return output
    return None


@contextmanager
def _locked(folder: Path) -> Iterator[None]:
    """The system releases the lock if this process dies. Where the file system has no locks, each
    process builds for itself, in a draft of its own."""
    pruning.mark_used(folder)
    with (folder / "lock").open("w") as lock:
        _locks.add(lock)
        try:
            with suppress(OSError):
                _platform.lock(lock.fileno(), wait=True)
                for abandoned in folder.glob("draft-*"):
                    shutil.rmtree(abandoned, ignore_errors=True)
            yield
        finally:
            _locks.remove(lock)


def _close_inherited_locks() -> None:
    """A forked child would hold them for good, and wait for itself."""
    for lock in _locks:
        lock.close()


_platform.at_fork(after_in_child=_close_inherited_locks)
