"""A certificate's bounds over time."""

import pandas as pd
from matplotlib.axes import Axes
from matplotlib.ticker import FuncFormatter, NullFormatter

from fairbench.core import style


def draw(
    ax: Axes,
    history: pd.DataFrame,
    population: str,
    exact: bool = False,
    estimate: float | None = None,
    interval: tuple[float, float] | None = None,
) -> None:
    """The proven range as a band, and the sampled estimate as a line with its interval."""
    seconds, lower, upper = history["seconds"], 100 * history["lower"], 100 * history["upper"]
    ax.fill_between(
        seconds, lower, upper, step="post", color=style.SKY, alpha=0.3, lw=0, label="proven range"
    )
    for bound in (lower, upper):
        ax.step(seconds, bound, where="post", color=style.BLUE, lw=1.5)
    last = seconds.iloc[-1]
    if exact:
        label = f"exact: {upper.iloc[-1]:.4g}%"
        ax.plot(last, upper.iloc[-1], "o", color=style.BLUE, clip_on=False, zorder=3, label=label)
    if estimate is not None and interval is not None:
        ax.axhspan(100 * interval[0], 100 * interval[1], color=style.ORANGE, alpha=0.35, lw=0)
        ax.axhline(
            100 * estimate, color=style.ORANGE, ls="--", label="sampled estimate (95% interval)"
        )
    ends = [upper.iloc[-1], 100 * (estimate or 0) or (100 * interval[1] if interval else 0)]
    least = min((end for end in ends if end > 0), default=100.0)
    if least < 10:  # on a plain axis it would merge with 0
        floor = max(min(least / 10, lower.iloc[-1] / 2), least / 100, 1e-300)
        ax.set_yscale("log")
        ax.set_ylim(floor, 130)
        ax.yaxis.set_minor_formatter(NullFormatter())
    else:
        ax.set_ylim(-2, 102)
    ax.yaxis.set_major_formatter(FuncFormatter(lambda value, _: f"{value:g}%"))
    ax.set_xlim(0, 1.02 * last)
    ax.set_xlabel("Seconds")
    whole = ", pooled" if population == "pooled" else " of the space"
    ax.set_ylabel(f"Discriminatory share{whole}")
    style.legend_above(ax)
