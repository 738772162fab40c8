"""An exception loses its type on its way through C++. This carries it to the Python beyond."""

import inspect
import threading
import traceback
from types import FrameType
from typing import NoReturn


class LostErrors(threading.local):
    _kept: tuple[BaseException, list[FrameType]] | None = None

    def keep(self, error: BaseException) -> None:
        """For whichever of this thread's present frames catches the host's error."""
        self._kept = error, [frame for frame, _ in traceback.walk_stack(inspect.currentframe())]

    def raise_original(self, caught: RuntimeError) -> NoReturn:
        """Raises what was kept during the call that has raised `caught`, or else `caught`."""
        kept, self._kept = self._kept, None
        catcher = caught.__traceback__ and caught.__traceback__.tb_frame
        if kept and catcher in kept[1]:
            raise kept[0] from kept[0].__cause__
        raise caught


of_bodies = LostErrors()  # Of ops in Python.
of_allocators = LostErrors()
