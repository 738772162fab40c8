"""Seeded random signatures, each in C++ and in Python. As a script, it writes the C++ file."""

import random
import sys
from pathlib import Path

# The Python annotation, C++ spellings, and defaults in both languages.
TYPES = [
    ("Tensor", ["const at::Tensor&", "at::Tensor", "const at::Tensor", "const Alias&"], []),
    (
        "Optional[Tensor]",
        ["const std::optional<at::Tensor>&", "std::optional<Alias>", "c10::optional<at::Tensor>"],
        [("None", "std::nullopt"), ("None", "{}")],
    ),
    ("list[Tensor]", ["at::TensorList", "const std::vector<at::Tensor>&", "c10::List<Alias>"], []),
    ("list[Optional[Tensor]]", ["const c10::List<std::optional<at::Tensor>>&"], []),
    (
        "int",
        ["int64_t", "int", "const long", "short", "c10::SymInt", "const c10::SymInt&", "long long"],
        [("0", "0"), ("-7", "-7"), ("8", "010"), ("1000", "1'000"), ("255", "0xFF")],
    ),
    ("int", ["unsigned", "size_t", "uint8_t", "unsigned short int"], [("3", "3U"), ("5", "0b101")]),
    ("Optional[int]", ["std::optional<int64_t>", "std::optional<c10::SymInt>"], [("None", "{}")]),
    ("list[int]", ["at::IntArrayRef", "std::vector<int>", "c10::SymIntArrayRef"], []),
    (
        "Optional[list[int]]",
        ["at::OptionalIntArrayRef", "const std::optional<std::vector<int64_t>>&"],
        [("None", "std::nullopt")],
    ),
    (
        "float",
        ["double", "float", "const double&"],
        [("1.0", "1."), ("-0.5", "-.5"), ("1e-05", "1e-5"), ("2.0", "2"), ("0.25", "0x1p-2")],
    ),
    ("Optional[float]", ["std::optional<double>"], [("None", "std::nullopt"), ("0.1", "0.1")]),
    ("list[float]", ["at::ArrayRef<double>", "const std::vector<float>&"], []),
    ("bool", ["bool", "const bool"], [("True", "true"), ("False", "false")]),
    ("list[bool]", ["std::vector<bool>", "at::ArrayRef<bool>", "std::array<bool, 3>"], []),
    (
        "str",
        ["std::string", "const std::string&", "std::string_view"],
        [("'mean'", '"mean"'), ("'a, b)'", '"a, b)"'), ("''", '""')],
    ),
    ("Number", ["const at::Scalar&", "at::Scalar"], [("1", "1"), ("0.5", "0.5")]),
    ("torch.dtype", ["at::ScalarType"], [("torch.float32", "at::kFloat")]),
    ("Optional[torch.dtype]", ["std::optional<at::ScalarType>"], [("None", "std::nullopt")]),
    ("torch.device", ["at::Device", "const c10::Device&"], [("torch.device('cpu')", "at::kCPU")]),
]
MUTATED = [("Tensor", "at::Tensor&"), ("list[Tensor]", "std::vector<at::Tensor>&")]
RESULTS = [
    ("Tensor", "at::Tensor"),
    ("list[Tensor]", "std::vector<at::Tensor>"),
    ("int", "int32_t"),
    ("float", "double"),
    ("bool", "bool"),
    ("tuple[Tensor, Tensor]", "std::tuple<at::Tensor, at::Tensor>"),
    (
        "tuple[Tensor, int, list[Tensor]]",
        "std::tuple<at::Tensor, int64_t, std::vector<at::Tensor>>",
    ),
]
COUNT = 24


def signature(seed):
    """The C++ parameters and result, the Python function, and the mutated names."""
    draw = random.Random(seed)
    cpp, python, mutated = [], [], []
    required = 34 if seed == 0 else draw.randrange(6)
    for index in range(required + (30 if seed == 0 else draw.randrange(5))):
        name = f"p{index}"
        if index < required and draw.random() < 0.15:
            annotation, spelling = draw.choice(MUTATED)
            mutated.append(name)
            cpp.append(f"{spelling} {name}")
            python.append(f"{name}: {annotation}")
            continue
        annotation, spellings, defaults = draw.choice(
            [t for t in TYPES if index < required or t[2]]
        )
        comment = " /* a, b = (c */" if draw.random() < 0.2 else ""
        cpp.append(f"{draw.choice(spellings)} {name}{comment}")
        python.append(f"{name}: {annotation}")
        if index >= required:
            in_python, in_cpp = draw.choice(defaults)
            cpp[-1] += f" = {in_cpp}"
            python[-1] += f" = {in_python}"
    result, cpp_result = ("None", "void") if mutated and seed % 2 else draw.choice(RESULTS)
    return (
        f"({', '.join(cpp)}) -> {cpp_result}",
        f"def op({', '.join(python)}) -> {result}: ...",
        mutated,
    )


def source():
    lines = [
        "// NOLINTBEGIN: the signatures are odd on purpose.",
        "#include <opwright/torch.hpp>",
        '#pragma GCC diagnostic ignored "-Wunused-parameter"',
        '#pragma GCC diagnostic ignored "-Wdeprecated-declarations"',
        "using Alias = at::Tensor;",
    ]
    lines += [f"OPWRIGHT_OP(op{i}, {signature(i)[0]}) {{ throw 0; }}" for i in range(COUNT)]
    lines += ["OPWRIGHT_LIBRARY(drawn, m) {", *(f"  m.def(op{i});" for i in range(COUNT)), "}"]
    return "\n".join([*lines, "// NOLINTEND", ""])


if __name__ == "__main__":
    Path(sys.argv[1]).write_text(source())
