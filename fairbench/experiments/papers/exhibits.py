"""An exhibit is one table or figure. Its runs are data, and what is shown is drawn from them."""

import functools
import json
import os
import textwrap
from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass
from itertools import product
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self, cast

import pandas as pd

from fairbench.core.blocks import Block, Caution, Footnote, Lead, PageTable, Table
from fairbench.core.errors import InputError
from fairbench.core.paths import user_path
from fairbench.core.render import as_html, as_text
from fairbench.core.result import plain
from fairbench.core.wording import series
from fairbench.experiments.papers.frames import (
    EARLIER,
    OURS,
    PUBLISHED,
    RECORDED,
    Runs,
    as_latex,
    for_reading,
    in_bands,
    keys_of,
)
from fairbench.experiments.papers.reruns import Measure, judged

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
        try:
            kept = json.loads(path.read_text(encoding="utf-8"))
            if (version := kept.pop("format_version")) == FORMAT_VERSION:
                runs = pd.DataFrame(kept.pop("runs"), columns=kept.pop("columns"))
        except (OSError, ValueError, LookupError, TypeError, AttributeError):
            raise InputError(
                f"{path} holds no exhibit's runs. Move it, or choose another folder."
            ) from None
        if version != FORMAT_VERSION:
            raise InputError(f"{path} was written by a later version. Upgrade fairbench.")
        for name, column in runs.items():  # JSON has no infinity, so it was written as text
            texts = {value for value in column if isinstance(value, str)}
            if column.isna().all() or (texts and texts <= {"inf", "-inf"}):
                runs[name] = column.astype(float)
        return cls(runs, **kept)

    def changes(self, other: "Measurements") -> dict[str, tuple[Any, Any]]:
        """For each parameter that both have and that differs: the other's value, and this one's."""
        theirs, ours = plain(other.parameters), plain(self.parameters)
        return {k: (theirs[k], ours[k]) for k in ours if k in theirs and theirs[k] != ours[k]}

    def resized(self, other: "Measurements") -> dict[str, tuple[str, str]]:
        """Likewise for each table whose number of rows differs."""
        theirs, ours = (
            {k: v.partition(" rows")[0] for k, v in each.tables.items()} for each in (other, self)
        )
        return {k: (theirs[k], ours[k]) for k in ours if k in theirs and theirs[k] != ours[k]}

    def repeats(self, other: "Measurements") -> bool:
        """Whether both are of the same experiment, whatever they measured."""
        made = [(each.scale, plain(each.parameters)) for each in (self, other)]
        return made[0] == made[1] and self.tables == other.tables

    def described(self, after: "Measurements | None" = None) -> str:
        """The scale, parameters and rows, without those that were just stated for `after`."""
        said = after._stated() if after else []  # noqa: SLF001
        new = [each for each in self._stated() if each not in said]
        rest = "Otherwise as above" if new != self._stated() else ""
        return ". ".join(filter(None, [f"{self.scale} scale", "; ".join(new), rest])) + "."

    def _stated(self) -> list[str]:
        parameters = [f"{name}={value}" for name, value in plain(self.parameters).items()]
        return parameters + [f"{name}: {rows}" for name, rows in self.tables.items()]


@dataclass(frozen=True)
class Presentation:
    """How an exhibit shows its runs. `exhibit` describes the fields."""

    name: str
    title: str
    table: Callable[[Runs], pd.DataFrame] | None
    figure: Callable[[Runs], "Figure"] | None
    formats: Mapping[str, str]
    note: str
    measure: Measure | None
    blanks: Mapping[str, str]
    paper_has: Mapping[str, Any]


