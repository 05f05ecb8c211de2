"""A sweep's table over one or two parameters, as curves or a heat map."""

from collections.abc import Collection, Sequence
from numbers import Real
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from fairbench.core.wording import words

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_LOGARITHMIC = 50  # the span, as a ratio, from which an axis is logarithmic


def measures(table: pd.DataFrame, parameters: Collection[str]) -> list[Any]:
    """The columns of numbers that the function returned."""
    return [n for n, column in table.items() if n not in parameters and column.dtype.kind in "fiub"]


def summary(table: pd.DataFrame, parameters: Sequence[str], measure: Any) -> pd.DataFrame:
    """A measure's `mean`, `min`, `max` and `count` for each combination, in the grid's order.

    The index holds the parameters' values in words.
    """
    keys = [table[name].map(value_name).astype(object) for name in parameters]
    values = table[measure].astype(float)
    return values.groupby(keys, sort=False).agg(["mean", "min", "max", "count"])


def value_name(value: Any) -> str:
    """A parameter's value in words. 1 and 1.0 can be two settings, so they stay apart."""
    if isinstance(value, float):
        return repr(float(f"{value:.10g}"))
    return getattr(value, "__name__", None) or str(value)


def draw_curves(ax: "Axes", table: pd.DataFrame, parameters: Sequence[str], measure: Any) -> None:
    """The mean against the first parameter, in a band from the lowest cell to the highest.

    Each value of a second parameter has a curve of its own.
    """
    from fairbench.core import style

    across = parameters[0]
    values = {value_name(value): value for value in table[across]}
    numeric = all(isinstance(v, Real) and not isinstance(v, bool) for v in values.values())
    numeric = numeric and bool(np.isfinite(list(values.values())).all())
    places = pd.Series(values if numeric else {name: n for n, name in enumerate(values)})
    means = summary(table, parameters, measure)
    curves = means.groupby(level=1, sort=False) if len(parameters) > 1 else [("", means)]
    for number, (name, curve) in enumerate(curves):
        x = places[curve.index.get_level_values(0)].to_numpy(dtype=float)
        curve, x = curve.iloc[x.argsort()], np.sort(x)
        color, marker = style.COLORS[number % 6], "os^D"[number // 6 % 4]
        ax.plot(x, curve["mean"], marker=marker, ms=4, lw=2, color=color, label=style.literal(name))
        ax.fill_between(x, curve["min"], curve["max"], color=color, alpha=0.18, linewidth=0)
    if numeric and 0 < _LOGARITHMIC * places.min() <= places.max():
        ax.set_xscale("log")
    if not numeric or len(places) <= 6 or (ax.get_xscale() == "log" and len(places) <= 10):
        names = [style.literal(words(v) if numeric else name) for name, v in values.items()]
        tilt: dict[str, Any] = {"rotation": 20, "ha": "right"} if len("".join(names)) > 40 else {}
        ax.set_xticks(places.to_numpy(dtype=float), names, **tilt)
        ax.minorticks_off()
    ax.set(xlabel=style.literal(across), ylabel=style.literal(measure))
    ax.yaxis.set_major_formatter(_form(measure, means["mean"]))


def draw_heat(ax: "Axes", table: pd.DataFrame, parameters: Sequence[str], measure: Any) -> None:
    """The mean for each combination of one or two parameters."""
    from fairbench.core import style

    means = summary(table, parameters, measure)["mean"]
    cells = means.to_frame("").T
    if len(parameters) > 1:
        across, down = (means.index.unique(level) for level in (0, 1))
        cells = means.unstack(0).reindex(index=down, columns=across)
    style.heat_map(ax, cells, str(measure), _form(measure, means))


def _form(measure: Any, values: pd.Series) -> str:
    if measure == "ratio" and values.dropna().between(0, 1).all():
        return "{x:.1%}" if values.max() >= 0.01 else "{x:.3%}"
    return "{x:,.0f}" if values.abs().max() >= 1000 else "{x:.4g}"
