"""What a failed build says."""

import re
import shlex
from collections.abc import Callable, Sequence
from pathlib import Path

# As GCC and Clang write them, and as nvcc does.
_ERROR = re.compile(r"^.*?[:)]:? (?:fatal )?error(?: #\S+)?: (.*)$", re.MULTILINE)
_PLACE = re.compile(
    r"^(?P<file>\S[^\n]*?)(?::(?=\d+:\d+:)|\((?=\d+\): ))(?P<line>\d+)"
    r"|at line (?P<line2>\d+) of (?P<file2>.+)$",
    re.MULTILINE,
)
_PARAMETER = re.compile(r'\bNamed<\d+>\{+"(\w+)"')  # As signature/erase.hpp shows it.
_ASSERTION = re.compile(
    r"static[_ ]assert(?:ion)? failed(?: due to requirement '.*')?(?::| with)? "
)


class CompileError(RuntimeError):
    """A source could not be compiled or linked. The message has the compiler's own."""

    __module__ = "opwright"


def failure(
    command: Sequence[str], status: int, output: str, is_users: Callable[[Path], bool]
) -> CompileError:
    """The first error and the user's line come first, since templates bury both."""
    ending = f"status {status}" if status > 0 else f"signal {-status}"
    details = f"the compiler ended with {ending}:\n{shlex.join(command)}\n\n{output}"
    error = _ERROR.search(output)
    if error is None:
        return CompileError(details)
    lines = [_ASSERTION.sub("", error[1], count=1)]
    following = _ERROR.search(output, error.end())
    if parameter := _PARAMETER.search(output, 0, following.start() if following else len(output)):
        lines[0] += f" (the parameter is {parameter[1]})"
    # GCC says before an error how it got there, and the others after it.
    for text in (error[0], output[: error.start()], output[: following and following.start()]):
        if place := _users_line(text, is_users):
            lines.append(place)
            break
    return CompileError("\n".join([*lines, "", details]))


def _users_line(text: str, is_users: Callable[[Path], bool]) -> str | None:
    for place in _PLACE.finditer(text):
        file, number = Path(place["file"] or place["file2"]), int(place["line"] or place["line2"])
        if is_users(file) and file.is_file():
            code = b"".join(file.read_bytes().splitlines()[number - 1 : number])
            return f"  {file}:{number}: {code.decode(errors='replace').strip()}"
    return None
