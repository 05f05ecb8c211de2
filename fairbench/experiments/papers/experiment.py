"""`@exhibit` makes an experiment of a function that measures: called, it returns an Exhibit."""

import copy
import functools
import inspect
import textwrap
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any, Concatenate, Generic, ParamSpec, cast

import pandas as pd

from fairbench.core.errors import InputError, briefly, unknown
from fairbench.core.result import library_versions
from fairbench.core.run import Run, ctrl_c_as_stop, long_call
from fairbench.experiments.papers.exhibits import Exhibit, Measurements, Presentation
from fairbench.experiments.papers.frames import EARLIER, OURS, RECORDED, Runs
from fairbench.experiments.papers.parameters import Listed, Repetitions, Scaled, declarations
from fairbench.experiments.papers.reruns import Measure
from fairbench.experiments.papers.setups import Setup

if TYPE_CHECKING:
    from matplotlib.figure import Figure

P = ParamSpec("P")
Measuring = Callable[Concatenate[Setup, P], pd.DataFrame]


class Experiment(Generic[P]):
    """One table or figure of a paper, to be called with a Setup and keywords.

    Attributes:
        parameters: each one's default, range and help.
        file: where its recorded runs are, if it has any.
    """

    def __init__(self, measure: Measuring[P], presentation: Presentation) -> None:
        functools.update_wrapper(self, measure)
        self._measure, self.presentation = measure, presentation
        self.name, self.title = presentation.name, presentation.title
        self.parameters = declarations(measure)
        self.file = Path(inspect.getfile(measure)).with_name("recorded") / f"{self.name}.json"
        self.__doc__ = self._docstring()

    @briefly()
    def __call__(self, setup: Setup, /, *args: P.args, **kwargs: P.kwargs) -> Exhibit:
        if not isinstance(setup, Setup) or args:
            raise InputError(
                f"{self.name} takes a Setup and then keywords, as in {self.name}(Setup('quick'))."
            )
        checked = self.checked(setup.scale, kwargs)
        setup = setup.for_one_exhibit()
        with long_call("sweeping"), ctrl_c_as_stop(interrupt=True):
            runs = cast(Any, self._measure)(setup, **checked)
            Run().check()  # a search that was stopped returns early, as if it had a result
        usage, store, reuse = setup.usage, setup.store, ""
        if store is not None and usage.reused:
            reuse = f"Reused {usage.reused:,} of {usage.cells:,} cells from {store.path.name}."
        made = copy.deepcopy(checked)  # the reader may go on to edit a dict, and run again
        ours = Measurements(runs, setup.scale, made, usage.tables, dict(library_versions()))
        sources = {OURS: ours} | self._earlier(setup, ours) | self._recorded()
        selecting = [k for k, v in checked.items() if _only_selects(self.parameters[k].allowed, v)]
        return Exhibit(self.presentation, sources, reuse, selecting)

    def checked(self, scale: str, given: Mapping[str, Any]) -> dict[str, Any]:
        """Each parameter's value: the given one if that is allowed, or else the scale's default."""
        for name in given.keys() - self.parameters.keys():
            raise unknown(f"{self.name} parameter", name, self.parameters)
        values = {}
        for name, declaration in self.parameters.items():
            value = given.get(name, declaration.default)
            values[name] = declaration.check(
                name, value.values[scale] if isinstance(value, Scaled) else value
            )
        return values

    def _earlier(self, setup: Setup, ours: Measurements) -> dict[str, Measurements]:
        """The Setup's last run of this exhibit that was made otherwise. It remembers `ours` too."""
        others = [
            each
            for each in setup.history.get(self, [])
            if not each.repeats(ours) and set(each.runs) == set(ours.runs)
        ]
        setup.history[self] = [*others[-1:], ours]
        return {EARLIER: others[-1]} if others else {}

    def recorded(self) -> Exhibit:
        """The exhibit from the recorded runs at paper scale alone. Nothing is run."""
        if not (sources := self._recorded()):
            raise InputError(f"{self.name} has no recorded runs. Call it with a Setup.")
        return Exhibit(self.presentation, sources)

    def _recorded(self) -> dict[str, Measurements]:
        return {RECORDED: Measurements.read(self.file)} if self.file.exists() else {}

    def __repr__(self) -> str:
        return f"<{self.name}: {self.title}>"

    def _docstring(self) -> str:
        arguments = ["setup: the scale, the tables and the store."] + [
            f"{name}: {help}{f' ({allowed!r})' if allowed else ''}. Default: {default!r}."
            for name, (default, allowed, _, help) in self.parameters.items()
        ]
        fill = textwrap.TextWrapper(96, initial_indent=" " * 4, subsequent_indent=" " * 8).fill
        call = ".recorded()" if self.file.exists() else '(Setup("tiny"))'
        sections = [
            inspect.getdoc(self._measure) or self.title,
            "\n".join(["Args:", *map(fill, arguments)]),
            "Returns:\n    An Exhibit of this run, beside the values to compare it with.",
            f"Example:\n    >>> {self.name}{call}.title\n    {self.title!r}",
        ]
        return "\n\n".join(sections)


def _only_selects(kind: object, value: Any) -> bool:
    """Whether a value just chooses rows or seeds."""
    return kind.selects(value) if isinstance(kind, Listed) else isinstance(kind, Repetitions)


def exhibit(
    title: str,
    *,
    table: Callable[[Runs], pd.DataFrame] | None = None,
    figure: Callable[[Runs], "Figure"] | None = None,
    formats: Mapping[str, str] | None = None,
    note: str = "",
    measure: Measure | None = None,
    blanks: Mapping[str, str] | None = None,
    paper_has: Mapping[str, Any] | None = None,
) -> Callable[[Measuring[P]], Experiment[P]]:
    """Make an Experiment of a function that returns runs. Its name is that of its files.

    Args:
        table, figure: what to show of the runs; either or both.
        formats: a pattern such as "{:.1%}" for any of the table's columns.
        note: what a reader needs to know to read it.
        measure: what is held against the seeds' noise when a rerun stands beside the earlier run.
        blanks: why a column can lack a value, in a word or two; under "published NAME", why the
            paper's does. Otherwise such a cell says "undefined", or "not given".
        paper_has: the paper's own value of each parameter in which the recording departs from it.
            A run with such a value stays comparable with the published one.
    """
    shown = title, table, figure, formats or {}, note, measure, blanks or {}, paper_has or {}
    return lambda function: Experiment(function, Presentation(function.__name__, *shown))
