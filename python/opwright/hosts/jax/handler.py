"""Has the package's XLA host serve a library."""

import ctypes
import functools
import os

import jax

from ..._binary import Binary
from ..._paths import packaged_host
from ...build import cache

_TARGET = "opwright"


@functools.cache
def library_name(binary: Binary) -> str:
    """The same in every process, as XLA's persistent cache needs, unless the file can change."""
    return (
        cache.digest(os.fsencode(f"{binary.path}")) if binary.is_cached else f"{binary.registry:x}"
    )


@functools.cache
def target(binary: Binary) -> str:
    """Has the host serve the library, and gives the name of its handler."""
    _host().opwright_xla_attach(library_name(binary).encode(), ctypes.c_void_p(binary.registry))
    return _TARGET


@functools.cache
def _host() -> ctypes.CDLL:
    host = ctypes.CDLL(str(packaged_host("xla_host")))
    for platform, device in (("cpu", "cpu"), ("CUDA", "cuda"), ("ROCM", "cuda")):
        capsule = jax.ffi.pycapsule(host[f"opwright_xla_{device}"])
        jax.ffi.register_ffi_target(_TARGET, capsule, platform=platform)
    return host
