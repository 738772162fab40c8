"""The full C++ host, as a Registrar of `libraries`. It speaks through `torch.ops.opwright`."""

from collections.abc import Callable, Sequence
from typing import Any

from ..._binary import Binary, File
from ...build import compile
from . import private

_owners: dict[str, tuple[int, int]] = {}  # By full name: a definition, and its library's build.


def is_loaded() -> bool:
    return private.is_defined("opwright::_begin_load")


def load() -> None:
    """Compiles the host, unless a library has brought it or the cache has it."""
    if not is_loaded():
        private.torch().ops.load_library(str(compile.torch_host_library()))


def ask(name: str, *arguments: object) -> Any:
    """A stored library may have brought a host that has no such op. The answer is then None."""
    if not private.has_schema(f"opwright::{name}"):
        return None
    with private.unseen():
        return private.function_called(f"opwright::{name}")(*arguments)


def names() -> set[str]:
    return set(ask("ops") or ())


def schema_and_doc(name: str) -> tuple[str, str]:
    description = ask("describe", name)
    return description["schema"], description["doc"]


def loading(lineage: str, define: Callable[[], Binary]) -> tuple[Binary, list[str], list[str]]:
    """Also returns the names that `define` has defined, and the errors."""
    ask("_begin_load", lineage)
    try:
        binary = define()
    finally:
        defined, errors = ask("_end_load")
    ask("_read_build", binary.registry)
    _owners.update({name: (ask("_definition", name), binary.build) for name in defined})
    return binary, defined, errors


def register(lineage: str, binary: Binary) -> tuple[list[str], list[str]]:
    def attach() -> Binary:
        ask("_attach", binary.registry)
        return binary

    return loading(lineage, attach)[1:]


def owns(binary: Binary, full_names: Sequence[str]) -> bool:
    load()
    return all(_owners.get(name) == (ask("_definition", name), binary.build) for name in full_names)


def own_name(binary: Binary, name: str) -> str:
    return str(ask("_own_name", name, binary.registry))


def require_its_pytorch(source: str, file: File) -> None:
    wanted = file.torch_version
    try:
        version = private.torch().__version__
    except ModuleNotFoundError:
        raise RuntimeError(
            f"cannot load {source}: it was built for PyTorch {wanted}, which is not installed"
        ) from None
    if version.split(".")[:2] != wanted.split(".")[:2]:
        raise RuntimeError(
            f"cannot load {source}: it was built for PyTorch {wanted}, but this is PyTorch "
            f"{version}. Rebuild it"
        )
    if file.needs_torch_cuda and not private.torch().version.cuda:
        raise RuntimeError(
            f"cannot load {source}: it needs a PyTorch for CUDA, but this is PyTorch {version}"
        )
