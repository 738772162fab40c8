"""Runs every bench_*.py, or those that are named, and prints one table of ratios.

Each has a function `rows() -> Iterable[Row]`, and runs in a process of its own.
"""

import argparse
import dataclasses
import importlib
import json
import multiprocessing
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

from measure import BUILD_DIR, Row


def run(name: str) -> list[Row]:
    return list(importlib.import_module(f"bench_{name}").rows())


def duration(seconds: float) -> str:
    for unit, size in (("s", 1.0), ("ms", 1e-3)):
        if seconds >= 0.9995 * size:
            return f"{seconds / size:.3g} {unit}"
    return f"{seconds / 1e-6:.3g} µs"


def mebibytes(count: float) -> str:
    return f"{count / 2**20:.3g} MiB"


def line(row: Row) -> str:
    text = duration if row.unit == "s" else mebibytes
    target = "" if row.target is None else f"{row.target:.2f}"
    if row.target is not None and row.ratio > row.target:
        target += " (missed)"
    cells = (row.work, text(row.ours), row.peer_name, text(row.peer), f"{row.ratio:.2f}")
    return f"| {' | '.join(cells)} | {target} |"


def main() -> None:
    known = sorted(p.stem.removeprefix("bench_") for p in Path(__file__).parent.glob("bench_*.py"))
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", metavar="name", help=f"any of {', '.join(known)}")
    names = parser.parse_args().names or known
    if unknown := set(names) - set(known):
        parser.error(f"no benchmark {', '.join(unknown)}; there are {', '.join(known)}")

    print("| Work | opwright | Peer | Peer's figure | Ratio | Target |\n|---|---|---|---|---|---|")
    rows: list[Row] = []
    for name in names:
        with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as process:
            for row in process.submit(run, name).result():
                print(line(row), flush=True)
                rows.append(row)
    (BUILD_DIR / "benchmarks.json").write_text(json.dumps([dataclasses.asdict(r) for r in rows]))


if __name__ == "__main__":
    main()
