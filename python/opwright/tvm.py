"""Importing this has TVM's parallel loops run on the threads of whichever host calls them.

That holds for the modules that TVM loads or compiles afterwards. Outside a call of an op, they
still use TVM's own threads.
"""

import importlib.util
import os
from pathlib import Path

from tvm_ffi import libinfo

from . import _native

__all__: list[str] = []

_native.connect_tvm(os.fsencode(libinfo.find_libtvm_ffi()))
if importlib.util.find_spec("tvm") is not None:  # Other functions of tvm-ffi have no such loops.
    # Loading its runtime sets TVM's own threads, so that comes first.
    _package = Path(importlib.import_module("tvm").__path__[0])
    for _runtime in _package.glob("lib/*tvm_runtime.*"):
        _native.lend_threads_to_tvm(os.fsencode(_runtime))
