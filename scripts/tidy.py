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
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

SOURCE_DIR = Path(__file__).resolve().parents[1]
OPTION = re.compile(r" (-isystem \S+|-include \S+|-I\S+|-D\S+|-std=\S+)")
SAME_FOR_ALL = re.compile(r"-D(NDEBUG|\w+_EXPORTS)")
INCLUDE = re.compile(r'^(#include [<"](.*)[>"])', re.MULTILINE)
# What means something else in a namespace, or behind the headers of other files.
NEEDS_OWN_RUN = re.compile(r"^(namespace [\w:]+ {|template <>|#define|#if|extern)", re.MULTILINE)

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


def groups_of(files: dict[Path, Options]) -> list[list[Path]]:
    """The largest come first, so that no core is left with one at the end."""
    groups: dict[object, list[Path]] = {}
    for file, options in files.items():
        stands_alone = NEEDS_OWN_RUN.search(file.read_text())
        groups.setdefault(file if stands_alone else frozenset(options), []).append(file)
    return sorted(groups.values(), key=len, reverse=True)


def headers_of(file: Path) -> Iterator[str]:
    """The lines that include them, also from the sources that the file includes."""
    for line, name in INCLUDE.findall(file.read_text()):
        beside = file.parent / name
        if beside.suffix in (".cpp", ".cu"):
            yield from headers_of(beside)
        else:
            yield f'#include "{beside}"' if beside.is_file() else line


def joined(group: list[Path]) -> str:
    """A namespace must not be the first to include a header."""
    lines = [*dict.fromkeys(line for file in group for line in headers_of(file))]
    for number, file in enumerate(group):
        lines += [f"namespace file{number} {{", f'#include "{file}"  // NOLINT', "}"]
    return "\n".join([*lines, ""])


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