class Exhibit:
    """A table or figure: this run's, beside the earlier run, the recorded one and the published.

    Args:
        presentation: how to show the runs.
        sources: any of this run's measurements, the earlier run's and the recorded ones.
        reuse: the sentence that says how many cells came from the user's store, if any did.
        selecting: the parameters that only choose rows or seeds, and so leave values comparable.

    Attributes:
        name: of the experiment, and of the files that `save` writes.
        title: the caption.
        has_figure: whether it can be plotted.

    Example:
        >>> from fairbench.experiments.papers import justicia
        >>> table = justicia.accuracy.recorded().table
        >>> table.query("verifier == 'exact'")[["source", "DI"]].round(3)
              source     DI
        0   recorded  0.262
        1  published  0.260
    """

    def __init__(
        self,
        presentation: Presentation,
        sources: Mapping[str, Measurements],
        reuse: str = "",
        selecting: Collection[str] = (),
    ) -> None:
        self._shown, self._sources, self._reuse = presentation, sources, reuse
        self.name, self.title = presentation.name, presentation.title
        self.has_figure = presentation.figure is not None
        self._selecting = selecting
        ours, recorded = sources.get(OURS), sources.get(RECORDED)
        self._changed = self._since_recording(ours) if ours and recorded else {}
        self._resized = ours.resized(recorded) if ours and recorded else {}
        self._unlike_paper = any(
            (name, now) not in presentation.paper_has.items()
            for name, (_, now) in self._changed.items()
        )

    @property
    def runs(self) -> pd.DataFrame:
        """The measurements behind the exhibit, with their `source`."""
        both = pd.concat(self._runs(), names=["source"])
        return both.reset_index("source").reset_index(drop=True)

    @property
    def measurements(self) -> Measurements:
        """The first source's runs, with their scale, parameters, rows and versions."""
        return next(iter(self._sources.values()))

    @property
    def table(self) -> pd.DataFrame:
        """The table, in numbers; for a figure that has none, its runs."""
        return self._shown.table(self._runs()) if self._shown.table else self.runs

    def plot(self) -> "Figure":
        """The figure, newly drawn."""
        if self._shown.figure is None:
            raise InputError(f"{self.name} is a table, and has no figure. See its .table.")
        figure = self._shown.figure(self._runs())
        if caveat := self._caveat():  # so that it stays with a saved picture
            lines = textwrap.fill(caveat.removeprefix("* "), int(15 * figure.get_figwidth()))
            figure.supxlabel(lines, size=8, parse_math=False)
        return figure

    def to_latex(self) -> str:
        """The table as a `tabular`, for a document that loads the package booktabs.

        Comments above it have the title, the parameters and the rows.
        """
        lines = "\n".join(filter(None, [self.title, self._caveat(), *self._remarks()])).splitlines()
        comments = "".join(f"% {line}\n" for line in lines)
        return comments + as_latex(self._readable(self.table))

    def save(self, folder: str | os.PathLike[str], name: str | None = None) -> list[Path]:
        """Write a table as CSV and LaTeX, a figure as CSV, PNG and PDF, and the runs as JSON.

        The files have the exhibit's name, unless another `name` is given.
        """
        texts = {"csv": self.table.to_csv(index=False, lineterminator="\n")}
        if self._shown.table:
            texts["tex"] = self.to_latex()
        texts["json"] = self.measurements.to_json()
        writers: dict[str, Callable[[Path], object]] = {
            kind: functools.partial(Path.write_text, data=text, encoding="utf-8")
            for kind, text in texts.items()
        }
        if self._shown.figure:
            figure = self.plot()
            for kind in ("png", "pdf"):
                writers[kind] = functools.partial(figure.savefig, format=kind, dpi=200)
        return [_write(user_path(folder) / f"{name or self.name}.{k}", writers[k]) for k in writers]

    def _runs(self) -> Runs:
        return {source: made.runs.copy() for source, made in self._sources.items()}

    def _since_recording(self, run: Measurements) -> dict[str, tuple[Any, Any]]:
        """The parameters that make a run another experiment than the recorded one."""
        changes = run.changes(self._sources[RECORDED])
        return {name: pair for name, pair in changes.items() if name not in self._selecting}

    def _readable(self, table: pd.DataFrame) -> pd.DataFrame:
        """The table as text, with an asterisk on each value that is not comparable with ours."""
        resized = self._resized_lines(table)
        unlike = {RECORDED: resized | bool(self._changed), PUBLISHED: resized | self._unlike_paper}
        return for_reading(table, self._shown.formats, self._shown.blanks, unlike)

    def _resized_lines(self, table: pd.DataFrame) -> pd.Series:
        """The lines that rest on a data set whose size differs from the recording's."""
        named = pd.Series(False, table.index)
        for name, key in product(self._resized, keys_of(table)):
            named |= table[key].astype(str).str.contains(name.split("-")[0], regex=False)
        every_set = len(self._resized) == len(self.measurements.tables)
        # Lines that name no data set are means over all of them.
        return named | (bool(self._resized) and (every_set or not named.any()))

    def _caveat(self) -> str:
        """Why the recorded and published values are not those of this run's experiment."""
        reasons = [f"{name}={was} (here {now})" for name, (was, now) in self._changed.items()]
        reasons += [
            f"{was} rows of {name} (here {now})" for name, (was, now) in self._resized.items()
        ]
        if not reasons:
            return ""
        unlike = "values are not comparable with this run"
        if self._unlike_paper:
            text = f"Recorded and published {unlike}"
        elif not self._changed:
            text = f"Recorded and published {unlike} on {series(self._resized)}"
        else:
            text = f"Recorded {unlike}, which has the paper's own settings"
            text += f", nor are the published on {series(self._resized)}" if self._resized else ""
        text = f"* {text}. The recording has {series(reasons)}."
        tiny = self.measurements.scale == "tiny"
        return f"{text} The tiny scale only shows that the code runs." if tiny else text

    def _rerun(self) -> list[Block]:
        """What changed since the earlier run, and what came of it."""
        if EARLIER not in self._sources:
            return []
        earlier, ours, measure = self._sources[EARLIER], self._sources[OURS], self._shown.measure
        changes = ours.changes(earlier)
        changes |= {f"rows of {name}": pair for name, pair in ours.resized(earlier).items()}
        changed = "; ".join(f"{name} from {was} to {now}" for name, (was, now) in changes.items())
        blocks: list[Block] = [
            f"Changed since the earlier run: {changed or 'the scale or a file'}."
        ]
        if measure is not None:
            runs, recorded = [earlier.runs, ours.runs], self._sources.get(RECORDED)
            # A few seeds say little of the spread. A recording of either experiment adds to it.
            if recorded and any(
                not self._since_recording(run) and not run.resized(recorded)
                for run in (earlier, ours)
            ):
                runs.append(recorded.runs)
            blocks += judged(measure, runs, self._shown.formats.get(measure.column))
        return blocks

    def blocks(self, *, banded: bool = False) -> list[Block]:
        """What stands above the figure. `banded` cuts a wide table up, for a terminal."""
        blocks: list[Block] = [Lead(self.title), *self._rerun()]
        if self._shown.table:
            table = self.table
            shown = self._readable(table)
            blocks += [Caution(caveat)] if (caveat := self._caveat()) else []
            blocks += (
                [Table("", part) for part in in_bands(shown, keys_of(table))]
                if banded
                else [PageTable("", shown)]
            )
        return blocks

    def footnotes(self) -> list[Block]:
        """What stands below the figure: how to read it, and how each source's runs were made."""
        return list(map(Footnote, self._remarks()))

    def _remarks(self) -> list[str]:
        made = [
            f"{source.capitalize()}: {how.described(self.measurements if place else None)}"
            for place, (source, how) in enumerate(self._sources.items())
        ]
        return list(filter(None, [self._shown.note, *made, self._reuse]))

    def __repr__(self) -> str:
        return as_text([*self.blocks(banded=True), *self._remarks()])

    def _ipython_display_(self) -> None:
        from IPython.display import publish_display_data

        publish: Callable[..., None] = publish_display_data
        publish(
            {"text/html": as_html(self.blocks()), "text/plain": as_text(self.blocks(banded=True))}
        )
        if self._shown.figure:
            picture = cast(Any, self.plot())._repr_png_()
            publish({"image/png": picture, "text/plain": self.title}, {"alt": self.title})
        publish({"text/html": as_html(self.footnotes()), "text/plain": as_text(self._remarks())})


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
