"""Keeps names away from nvcc.

It pastes its arguments into commands for a shell, with faulty quoting or none, and splits them at
commas. So it gets only plain names, in a temporary folder. All others reach the host compiler in a
file of options, or in a source that includes the real one.
"""

import os
import re
import shutil
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

from .errors import CompileError
from .inputs import digest

_FOLDER_OPTIONS = ("-I", "-iquote", "-isystem", "-idirafter", "-L")
_OPTIONS_WITH_VALUES = (*_FOLDER_OPTIONS, "-imacros", "-include", "-D", "-U")
_OUTPUT_OPTIONS = ("-o", "-MF")


def _is_plain(text: str) -> bool:
    return re.fullmatch(r"[\w./+=:-]+", text, re.ASCII) is not None


@contextmanager
def shielded(command: Sequence[str]) -> Iterator[tuple[list[str], dict[str, str]]]:
    """A command to run instead, and its environment. Its outputs are moved to where they belong."""
    temporary = tempfile.gettempdir()
    folder = Path(
        tempfile.mkdtemp(prefix="opwright-", dir=temporary if _is_plain(temporary) else "/tmp")
    )
    try:
        plain = _PlainCommand(command, folder)
        yield plain.words, {**os.environ, "TMPDIR": str(folder)}
        for made, wanted in plain.outputs.items():
            if made.exists():
                shutil.move(made, wanted)
    finally:
        shutil.rmtree(folder, ignore_errors=True)


def without_stand_in(headers: Sequence[str]) -> list[str]:
    """The source that nvcc was given is gone."""
    return [file for file in headers if not re.search(r"/opwright-\w+/source_\w+\.cu$", file)]


class _PlainCommand:
    def __init__(self, command: Sequence[str], folder: Path) -> None:
        self.words = [command[0]]
        self.outputs: dict[Path, str] = {}
        self._folder = folder
        self._for_host: list[str] = []
        self._includes: list[str] = []
        rest = iter(command[1:])
        for word in rest:
            option = next((each for each in _OPTIONS_WITH_VALUES if word.startswith(each)), None)
            if word in _OUTPUT_OPTIONS:
                self.outputs[folder / f"out{word}"] = next(rest)
                self.words += [word, str(folder / f"out{word}")]
            elif word == "-ccbin":
                compiler = Path(shutil.which(name := next(rest)) or name)
                self.words += [word, f"{self._alias(compiler.parent)}/{compiler.name}"]
            elif word == "-c":
                self.words += [word, self._stand_in(next(rest))]
            elif word == "-Xlinker":
                self._for_host += [word, next(rest, "")]
            elif option:
                self._add_option(option, word[len(option) :].removeprefix("=") or next(rest, ""))
            else:
                self._add_word(word)
        text = "\n".join(re.sub(r"([\s'\"\\])", r"\\\1", word) for word in self._for_host)
        (folder / "options").write_bytes(os.fsencode(text))
        self.words += ["-Xcompiler", f"@{folder / 'options'}"]

    def _add_option(self, option: str, value: str) -> None:
        if option == "-include":
            self._includes.append(os.path.abspath(value) if os.path.isfile(value) else value)
            return
        # Folders are searched in order, so they all go the same way.
        if option in _FOLDER_OPTIONS or not _is_plain(value):
            self._for_host += [option, value]
        else:
            self.words += [option, value]
        if option == "-L" and _is_plain(value):  # For the linker of device code.
            self.words += [option, value]

    def _add_word(self, word: str) -> None:
        if word.startswith(("-Wl,", "-Wp,", "-f")) and not _is_plain(word):
            self._for_host.append(word)
        elif _is_plain(word) or not os.path.isfile(word):
            self.words.append(word)
        elif ".so" in Path(word).suffixes:
            # A library must keep its name. It then comes before the objects that need it.
            self._for_host += ["-Wl,--push-state,--no-as-needed", "-Xlinker", word]
            self._for_host.append("-Wl,--pop-state")
        else:
            self.words.append(self._alias(Path(word)))

    def _alias(self, path: Path) -> str:
        if _is_plain(str(path)):
            return str(path)
        link = self._folder / f"{len(self.words)}{path.suffix if path.is_file() else ''}"
        link.symlink_to(path.absolute())
        return str(link)

    def _stand_in(self, source: str) -> str:
        """Messages and `__FILE__` still name the source. nvcc makes symbols of this one's name."""
        lines = []
        for name in (*self._includes, source):
            if "\n" in name or '"' in name:
                raise CompileError(f"nvcc cannot read {name!r}. Take out its quote or line break")
            lines.append(f'#include "{name}"\n')
        path = self._folder / f"source_{digest(os.fsencode(source))[:8]}.cu"
        path.write_bytes(os.fsencode("".join(lines)))
        return str(path)
