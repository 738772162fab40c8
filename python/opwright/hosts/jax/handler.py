"""Has the handlers of <opwright/xla.hpp> serve a library."""

import ctypes
import functools
import os
import re
from pathlib import Path

import jax

from ..._binary import Binary
from ...build import cache, compile


@functools.cache
def library_name(binary: Binary) -> str:
    """The same in every process, as XLA's persistent cache needs, unless the file can change."""
    is_constant = binary.path.is_relative_to(cache.cache_dir())
    return cache.digest(os.fsencode(binary.path)) if is_constant else f"{binary.registry:x}"


@functools.cache
def target(binary: Binary) -> str:
    """Has a host serve the library, and gives the name of its handler."""
    has_version = getattr(ctypes.CDLL(os.fsdecode(binary.path)), "opwright_xla_has_version", None)
    has_host = has_version is not None and has_version(*_api_version())
    host, name = _load_host(binary.path if has_host else _shared_host())
    host.opwright_xla_attach(library_name(binary).encode(), ctypes.c_void_p(binary.registry))
    return name


def _api_version() -> list[int]:
    """The major and minor version of the running XLA's interface."""
    header = Path(jax.ffi.include_dir(), "xla/ffi/api/c_api.h").read_text()
    return [int(n) for n in re.findall(r"#define XLA_FFI_API_M(?:AJ|IN)OR (\d+)", header)]


@functools.cache
def _shared_host() -> Path:
    return compile.host_library(
        "opwright_xla",
        "#include <opwright/xla.hpp>\n",
        flags=["-I", jax.ffi.include_dir()],
        what=f"the host for JAX {jax.__version__}",
    )


@functools.cache
def _load_host(path: Path) -> tuple[ctypes.CDLL, str]:
    host = ctypes.CDLL(os.fsdecode(path))
    target = f"opwright_{cache.digest(os.fsencode(path))}"
    for platform in ("cpu", "CUDA"):
        handler = host[f"opwright_xla_{platform.lower()}"]
        capsule = jax.ffi.pycapsule(handler)
        jax.ffi.register_ffi_target(target, capsule, platform=platform)
    return host, target
