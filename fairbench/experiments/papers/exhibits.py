"""An exhibit is one table or figure. Its runs are data, and what is shown is drawn from them."""

import functools
import inspect
import json
import os
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any, Concatenate, Generic, ParamSpec, TypeVar, cast

import pandas as pd

from fairbench.core.blocks import Block, Lead, Table
from fairbench.core.errors import InputError, unknown
from fairbench.core.paths import user_path
from fairbench.core.render import as_html, as_text
from fairbench.core.result import library_versions, plain
from fairbench.experiments.papers.frames import OURS, RECORDED, Runs, as_latex, for_reading
from fairbench.experiments.papers.setups import Setup
from fairbench.experiments.workers import Interruption

if TYPE_CHECKING:
    from matplotlib.figure import Figure

P = ParamSpec("P")
T = TypeVar("T")

FORMAT_VERSION = 1


@dataclass(frozen=True)
class _Scaled:
    values: dict[str, Any]

    def __repr__(self) -> str:
        return f"<{', '.join(f'{scale}: {value!r}' for scale, value in self.values.items())}>"


def scaled(*, tiny: T, quick: T, paper: T) -> T:
    """A parameter's default that depends on the scale."""
    return cast(T, _Scaled({"tiny": tiny, "quick": quick, "paper": paper}))


@dataclass(frozen=True, eq=False)
class Record:
    """Runs, in numbers and text only, and how they were made."""

    runs: pd.DataFrame
    scale: str
    parameters: dict[str, Any]
    tables: dict[str, str]
    versions: dict[str, str]

    def to_json(self) -> str:
        """The record with a line for each run, and its numbers rounded to six digits."""
        about = {"format_version": FORMAT_VERSION} | vars(self) | {"columns": self.runs.columns}
        del about["runs"]
        rows = plain(list(self.runs.itertuples(index=False, name=None)))
        rows = [[float(f"{v:.6g}") if isinstance(v, float) else v for v in row] for row in rows]
        head = [f"{json.dumps(name)}: {json.dumps(plain(v))},\n" for name, v in about.items()]
        return "{\n" + "".join(head) + '"runs": [\n' + ",\n".join(map(json.dumps, rows)) + "\n]}\n"

    @classmethod
    def read(cls, path: Path) -> "Record":
        """What `to_json` wrote."""
        kept = json.loads(path.read_text(encoding="utf-8"))
        if kept.pop("format_version") != FORMAT_VERSION:
            raise InputError(f"{path} was written by another version of fairbench. Install anew.")
        runs = pd.DataFrame(kept.pop("runs"), columns=kept.pop("columns"))
        for name, column in runs.items():  # JSON has no infinity, so it was written as text
            texts = {value for value in column if isinstance(value, str)}
            if column.isna().all() or (texts and texts <= {"inf", "-inf"}):
                runs[name] = column.astype(float)
        return cls(runs, **kept)

    def __str__(self) -> str:
        parameters = ", ".join(f"{name}={value}" for name, value in plain(self.parameters).items())
        tables = "; ".join(f"{name}: {rows}" for name, rows in self.tables.items())
        return ". ".join(filter(None, [f"{self.scale} scale", parameters, tables])) + "."


@dataclass(frozen=True, kw_only=True)
class View:
    """How an exhibit shows its runs."""

    name: str
    title: str
    table: Callable[[Runs], pd.DataFrame] | None = None
    figure: Callable[[Runs], "Figure"] | None = None
    formats: Mapping[str, str] = field(default_factory=dict)
    note: str = ""


class Exhibit:
    """A table or figure: this run's, beside the recorded one at paper scale and the published."""

    def __init__(self, view: View, records: Mapping[str, Record]) -> None:
        self._view, self._records = view, records
        self.name, self.title = view.name, view.title

    @property
    def runs(self) -> pd.DataFrame:
        """The measurements behind the exhibit, with their `source`."""
        both = pd.concat(self._runs(), names=["source"])
        return both.reset_index("source").reset_index(drop=True)

    @property
    def table(self) -> pd.DataFrame:
        """The table, in numbers; for a figure that has none, its runs."""
        return self._view.table(self._runs()) if self._view.table else self.runs

    def plot(self) -> "Figure":
        """The figure, newly drawn."""
        if self._view.figure is None:
            raise InputError(f"{self.name} is a table, and has no figure. See its .table.")
        return self._view.figure(self._runs())

    def to_latex(self) -> str:
        """The table as a `tabular`, for a document that loads the package booktabs.

        Comments above it have the title, the parameters and the rows.
        """
        lines = "\n".join([self.title, *self._remarks()]).splitlines()
        comments = "".join(f"% {line}\n" for line in lines)
        return comments + as_latex(for_reading(self.table, self._view.formats))

    def save(self, folder: str | os.PathLike[str]) -> list[Path]:
        """Write a table as CSV and LaTeX, a figure as CSV, PNG and PDF, and the runs as JSON."""
        texts = {"csv": self.table.to_csv(index=False, lineterminator="\n")}
        if self._view.table:
            texts["tex"] = self.to_latex()
        texts["json"] = next(iter(self._records.values())).to_json()
        writers: dict[str, Callable[[Path], object]] = {
            kind: functools.partial(Path.write_text, data=text, encoding="utf-8")
            for kind, text in texts.items()
        }
        if self._view.figure:
            figure = self.plot()
            for kind in ("png", "pdf"):
                writers[kind] = functools.partial(figure.savefig, format=kind, dpi=200)
        return [_write(user_path(folder) / f"{self.name}.{k}", writers[k]) for k in writers]

    def _runs(self) -> Runs:
        return {source: record.runs.copy() for source, record in self._records.items()}

    def blocks(self) -> list[Block]:
        blocks: list[Block] = [Lead(self.title)]
        if self._view.table:
            blocks.append(Table("", for_reading(self.table, self._view.formats)))
        return blocks

    def _remarks(self) -> list[str]:
        made = [f"{source.capitalize()}: {record}" for source, record in self._records.items()]
        return [self._view.note, *made] if self._view.note else made

    def __repr__(self) -> str:
        return as_text([*self.blocks(), *self._remarks()])

    def _ipython_display_(self) -> None:
        from IPython.display import publish_display_data

        publish: Callable[..., None] = publish_display_data
        remarks = f'<div style="font-size: 0.85em; opacity: 0.8">{as_html(self._remarks())}</div>'
        publish({"text/html": as_html(self.blocks()), "text/plain": as_text(self.blocks())})
        if self._view.figure:
            picture = cast(Any, self.plot())._repr_png_()
            publish({"image/png": picture, "text/plain": self.title}, {"alt": self.title})
        publish({"text/html": remarks, "text/plain": as_text(self._remarks())})


