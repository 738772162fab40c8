"""Draws the README's chart, from a run of ./dev bench of rowwise, formulas and fields."""

import json
import statistics
from collections import defaultdict

from matplotlib import rcParams
from matplotlib.figure import Figure
from measure import BUILD_DIR, SOURCE_DIR, Row


def ratios_by_kernel() -> dict[str, float]:
    """The geometric mean over each kernel's sizes and dtypes."""
    ratios: dict[str, list[float]] = defaultdict(list)
    for fields in json.loads((BUILD_DIR / "benchmarks.json").read_text()):
        if (row := Row(**fields)).kernel:
            ratios[row.kernel].append(row.ratio)
    if not ratios:
        raise SystemExit("There are no figures. Run: ./dev bench rowwise formulas fields")
    means = {kernel: statistics.geometric_mean(each) for kernel, each in ratios.items()}
    return dict(sorted(means.items(), key=lambda item: item[1]))


def main() -> None:
    ratios = ratios_by_kernel()
    rcParams.update({"svg.fonttype": "none", "svg.hashsalt": "opwright", "font.size": 9})
    figure = Figure(figsize=(8, 2.8), layout="constrained")
    axes = figure.subplots()
    colours = ["#2a7ab9" if ratio <= 1 else "#d1622b" for ratio in ratios.values()]
    axes.bar_label(axes.bar(range(len(ratios)), [*ratios.values()], color=colours), fmt="%.2f")
    axes.set_xticks(range(len(ratios)), ratios, rotation=35, ha="right", rotation_mode="anchor")
    axes.axhline(1, color="grey", linewidth=1, zorder=0)
    axes.spines[["top", "right"]].set_visible(False)
    axes.set_title(
        "Time as first written, over the faster of eager PyTorch and Inductor (2 CPU cores)"
    )
    axes.set_ylabel("lower is better")
    figure.savefig(
        SOURCE_DIR / "docs/reference/performance.svg", metadata={"Date": None, "Creator": None}
    )


if __name__ == "__main__":
    main()
