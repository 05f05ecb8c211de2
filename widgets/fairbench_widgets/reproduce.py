"""The Reproduce widget."""

from typing import Any

from fairbench.core.errors import InputError, briefly
from fairbench.core.render import as_html
from fairbench.experiments.papers import PAPERS, Exhibit, Setup, experiments_of
from fairbench.experiments.papers.experiment import Experiment
from fairbench.experiments.papers.parameters import options_of
from fairbench_widgets import charts
from fairbench_widgets.calls import Call, Given, Piece
from fairbench_widgets.controls import Ticks
from fairbench_widgets.method_form import SettingsGrid
from fairbench_widgets.panel import Panel
from fairbench_widgets.views import HtmlView

_PACKAGE = "fairbench.experiments.papers"


class Reproduce(Panel[Exhibit]):
    """One table or figure of a paper, with a control for each of its parameters.

    A run stands beside the last one that had other parameters. After Stop, the next run takes up
    the cells that had ended.

    Args:
        experiment: such as `dqn.table_5`; by default `justicia.accuracy`.
        setup: the scale, the tables and the store; by default `Setup("quick")`.
        parameters: the controls' first values, in place of that scale's defaults.

    Example:
        >>> from fairbench.experiments.papers import Setup, justicia
        >>> widget = Reproduce(justicia.accuracy, Setup("tiny"), deviation=0.2)
        >>> widget.code.splitlines()[-1]
        'result = justicia.accuracy(setup, deviation=0.2)'
    """

    @briefly()
    def __init__(
        self,
        experiment: Experiment[Any] | None = None,
        setup: Setup | None = None,
        **parameters: Any,
    ) -> None:
        experiment = experiment or experiments_of("justicia")["accuracy"]
        if not isinstance(experiment, Experiment) or not isinstance(setup, Setup | None):
            raise InputError(
                "Reproduce takes a table or figure that is not called yet, a Setup and keywords, "
                "as in Reproduce(dqn.table_5, setup, repeats=2)."
            )
        self._experiment, self._setup = experiment, setup or Setup()
        self._setup_piece: Piece = Given(setup, "setup")
        if setup is None:
            self._setup_piece = Call(f"{_PACKAGE}:Setup").run_as(lambda: self._setup)
        self._first_values = first = experiment.checked(self._setup.scale, parameters)
        self._ticks: dict[str, Ticks] = {}
        typed = {}
        for name, declaration in experiment.parameters.items():
            if options := options_of(declaration):
                self._ticks[name] = Ticks()
                self._ticks[name].offer(options, first[name])
            else:
                typed[name] = declaration
        self._grid = SettingsGrid(folded=False)
        self._grid.show_declared(typed, {name: first[name] for name in typed})
        controls = {**self._ticks, "Settings": self._grid}
        super().__init__("Reproduce", experiment.title, controls, [HtmlView(_shown)])

    def _call(self) -> Call:
        experiment, scale = self._experiment, self._setup.scale
        ticked = {name: ticks.value for name, ticks in self._ticks.items()}
        now = experiment.checked(scale, self._first_values | self._grid.changes() | ticked)
        usual = experiment.checked(scale, {})
        changed = {name: value for name, value in now.items() if value != usual[name]}
        paper = experiment.__module__.removeprefix(f"{_PACKAGE}.").partition(".")[0]
        if paper in PAPERS:
            return Call(f"{_PACKAGE}:{paper}.{experiment.name}", self._setup_piece, **changed)
        return Call(Given(experiment, "experiment"), self._setup_piece, **changed)

    def _stopped_by(self, result: Exhibit) -> str:
        return "done"  # Stop leaves no exhibit

    def _saved(self, result: Exhibit) -> list[Any]:
        figure = [result.plot()] if result.has_figure else []
        return [*result.blocks()[1:], *figure, *result.footnotes()]


def _shown(result: Exhibit) -> str:
    """All but the title, which the widget's heading has."""
    figure = (
        charts.picture(result.plot, result.title, charts.FULL_WIDTH) if result.has_figure else ""
    )
    return "".join([as_html(result.blocks()[1:]), figure, as_html(result.footnotes())])
