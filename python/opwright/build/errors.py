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

_NARROW_FLOAT = r"(?:detail::Half<|detail::Float8<|\bb?float16\b|\bfloat8_)"
_CUDA_WORDS = "__global__|blockIdx|threadIdx"  # In single quotes, which nvcc does not use.
# What compilers say of common mistakes, and what we say instead.
_PLAINER = {
    r"The closure type for a lambda .* cannot be used in the template argument type": (
        "a lambda that runs on the GPU needs OPWRIGHT_HD, as in [=] OPWRIGHT_HD(int64_t i) { ... }"
    ),
    r'calling a __host__ function ?\("(.+?)"\) from a __': (
        r"a GPU cannot call \1. Put OPWRIGHT_HD before that function, if it is yours"
    ),
    "calling a __host__ function from a __": (
        "a GPU cannot call a function on this line. Put OPWRIGHT_HD before that function, if it is "
        "yours"
    ),
    rf'(?:operands to .\?:.|conditional expression is|ambiguous "\?" op).*{_NARROW_FLOAT}': (
        "one side of ?: is a narrow float, such as bfloat16, and the other is not. Give both one "
        "type, as in i > 0 ? x[i - 1] : T(0)"
    ),
    r".?Python\.h\b": (
        "Python's headers are not installed. Install them, as with the package python3-dev, or "
        "include <torch/all.h> in place of <torch/extension.h>"
    ),
    r".?c10/cuda/impl/cuda_cmake_macros\.h\b": (
        "these sources need a PyTorch for CUDA, but the one that is installed is not"
    ),
    rf".?cuda(?:_runtime|_runtime_api)?\.h\b|.*['\u2018](?:{_CUDA_WORDS})\b": (
        "these sources need nvcc. Put it on the PATH or set CUDA_HOME, and on a machine with no "
        "GPU give cuda=True and an architecture, as in cuda_flags=['-arch=sm_90']"
    ),
}
# As GCC, Clang and nvcc say that a name is taken.
_TAKEN = re.compile(
    r"redeclared as different kind|conflicts with a previous|conflicting declaration"
    r"|redefinition of '\w+' (?:as|with a) different|declaration conflicts with target"
    r"|declaration is incompatible with|has already been declared"
)
_DECLARATION = re.compile(r"\bOPWRIGHT_[A-Z_]+\(\s*(?:\([^()]*\)\s*,\s*)?(\w+)\s*,\s*\(")
_DECLARED = re.compile(r"\bopwright_(?:op|formula)_(\w+)>? \1\b")  # As the macros expand.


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
    for pattern, advice in _PLAINER.items():
        if found := re.match(pattern, error[1]):
            lines[0] = found.expand(advice)
    following = _ERROR.search(output, error.end())
    if parameter := _PARAMETER.search(output, 0, following.start() if following else len(output)):
        lines[0] += f" (the parameter is {parameter[1]})"
    # GCC says before an error how it got there, and the others after it.
    for text in (error[0], output[: error.start()], output[: following and following.start()]):
        if place := _users_line(text, is_users):
            lines.append(place)
            break
    if _TAKEN.search(error[1]):
        context = output[error.start() : following and following.start()]
        lines += _advice_on_name(context)
    return CompileError("\n".join([*lines, "", details]))


def _advice_on_name(context: str) -> list[str]:
    """Nothing unless the error is about the name of an op."""
    kernel = _DECLARED.search(context) or _DECLARATION.search(context)
    if kernel is None or not re.search(
        rf"\b{kernel[1]}\b", context.partition("\n")[0].partition("error")[2]
    ):
        return []
    name = kernel[1]
    return [
        f"The name {name} is taken, as by a function of <math.h>. Call the kernel {name}_op in "
        f'C++, and keep the name of the op with m.def({name}_op).name("{name}")'
    ]


def _users_line(text: str, is_users: Callable[[Path], bool]) -> str | None:
    for place in _PLACE.finditer(text):
        file, number = Path(place["file"] or place["file2"]), int(place["line"] or place["line2"])
        if is_users(file) and file.is_file():
            code = b"".join(file.read_bytes().splitlines()[number - 1 : number])
            return f"  {file}:{number}: {code.decode(errors='replace').strip()}"
    return None
