"""`%%opwright`, for IPython and its notebooks."""

import argparse
import shlex
from functools import partial
from typing import Any, NoReturn

from ._load import load_source


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        from IPython.core.error import UsageError

        raise UsageError(f"{message}\n{self.format_usage()}")


def register(shell: Any) -> None:
    magic = partial(_run_cell, shell)
    magic.__doc__ = _run_cell.__doc__
    shell.register_magic_function(magic, "cell", "opwright")


def _run_cell(shell: Any, line: str, cell: str) -> None:
    """Compiles the cell as C++, and makes each of its ops a variable.

    %%opwright [library] [--debug] [--flags=OPTIONS] [--link-flags=OPTIONS]

    `library` is a variable for the Library.
    """
    parser = _Parser("%%opwright", add_help=False)
    parser.add_argument("library", nargs="?")
    parser.add_argument("--debug", action="store_true")
    for flags in ("--flags", "--link-flags"):
        parser.add_argument(flags, action="extend", type=shlex.split, default=[])
    try:
        options = vars(parser.parse_args(shlex.split(line)))
    except ValueError as error:
        parser.error(str(error))
    variable = options.pop("library")
    if variable is not None and not variable.isidentifier():
        parser.error(f"{variable} is no name for a variable")
    # The magic itself is the first line of the cell.
    library = load_source(f"\n{cell}", name="cell", **options)
    names = (name.partition(".")[0] for name in library)
    shell.push({name.partition("::")[2]: library[name] for name in names})
    if variable is not None:
        shell.push({variable: library})
