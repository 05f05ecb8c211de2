"""Regions against naturalness: Frontier at each `max_changes`, beside every other tester.

`python -m benchmarks.bench_frontier` draws docs/images/tradeoff.png.
"""

from collections.abc import Iterator
from pathlib import Path

import pandas as pd

import fairbench as fb
from benchmarks.common import Row, subject
from fairbench.core import style
from fairbench.individual.methods import METHODS

TESTS, SEEDS = 50_000, 2
OURS = {f"frontier {k}": fb.Frontier(max_changes=k) for k in (1, 2, 3, 4, 6)}
OURS["frontier"] = fb.Frontier()
OTHERS = {name: name for name in METHODS if name != "frontier"} | {"dqn": fb.DQN.tuned()}
AXES = {
    "distance": "Columns from the nearest real row",
    "similarity": "Similarity to the table",
    "detection": "Detection (1: not told from rows)",
}


def measured() -> pd.DataFrame:
    """Each method's means over the seeds, and a last row for real people."""
    model, data = subject("census-encoded", "mlp")
    rows = []
    for name, method in (OURS | OTHERS).items():
        for seed in range(SEEDS):
            result = fb.search(model, data, method, max_tests=TESTS, seed=seed)
            counts = {count: getattr(result, count) for count in ("tests", "ratio", "regions")}
            figures = result.naturalness.to_frame()
            rows.append({"method": name} | counts | dict(figures["finds"]))
            rows.append({"method": "real rows"} | dict(figures["real rows"]))
    means = pd.DataFrame(rows).groupby("method").mean()
    return means.loc[[*OURS, *OTHERS, "real rows"]]


def run() -> Iterator[Row]:
    for kind in ("mlp", "lr", "rf"):
        result = fb.search(*subject("census-encoded", kind), max_tests=100_000)
        yield {"measure": f"{kind}: ratio", "value": result.ratio, "at_least": 0.6}
        yield {"measure": f"{kind}: regions", "value": result.regions, "at_least": 50_000}
    means = measured()
    ours, two = means.loc[list(OURS)], means.loc["frontier 2"]
    yield {"measure": "frontier 2: ratio", "value": two["ratio"], "at_least": 1.5 * 0.24}
    yield {"measure": "frontier 2: regions", "value": two["regions"], "at_least": 2 * 4187}
    for name, row in means.drop(index="real rows").iterrows():
        detail = "; ".join(f"{key} {value:,.{2 * (value < 99)}f}" for key, value in row.items())
        if name in OURS:
            yield {"measure": f"{name}: regions", "value": row["regions"], "detail": detail}
            continue
        as_natural = ours[ours["distance"] <= row["distance"]]
        lead = as_natural["regions"].max() / row["regions"]
        measure = f"Frontier's regions at no greater distance / {name}'s"
        yield {"measure": measure, "value": lead, "at_least": 1, "detail": detail}


def plot(means: pd.DataFrame) -> style.Picture:
    """A panel for each measure, with the natural end on the left."""
    figure, ours = style.new_figure(11, 3.9), means.loc[list(OURS)]
    axes = figure.subplots(1, len(AXES), sharey=True)
    for ax, (measure, label) in zip(axes, AXES.items(), strict=True):
        style.drawn(lambda _: None, ax)
        ax.plot(ours[measure], ours["regions"], "o-", color=style.BLUE, label="frontier")
        for name, row in ours.iterrows():
            place, look = (row[measure], row["regions"]), {"color": style.BLUE, "ha": "right"}
            k = str(name).removeprefix("frontier").strip() or "any"
            ax.annotate(k, place, (-5, 3), textcoords="offset points", **look)
        for name, marker in zip(OTHERS, "sD^v<>PXph*", strict=True):
            row, color = means.loc[name], style.method_color(name)
            ax.plot(row[measure], row["regions"], marker, color=color, label=name, ms=7)
        ax.axvline(means.loc["real rows", measure], color=style.GRAY, ls=":", label="real rows")
        ax.set(xlabel=label, yscale="log")
        ax.xaxis.set_inverted(measure != "distance")
        ax.yaxis.set_major_formatter("{x:,.0f}")
        ax.margins(0.08)
    axes[0].set_ylabel("Regions")
    axes[-1].legend(frameon=False, loc="center left", bbox_to_anchor=(1, 0.5))
    return figure


if __name__ == "__main__":
    plot(measured()).savefig(Path(__file__).parents[1] / "docs/images/tradeoff.png", dpi=110)
