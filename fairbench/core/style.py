"""The look of every plot. Importing this loads matplotlib, so import it where a plot is drawn."""

import io
import re
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from fairbench.core.render import BLOCKS, Html, fragment
from fairbench.core.wording import words

# Okabe and Ito's palette, which color-blind readers can tell apart.
BLUE, ORANGE, GREEN, RED = "#0072B2", "#E69F00", "#009E73", "#D55E00"
PURPLE, SKY, BLACK, GRAY = "#CC79A7", "#56B4E9", "#222222", "#8C8C8C"
COLORS = BLUE, ORANGE, GREEN, RED, PURPLE, SKY  # for curves, in turn

_GRID = "#E4E4E4"
_METHOD_COLORS = {
    "frontier": BLUE,
    "themis": GRAY,
    "aequitas": ORANGE,
    "sg": PURPLE,
    "adf": SKY,
    "expga": GREEN,
    "dqn": RED,
    # The palette has no more, so these lie between its hues.
    "eidig": "#7B52D9",
    "maft": "#8C5A2B",
    "aft": "#A8B820",
    "limi": "#E0218A",
    "fairsift": "#22D3C5",
}


class Picture(Figure):
    """A figure that shows itself in a notebook without pyplot, whose state all threads share."""

    def _repr_png_(self) -> bytes:
        buffer = io.BytesIO()
        self.savefig(buffer, format="png")
        return buffer.getvalue()


def new_figure(width: float = 7.0, height: float = 3.6) -> Picture:
    """An empty figure, sized in inches."""
    return Picture(figsize=(width, height), dpi=100, layout="constrained")


def drawn(draw: Callable[[Axes], None], ax: Axes | None = None) -> Figure:
    """Call `draw` on styled axes, new ones unless given, and return their figure."""
    if ax is None:
        ax = new_figure().subplots()
    ax.spines[["top", "right"]].set_visible(False)
    ax.grid(color=_GRID, linewidth=0.8)
    ax.set_axisbelow(True)
    draw(ax)
    figure = ax.get_figure(root=True)
    assert figure is not None
    return figure


def as_svg(figure: Figure, description: str, colors: Mapping[str, str] | None = None) -> Html:
    """A figure as an HTML element that draws its text and axes in the page's own color.

    Args:
        description: what a screen reader says in its place.
        colors: CSS to put in place of further colors, such as {BLUE: "var(--blue)"}.
    """
    buffer = io.StringIO()
    no_metadata = dict.fromkeys(["Creator", "Date", "Format", "Type"])
    figure.savefig(buffer, format="svg", transparent=True, metadata=no_metadata)
    # matplotlib's style sheet is dropped, since it would apply to the whole page.
    svg = re.sub(r"(?s)\A.*?<svg|<style.*?</style>", "", buffer.getvalue())
    themed = {"#000000": "currentColor", BLACK: "currentColor", _GRID: "#8884", **(colors or {})}
    svg = re.sub(r"(?<=: )#[0-9a-f]{6}\b", lambda hex: themed.get(hex[0].upper(), hex[0]), svg)
    return fragment(BLOCKS, "figure", Html(svg), description)


def label_groups(ax: Axes, sizes: pd.Series) -> None:
    """Name the groups down the y axis, at 0, 1, 2 and so on, each with its number of rows."""
    labels = [f"{literal(key)} (n = {size:,})" for key, size in sizes.items()]
    ax.set_yticks(range(len(labels)), labels)
    ax.set_ylim(max(len(labels), 1) - 0.5, -0.5)
    ax.set_ylabel(literal(tuple(sizes.index.names)))
    ax.grid(False, axis="y")
    if isinstance(ax.figure, Picture) and len(ax.figure.axes) == 1:  # a user's keeps its size
        ax.figure.set_size_inches(8, 1.4 + 0.3 * max(len(labels), 3))


def legend_above(ax: Axes) -> None:
    """A legend over the axes, where it hides nothing. Long labels take two rows."""
    ncols = 3 if len("".join(ax.get_legend_handles_labels()[1])) < 60 else 2
    ax.legend(frameon=False, loc="lower right", bbox_to_anchor=(1, 1), ncols=ncols, borderaxespad=0)


def heat_map(ax: Axes, cells: pd.DataFrame, label: str, form: str = "{x:.3g}") -> None:
    """A frame's numbers as colors, its first row at the bottom. Missing ones are left blank."""
    values = cells.to_numpy(dtype=float)
    mesh = ax.pcolormesh(np.ma.masked_invalid(values), cmap="viridis", edgecolors="face", lw=0.3)
    for axis, index in ((ax.xaxis, cells.columns), (ax.yaxis, cells.index)):
        step = max(-(-len(index) // 20), 1)
        names = [literal(t if len(t) <= 28 else f"{t[:27]}…") for t in map(words, index[::step])]
        axis.set_ticks(np.arange(0, len(index), step) + 0.5, names, size=8.5)
        axis.set_label_text("" if index.name is None else literal(index.name))
    names = [text.get_text() for text in ax.get_xticklabels()]
    if len(names) * max(map(len, names), default=0) > 50:
        for text in ax.get_xticklabels():
            text.set(rotation=35, ha="right", rotation_mode="anchor")
    ax.grid(False)
    ax.tick_params(length=0)
    ax.spines[:].set_visible(False)
    if np.isfinite(values).any():
        bar = ax.figure.colorbar(mesh, ax=ax, label=literal(label), format=form, pad=0.02)
        bar.ax.spines[:].set_visible(False)
    if max(values.shape) <= 8:
        for row, column in np.argwhere(np.isfinite(values)):
            # Neither is pure, so that no page swaps it for a color of its theme.
            ink = "#111111" if np.asarray(mesh.norm(values[row, column])) > 0.6 else "#fefefe"
            number = form.format(x=values[row, column])
            ax.text(column + 0.5, row + 0.5, number, ha="center", va="center", size=9, color=ink)


def method_color(name: str) -> str:
    """The color that a search method has in every plot."""
    return _METHOD_COLORS.get(name, BLACK)


def literal(value: Any) -> str:
    """A user's value as a label: matplotlib would read text between dollar signs as a formula."""
    return words(value).replace("$", r"\$")
