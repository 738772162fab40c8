"""Draws the ratios of the last ./dev bench run as docs/reference/performance.svg."""

import json

import matplotlib.pyplot as plt
from measure import BUILD_DIR, SOURCE_DIR, Row


def main() -> None:
    rows = [Row(**row) for row in json.loads((BUILD_DIR / "benchmarks.json").read_text())]
    rows = [
        row for row in rows if row.target is not None and row.peer_name not in ("limit", "20 ops")
    ]
    rows = [row for row in rows if row.unit == "s" and row.charted]
    places = range(len(rows))
    targets = [row.target or 0 for row in rows]

    plt.rcParams.update({"svg.fonttype": "none", "svg.hashsalt": "opwright", "font.size": 8})
    figure, axes = plt.subplots(figsize=(10, 0.22 * len(rows) + 1), layout="constrained")
    colours = ["#2a7ab9" if row.ratio <= (row.target or 0) else "#d1622b" for row in rows]
    axes.bar_label(
        axes.barh(places, [row.ratio for row in rows], color=colours), fmt="%.2f", padding=2
    )
    axes.scatter(targets, places, marker="|", s=120, color="black", label="target", zorder=3)
    axes.set_yticks(places, [f"{row.work} / {row.peer_name}".replace("`", "") for row in rows])
    axes.set_ylim(len(rows) - 0.4, -0.6)
    axes.set_xlabel(
        "opwright's time over its peer's: shorter is better, and orange misses its target"
    )
    axes.legend(loc="upper right")
    figure.savefig(
        SOURCE_DIR / "docs/reference/performance.svg", metadata={"Date": None, "Creator": None}
    )


if __name__ == "__main__":
    main()
