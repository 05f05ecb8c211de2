"""An exhibit is one table or figure. Its runs are data, and what is shown is drawn from them."""

import functools
import json
import os
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self, cast

import pandas as pd

from fairbench.core.blocks import Block, Footnote, Lead, Table
from fairbench.core.errors import InputError
from fairbench.core.paths import user_path
from fairbench.core.render import as_html, as_text
from fairbench.core.result import plain
from fairbench.experiments.papers.frames import Runs, as_latex, for_reading

if TYPE_CHECKING:
    from matplotlib.figure import Figure

FORMAT_VERSION = 1


@dataclass(frozen=True, eq=False)
class Measurements:
    """Runs, in numbers and text only, and how they were made."""

    runs: pd.DataFrame
    scale: str
    parameters: dict[str, Any]
    tables: dict[str, str]
    versions: dict[str, str]

    def to_json(self) -> str:
        """JSON with a line for each run, and its numbers rounded to six digits."""
        about = {"format_version": FORMAT_VERSION} | vars(self) | {"columns": self.runs.columns}
        del about["runs"]
        rows = plain(list(self.runs.itertuples(index=False, name=None)))
        rows = [[float(f"{v:.6g}") if isinstance(v, float) else v for v in row] for row in rows]
        head = [f"{json.dumps(name)}: {json.dumps(plain(v))},\n" for name, v in about.items()]
        return "{\n" + "".join(head) + '"runs": [\n' + ",\n".join(map(json.dumps, rows)) + "\n]}\n"

    @classmethod
    def read(cls, path: Path) -> Self:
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


@dataclass(frozen=True)
class Presentation:
    """How an exhibit shows its runs. `exhibit` describes the fields."""

    name: str
    title: str
    table: Callable[[Runs], pd.DataFrame] | None
    figure: Callable[[Runs], "Figure"] | None
    formats: Mapping[str, str]
    note: str


class Exhibit:
    """A table or figure: this run's, beside the recorded one at paper scale and the published.

    Args:
        presentation: how to show the runs.
        sources: this run's measurements, the recorded ones, or both.
        reuse: the sentence that says how many cells came from the user's store, if any did.

    Attributes:
        name: of the experiment, and of the files that `save` writes.
        title: the caption.

    Example:
        >>> from fairbench.experiments.papers import justicia
        >>> table = justicia.accuracy.recorded().table
        >>> table.query("verifier == 'exact'")[["source", "DI"]].round(3)
              source     DI
        0   recorded  0.262
        1  published  0.260
    """

    def __init__(
        self, presentation: Presentation, sources: Mapping[str, Measurements], reuse: str = ""
    ) -> None:
        self._shown, self._sources, self._reuse = presentation, sources, reuse
        self.name, self.title = presentation.name, presentation.title

    @property
    def runs(self) -> pd.DataFrame:
        """The measurements behind the exhibit, with their `source`."""
        both = pd.concat(self._runs(), names=["source"])
        return both.reset_index("source").reset_index(drop=True)

    @property
    def table(self) -> pd.DataFrame:
        """The table, in numbers; for a figure that has none, its runs."""
        return self._shown.table(self._runs()) if self._shown.table else self.runs

    def plot(self) -> "Figure":
        """The figure, newly drawn."""
        if self._shown.figure is None:
            raise InputError(f"{self.name} is a table, and has no figure. See its .table.")
        return self._shown.figure(self._runs())

    def to_latex(self) -> str:
        """The table as a `tabular`, for a document that loads the package booktabs.

        Comments above it have the title, the parameters and the rows.
        """
        lines = "\n".join([self.title, *self._remarks()]).splitlines()
        comments = "".join(f"% {line}\n" for line in lines)
        return comments + as_latex(for_reading(self.table, self._shown.formats))

    def save(self, folder: str | os.PathLike[str]) -> list[Path]:
        """Write a table as CSV and LaTeX, a figure as CSV, PNG and PDF, and the runs as JSON."""
        texts = {"csv": self.table.to_csv(index=False, lineterminator="\n")}
        if self._shown.table:
            texts["tex"] = self.to_latex()
        texts["json"] = next(iter(self._sources.values())).to_json()
        writers: dict[str, Callable[[Path], object]] = {
            kind: functools.partial(Path.write_text, data=text, encoding="utf-8")
            for kind, text in texts.items()
        }
        if self._shown.figure:
            figure = self.plot()
            for kind in ("png", "pdf"):
                writers[kind] = functools.partial(figure.savefig, format=kind, dpi=200)
        return [_write(user_path(folder) / f"{self.name}.{k}", writers[k]) for k in writers]

    def _runs(self) -> Runs:
        return {source: made.runs.copy() for source, made in self._sources.items()}

    def blocks(self) -> list[Block]:
        blocks: list[Block] = [Lead(self.title)]
        if self._shown.table:
            blocks.append(Table("", for_reading(self.table, self._shown.formats)))
        return blocks

    def _remarks(self) -> list[str]:
        made = [f"{source.capitalize()}: {how}" for source, how in self._sources.items()]
        return list(filter(None, [self._shown.note, *made, self._reuse]))

    def __repr__(self) -> str:
        return as_text([*self.blocks(), *self._remarks()])

    def _ipython_display_(self) -> None:
        from IPython.display import publish_display_data

        publish: Callable[..., None] = publish_display_data
        remarks = as_html(map(Footnote, self._remarks()))
        publish({"text/html": as_html(self.blocks()), "text/plain": as_text(self.blocks())})
        if self._shown.figure:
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
