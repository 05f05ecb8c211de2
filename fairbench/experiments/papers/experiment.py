"""`@exhibit` makes an experiment of a function that measures: called, it returns an Exhibit."""

import functools
import inspect
import textwrap
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any, Concatenate, Generic, ParamSpec, cast

import pandas as pd

from fairbench.core.errors import InputError, unknown
from fairbench.core.result import library_versions
from fairbench.core.run import Run, ctrl_c_as_stop, long_call
from fairbench.experiments.papers.exhibits import Exhibit, Measurements, Presentation
from fairbench.experiments.papers.frames import OURS, RECORDED, Runs
from fairbench.experiments.papers.parameters import Scaled, declarations
from fairbench.experiments.papers.setups import Setup

if TYPE_CHECKING:
    from matplotlib.figure import Figure

P = ParamSpec("P")
Measure = Callable[Concatenate[Setup, P], pd.DataFrame]


class Experiment(Generic[P]):
    """One table or figure of a paper, to be called with a Setup and keywords.

    Attributes:
        parameters: each one's default, range and help.
        file: where its recorded runs are, if it has any.
    """

    def __init__(self, measure: Measure[P], presentation: Presentation) -> None:
        functools.update_wrapper(self, measure)
        self._measure, self.presentation = measure, presentation
        self.name, self.title = presentation.name, presentation.title
        self.parameters = declarations(measure)
        self.file = Path(inspect.getfile(measure)).with_name("recorded") / f"{self.name}.json"
        self.__doc__ = self._docstring()

    def __call__(self, setup: Setup, /, *args: P.args, **kwargs: P.kwargs) -> Exhibit:
        if not isinstance(setup, Setup) or args:
            raise InputError(
                f"{self.name} takes a Setup and then keywords, as in {self.name}(Setup('quick'))."
            )
        for name in kwargs.keys() - self.parameters.keys():
            raise unknown(f"{self.name} parameter", name, self.parameters)
        given, checked = {}, {}
        for name, declaration in self.parameters.items():
            value = kwargs.get(name, declaration.default)
            given[name] = value.values[setup.scale] if isinstance(value, Scaled) else value
            checked[name] = declaration.check(name, given[name])
        setup = setup.for_one_exhibit()
        with long_call("sweeping"), ctrl_c_as_stop(interrupt=True):
            runs = cast(Any, self._measure)(setup, **checked)
            Run().check()  # a search that was stopped returns early, as if it had a result
        usage, reuse = setup.usage, ""
        if setup.store is not None and usage.reused:
            reuse = (
                f"Reused {usage.reused:,} of {usage.cells:,} cells from {setup.store.path.name}."
            )
        ours = Measurements(runs, setup.scale, given, usage.tables, dict(library_versions()))
        return Exhibit(self.presentation, {OURS: ours} | self._recorded(), reuse)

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
            "Returns:\n    An Exhibit of this run, beside the recorded and the published values.",
            f"Example:\n    >>> {self.name}{call}.title\n    {self.title!r}",
        ]
        return "\n\n".join(sections)


def exhibit(
    title: str,
    *,
    table: Callable[[Runs], pd.DataFrame] | None = None,
    figure: Callable[[Runs], "Figure"] | None = None,
    formats: Mapping[str, str] | None = None,
    note: str = "",
) -> Callable[[Measure[P]], Experiment[P]]:
    """Make an Experiment of a function that returns runs. Its name is that of its files.

    Args:
        table, figure: what to show of the runs; either or both.
        formats: a pattern such as "{:.1%}" for any of the table's columns.
        note: what a reader needs to know to read it.
    """
    return lambda measure: Experiment(
        measure, Presentation(measure.__name__, title, table, figure, formats or {}, note)
    )
