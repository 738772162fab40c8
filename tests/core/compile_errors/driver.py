"""Checks that code fails to compile with one error, and what the compiler says.

A case file is a preamble, which must compile and is precompiled once, and then cases:

    #ifdef SOME_MISTAKE
    // says: text that the compiler's messages must hold
    ...
    #endif
"""

import os
import re
import subprocess
from dataclasses import dataclass

CASE = re.compile(r"^#ifdef (\w+)\n(.*?)^#endif", re.MULTILINE | re.DOTALL)


@dataclass
class Case:
    name: str
    code: str

    @property
    def says(self):
        return re.findall(r"// says: (.*)", self.code)


def read_cases(path):
    return [Case(name.lower(), code) for name, code in CASE.findall(path.read_text())]


def run_compiler(*arguments):
    command = [os.environ.get("CXX", "c++"), "-std=c++20", *map(str, arguments)]
    environment = {**os.environ, "LC_ALL": "C"}
    return subprocess.run(command, capture_output=True, text=True, env=environment, check=False)


class Checker:
    """Compiles the cases of the file `path` in `folder`, with compiler `flags` such as -I."""

    def __init__(self, path, folder, flags):
        self.folder = folder
        self.flags = [f"-I{path.parent}", *flags]
        self.preamble = folder / "preamble.hpp"
        text = path.read_text()
        self.preamble.write_text(text[: CASE.search(text).start()])
        precompiled = f"{self.preamble}.gch"
        result = run_compiler(
            *self.flags, "-c", "-x", "c++-header", self.preamble, "-o", precompiled
        )
        assert result.returncode == 0, result.stderr

    def check(self, case):
        source = self.folder / "case.cpp"
        source.write_text(case.code)
        result = run_compiler(*self.flags, "-fsyntax-only", "-include", self.preamble, source)
        # Quoted source lines do not count: they would show whatever the case itself spells.
        messages = "\n".join(re.findall(r"^\S+: .*", result.stderr, re.MULTILINE))
        messages = messages.replace('\\"', '"')  # Clang escapes them.
        assert messages.count(" error: ") == 1, result.stderr
        assert case.says
        for text in case.says:
            assert text in messages, result.stderr