def _write(path: Path, write: Callable[[Path], object]) -> Path:
    """Write beside `path` and then rename, so that Ctrl-C leaves no half of a file."""
    partial = path.with_name(f".{path.name}.partial")
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        try:
            write(partial)
            partial.replace(path)
        finally:
            partial.unlink(missing_ok=True)
    except OSError as error:
        raise InputError(f"Cannot write {path}: {error.strerror}. Choose another folder.") from None
    return path


class Experiment(Generic[P]):
    """A function from a Setup and parameters to runs, made to return an Exhibit."""

    def __init__(self, measure: Callable[Concatenate[Setup, P], pd.DataFrame], view: View) -> None:
        functools.update_wrapper(self, measure)
        _, *self._declared = inspect.signature(measure).parameters.values()
        defaults = "".join(f"\n    {own.name}={own.default!r}" for own in self._declared)
        self.__doc__ = f"{inspect.getdoc(measure)}\n\nIt takes a Setup, and then:{defaults}"
        self._measure, self._view = measure, view
        self._file = Path(inspect.getfile(measure)).with_name("recorded") / f"{view.name}.json"
        self.name, self.title = view.name, view.title

    def __call__(self, setup: Setup, /, *args: P.args, **kwargs: P.kwargs) -> Exhibit:
        if not isinstance(setup, Setup) or args:
            raise InputError(
                f"{self.name} takes a Setup and then keywords, as in {self.name}(Setup('quick'))."
            )
        parameters = {parameter.name: parameter.default for parameter in self._declared}
        for name in kwargs.keys() - parameters.keys():
            raise unknown(f"{self.name} parameter", name, parameters)
        parameters = {
            name: value.values[setup.scale] if isinstance(value, _Scaled) else value
            for name, value in (parameters | kwargs).items()
        }
        own, stop = setup._for_one_exhibit(), Interruption()
        with stop.noticed():
            runs = cast(Any, self._measure)(own, **parameters)
        if stop:  # a search answers Stop by returning early, which would pass for a result
            raise KeyboardInterrupt
        ours = Record(runs, setup.scale, parameters, own._used, dict(library_versions()))
        return Exhibit(self._view, {OURS: ours} | self._recorded())

    def recorded(self) -> Exhibit:
        """The exhibit from the recorded runs at paper scale alone. Nothing is run."""
        if not (records := self._recorded()):
            raise InputError(f"{self.name} has no recorded runs. Call it with a Setup.")
        return Exhibit(self._view, records)

    def _recorded(self) -> dict[str, Record]:
        return {RECORDED: Record.read(self._file)} if self._file.exists() else {}

    def __repr__(self) -> str:
        return f"<{self.name}: {self.title}>"


def exhibit(
    title: str,
    *,
    table: Callable[[Runs], pd.DataFrame] | None = None,
    figure: Callable[[Runs], "Figure"] | None = None,
    formats: Mapping[str, str] | None = None,
    note: str = "",
) -> Callable[[Callable[Concatenate[Setup, P], pd.DataFrame]], Experiment[P]]:
    """Make an Experiment of a function that returns runs. Its name is that of its files.

    Args:
        table, figure: what to show of the runs; either or both.
        formats: a pattern such as "{:.1%}" for any of the table's columns.
        note: what a reader needs to know to read it.
    """

    def make(measure: Callable[Concatenate[Setup, P], pd.DataFrame]) -> Experiment[P]:
        shown: dict[str, Any] = {"table": table, "figure": figure, "formats": formats or {}}
        return Experiment(measure, View(name=measure.__name__, title=title, note=note, **shown))

    return make
