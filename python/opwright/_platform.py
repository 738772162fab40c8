"""All that systems do differently: locks, forks and libraries."""

import atexit
import os
import shutil
import sys
import tempfile
import time
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

if sys.platform == "win32":
    import msvcrt

    LIBRARY_SUFFIX = ".dll"
    # A DLL finds others in its own folder, and nothing in it says whether it does.
    CAN_MOVE_LIBRARIES = False
    CAN_DELETE_OPEN_FILES = False

    def lock(descriptor: int, *, wait: bool) -> None:
        while True:
            try:
                return msvcrt.locking(descriptor, msvcrt.LK_NBLCK, 1)
            except PermissionError:
                if not wait:
                    raise
            time.sleep(0.05)

    def protect(descriptor: int) -> None:
        """An open file cannot be deleted anyway."""

    def at_fork(**hooks: Callable[[], object]) -> None:
        """Nothing forks."""

    def is_loaded(path: bytes) -> bool:
        return False

    def can_run_code_in(folder: Path) -> bool:
        return True

else:
    import fcntl

    LIBRARY_SUFFIX = ".so"
    CAN_MOVE_LIBRARIES = True
    CAN_DELETE_OPEN_FILES = True
    at_fork = os.register_at_fork

    def lock(descriptor: int, *, wait: bool) -> None:
        """Until the file is closed. Without `wait`, it raises OSError if another has a lock."""
        fcntl.flock(descriptor, fcntl.LOCK_EX | (0 if wait else fcntl.LOCK_NB))

    def protect(descriptor: int) -> None:
        """Makes `lock` fail for others, but not `protect`."""
        with suppress(OSError):  # Where this fails, `lock` does too.
            fcntl.flock(descriptor, fcntl.LOCK_SH | fcntl.LOCK_NB)

    def is_loaded(path: bytes) -> bool:
        import ctypes

        with suppress(OSError):
            ctypes.CDLL(os.fsdecode(path), os.RTLD_NOLOAD)
            return True
        return False

    def can_run_code_in(folder: Path) -> bool:
        return not os.statvfs(folder).f_flag & getattr(os, "ST_NOEXEC", 0)


def private_library(data: bytes) -> Path:
    """A file that this process can load for as long as it lives. On Linux it needs no disk."""
    if sys.platform == "linux" and hasattr(os, "memfd_create"):
        path = Path(f"/proc/self/fd/{os.memfd_create('opwright')}")
    else:
        folder = tempfile.mkdtemp(prefix="opwright-")
        atexit.register(shutil.rmtree, folder, ignore_errors=True)
        path = Path(folder, f"library{LIBRARY_SUFFIX}")
    path.write_bytes(data)
    return path
