"""Keeps the cache within its size, by deleting what has gone unused for longest."""

import os
import shutil
import time
import weakref
from contextlib import ExitStack, suppress
from pathlib import Path

from .. import _platform

_DEFAULT_MEGABYTES = 2000
_GRACE = 120  # Seconds, in which whoever was given a path has opened it.
_HASH = "[0-9a-f]" * 32
# The folders that can go, each with all that it holds.
ENTRIES = (f"files/{_HASH}", f"builds/{_HASH}/{_HASH}", f"builds/{_HASH}")


def mark_used(*folders: Path) -> None:
    with suppress(OSError):  # A cache may be read-only.
        for folder in folders:
            os.utime(folder)


def hold(file: Path, owner: object) -> None:
    """No process prunes `file` while `owner` lives."""
    descriptor = os.open(file, os.O_RDONLY)
    weakref.finalize(owner, os.close, descriptor)
    _platform.protect(descriptor)


def size_limit() -> int:
    text = os.environ.get("OPWRIGHT_CACHE_MB", "").strip() or str(_DEFAULT_MEGABYTES)
    if not text.isdecimal():
        raise ValueError(f"OPWRIGHT_CACHE_MB must be a whole number of megabytes, not {text!r}")
    return int(text) * 10**6


def prune(cache: Path, limit: int) -> None:
    entries = []
    for folder in (folder for pattern in ENTRIES for folder in cache.glob(pattern)):
        with suppress(OSError):  # Another process may be pruning.
            size = sum(file.stat().st_size for file in folder.iterdir() if file.is_file())
            entries.append((folder.stat().st_mtime, size, folder))
    excess = sum(size for _, size, _ in entries) - limit
    for _, size, folder in sorted(entries):
        if excess > 0 and _remove_if_unused(folder):
            excess -= size


def _remove_if_unused(folder: Path) -> bool:
    with suppress(OSError), ExitStack() as locks:
        for file in filter(Path.is_file, folder.rglob("*")):
            _platform.lock(locks.enter_context(file.open("rb")).fileno(), wait=False)
        if time.time() - folder.stat().st_mtime > _GRACE:
            if not _platform.CAN_DELETE_OPEN_FILES:
                locks.close()
            shutil.rmtree(folder)
    return not folder.exists()
