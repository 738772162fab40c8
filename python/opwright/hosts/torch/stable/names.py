"""The names that the adapter holds in the dispatcher."""

import functools
from collections.abc import Callable, Sequence
from typing import Any

import torch

from .... import _lost_errors, _native
from .. import private
from ..private_dispatch import Registrations

# Takes the keys, the positional arguments and the keyword ones.
Handler = Callable[[Any, tuple[Any, ...], dict[str, Any]], Any]


class Name:
    def __init__(self, full_name: str) -> None:
        self._full_name = full_name
        # Python keeps handles, which stay valid only while something is registered.
        self._reservation = Registrations(full_name)
        self._reservation.add("BackendSelect", torch.library.fallthrough_kernel)
        self._registrations: Registrations | None = None
        self._registered: object = None
        self._handlers: dict[str, Handler] = {}
        self._kernels: _native.TorchKernels | None = None
        self._served: list[_native.Op] = []  # A call may still run one that was replaced.

    def is_taken_by_others(self) -> bool:
        return self._registrations is None and private.is_defined(self._full_name)

    def define(
        self,
        schema: str,
        tags: Sequence[torch.Tag],
        is_trusted: bool,
        handlers: dict[str, Handler],
        op: _native.Op,
        backends: Sequence[str],
    ) -> None:
        """If only the code changes, other threads may be calling."""
        if backends:
            self._kernels = self._kernels or _native.TorchKernels()
            self._served.append(op)
            self._kernels.serve(op)
        self._handlers.update(handlers)
        wanted = schema, tuple(tags), is_trusted, tuple(handlers), tuple(backends)
        if wanted == self._registered:
            return
        self.release()
        self._registrations = Registrations(self._full_name)
        self._registrations.define(schema, tags, is_trusted)
        for key in handlers:
            self._registrations.add(key, _kernel(self._handlers, key))
        for key in backends:
            assert self._kernels is not None
            self._kernels.add(self._full_name, key)
        self._registered = wanted
        private.refresh(self._full_name)

    def release(self) -> None:
        if self._kernels is not None:
            self._kernels.clear()
        if self._registrations is not None:
            self._registrations.end()
        self._registrations = self._registered = None


name_called = functools.cache(Name)


def _kernel(handlers: dict[str, Handler], key: str) -> Callable[..., Any]:
    @private.never_compiled
    def kernel(keys: Any, /, *args: Any, **kwargs: Any) -> Any:
        try:
            return handlers[key](keys, args, kwargs)
        except RuntimeError as error:
            _lost_errors.of_allocators.raise_original(error)

    return kernel
