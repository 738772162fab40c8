"""Runs clang-tidy once on each of the project's files in a build folder's compile commands."""

import json
import os
import subprocess
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

SOURCE_DIR = Path(__file__).resolve().parents[1]
ONLY_FOR_GCC = ["-fno-gnu-unique"]


def own_commands(build_dir: Path, names: list[str]) -> dict[str, dict[str, str]]:
    """The first command for each file, or for those whose path holds one of `names`."""
    commands: dict[str, dict[str, str]] = {}
    for entry in json.loads((build_dir / "compile_commands.json").read_text()):
        file = entry["file"]
        if Path(file).is_relative_to(SOURCE_DIR) and any(name in file for name in names or [""]):
            for flag in ONLY_FOR_GCC:
                entry["command"] = entry["command"].replace(flag, "")
            commands.setdefault(file, entry)
    return commands


def main() -> int:
    commands = own_commands(Path(sys.argv[1]), sys.argv[2:])
    with tempfile.TemporaryDirectory() as folder, ThreadPoolExecutor(os.cpu_count()) as pool:
        (Path(folder) / "compile_commands.json").write_text(json.dumps(list(commands.values())))
        tidy = ["clang-tidy", "--quiet", "-p", folder, f"--config-file={SOURCE_DIR}/.clang-tidy"]

        def check(file: str) -> bool:
            done = subprocess.run([*tidy, file], capture_output=True, text=True, check=False)
            if done.returncode != 0:
                print(done.stdout or done.stderr, flush=True)
            return done.returncode == 0

        passed = sum(pool.map(check, commands))
    print(f"clang-tidy: {passed} of {len(commands)} files pass")
    return 0 if commands and passed == len(commands) else 1


if __name__ == "__main__":
    sys.exit(main())
