"""Runs clang-tidy on the project's files in a build folder's compile commands.

Most of its time goes to headers, so files with the same options are first checked as one, each in a
namespace of its own. Only if that finds something are they checked one by one.
"""

import json
import os
import re
import shlex
import subprocess
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

SOURCE_DIR = Path(__file__).resolve().parents[1]
OPTION = re.compile(r" (-isystem \S+|-include \S+|-I\S+|-D\S+|-std=\S+)")
SAME_FOR_ALL = re.compile(r"-D(NDEBUG|\w+_EXPORTS)")
INCLUDE = re.compile(r'^#include [<"](.*?)[>"]', re.MULTILINE)
# What means something else behind other files, and what does in a namespace.
NEEDS_OWN_RUN = re.compile(r"^(#define|extern|namespace \w+ {\n+namespace {)", re.MULTILINE)
NEEDS_TOP_LEVEL = re.compile(r"^(namespace [\w:]+ {|template <>)", re.MULTILINE)

Options = tuple[str, ...]


def own_files(build_dir: Path, names: list[str]) -> dict[Path, Options]:
    """Each file with its options, or those whose path holds one of `names`."""
    files: dict[Path, Options] = {}
    for entry in json.loads((build_dir / "compile_commands.json").read_text()):
        file = Path(entry["file"])
        if file.is_relative_to(SOURCE_DIR) and any(name in str(file) for name in names or [""]):
            found = OPTION.findall(entry["command"])
            files.setdefault(file, tuple(x for x in found if not SAME_FOR_ALL.fullmatch(x)))
    return files


def text_of(file: Path) -> str:
    """With that of the sources which it includes, and with full paths to the headers beside it."""

    def expanded(include: re.Match[str]) -> str:
        beside = file.parent / include[1]
        if beside.suffix in (".cpp", ".cu") and beside.is_file():
            return text_of(beside)
        return f'#include "{beside}"' if beside.is_file() else include[0]

    return INCLUDE.sub(expanded, file.read_text())


def groups_of(files: dict[Path, Options]) -> list[list[Path]]:
    """The largest come first, so that no core is left with one at the end."""
    groups: dict[object, list[Path]] = {}
    for file, options in files.items():
        stands_alone = NEEDS_OWN_RUN.search(text_of(file))
        groups.setdefault(file if stands_alone else frozenset(options), []).append(file)
    return sorted(groups.values(), key=len, reverse=True)


def joined(group: list[Path]) -> str:
    """The headers come first, since they must not land in a file's namespace."""
    headers, bodies = [], []
    for number, file in enumerate(group):
        text, body = text_of(file), f'#include "{file}"  // NOLINT\n'
        headers += [f"{include[0]}\n" for include in INCLUDE.finditer(text)]
        is_wrapped = not NEEDS_TOP_LEVEL.search(text)
        bodies.append(f"namespace file{number} {{\n{body}}}\n" if is_wrapped else body)
    return "".join([*dict.fromkeys(headers), *bodies])


def findings_in(file: Path, options: Options) -> str:
    language = "-xc" if file.suffix == ".c" else "-xc++"
    tidy = ["clang-tidy", "--quiet", f"--config-file={SOURCE_DIR}/.clang-tidy", str(file)]
    command = [*tidy, "--", language, *shlex.split(" ".join(options))]
    done = subprocess.run(command, capture_output=True, text=True, check=False)
    return "" if done.returncode == 0 else done.stdout or done.stderr


def main() -> int:
    files = own_files(Path(sys.argv[1]), sys.argv[2:])

    def count_passing(group: list[Path]) -> int:
        if len(group) > 1:
            with tempfile.TemporaryDirectory() as folder:
                Path(folder, "joined.cpp").write_text(joined(group))
                if not findings_in(Path(folder, "joined.cpp"), files[group[0]]):
                    return len(group)
        findings = [findings_in(file, files[file]) for file in group]
        print(*findings, sep="", end="", flush=True)
        return findings.count("")

    with ThreadPoolExecutor(os.cpu_count()) as pool:
        passed = sum(pool.map(count_passing, groups_of(files)))
    print(f"clang-tidy: {passed} of {len(files)} files pass")
    return 0 if files and passed == len(files) else 1


if __name__ == "__main__":
    sys.exit(main())
