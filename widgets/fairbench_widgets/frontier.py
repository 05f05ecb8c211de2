"""The candidates of a repair as points to click on, and the control that holds the pick."""

from collections.abc import Callable, Iterable
from functools import partial

import ipywidgets as ui
import numpy as np

from fairbench.core.render import as_html
from fairbench.mitigation.plots import frontier
from fairbench.mitigation.result import RepairResult
from fairbench.mitigation.tables import candidates_blocks
from fairbench_widgets import charts, markup
from fairbench_widgets.controls import button, offer, replace_children

_OWN_CHOICE = "The search's choice"


class Candidate(ui.Dropdown):
    """A candidate's name, or None. It takes no room until there are some."""

    def __init__(self) -> None:
        super().__init__()
        self.among(())

    def among(self, names: Iterable[str]) -> None:
        """Offer these, and keep the pick if it is one of them."""
        offer(self, [(_OWN_CHOICE, None), *((name, name) for name in names)], self.value)
        markup.visible(self, len(self.options) > 1)

    def saved(self) -> str:
        return str(self.label)

    def restore(self, label: str) -> None:
        """A pick is saved with the notebook, and the search that it came from is not."""
        if label not in dict(self.options):
            self.among([label])
        self.label = label


class FrontierView(ui.VBox):
    """The plot of gap against AUC with a button over each point, and the table of the points."""

    def __init__(self, pick: Callable[[str], None]) -> None:
        self._pick = pick
        self._plot, self._table = ui.Box().add_class("fairbench-frontier"), ui.HTML()
        about = "Click a point, or choose a Candidate, to get that model. The points are "
        about += "cross-validated on the training rows; the figures above are from held-out rows."
        super().__init__([self._plot, ui.HTML(markup.text("help", about)), self._table])

    def show(self, result: RepairResult | None) -> None:
        if result is None or (candidates := result.candidates) is None:
            replace_children(self._plot, [])
            self._table.value = ""
            return
        with charts.lock:
            figure = frontier(candidates, named=False)
            about = "Each candidate's gap against its AUC"
            children = [ui.HTML(charts.picture(lambda: figure, about, figure.get_figwidth()))]
        # No button reaches into another. Of points that coincide, the last gets the click.
        points = candidates.sort_values(["meets", "frontier", "chosen"])[["gap", "auc"]].dropna()
        places = (figure.axes[0].transData - figure.transFigure).transform(points.to_numpy())
        across = places * [1, figure.get_figheight() / figure.get_figwidth()]
        apart = np.linalg.norm(across[:, None] - across, axis=2) + np.eye(len(across))
        for name, (x, y), room in zip(points.index, places, apart, strict=True):
            width = f"clamp(2px, {room.min():.2%}, 16px)"
            place = ui.Layout(left=f"{x:.2%}", top=f"{1 - y:.2%}", width=width)
            place.margin = f"calc({width} / -2)"
            children.append(button("", partial(self._clicked, name), tooltip=name, layout=place))
        replace_children(self._plot, children)
        self._table.value = as_html(candidates_blocks(candidates, whole=True)[:1])

    def _clicked(self, name: str, _: ui.Button) -> None:
        self._pick(name)
