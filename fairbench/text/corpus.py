"""Texts with their labels: the bundled reviews, or the user's own."""

import hashlib
import os
from collections.abc import Iterable, Iterator, Mapping, Set
from functools import cached_property
from pathlib import Path
from typing import Annotated, Any, Self

import numpy as np
import pandas as pd

from fairbench.core.errors import InputError, listing, show
from fairbench.core.messages import Parameter
from fairbench.core.paths import user_path
from fairbench.core.ranges import Choice, Seed
from fairbench.core.run import long_call
from fairbench.core.settings import checked
from fairbench.core.wording import plural
from fairbench.resources import data_path
from fairbench.tables.alignment import aligned
from fairbench.tables.reading import is_table, read_table
from fairbench.tables.splitting import HeldShare, held_out

MOST_CHARACTERS = 100_000
BUNDLED = {"imdb": "imdb-sample.csv.gz", "sst": "review-sentences.csv.gz"}
_NOTES = {
    "imdb": "These are from a sample of 4,000 IMDB reviews.",
    "sst": "These are Rotten Tomatoes sentences, on which SST was built, not SST-2 itself.",
}
_PATH = Parameter("path")
_TEXT_COLUMNS, _LABEL_COLUMNS = ("text", "sentence", "review"), ("label", "sentiment")


class Corpus:
    """Texts, and labels for those who train on them. A missing text counts as an empty one.

    Args:
        texts: a list or a Series of strings.
        labels: one for each text: by index if both are Series, and otherwise in their order.

    Attributes:
        texts, labels: Series under the index that `texts` came with. `labels` may be None.

    Example:
        >>> Corpus(["a fine film", "a dull film"], [1, 0]).split(0.5)
        (Corpus(1 text, with labels), Corpus(1 text, with labels))
    """

    def __init__(self, texts: Iterable[str], labels: Iterable[Any] | None = None) -> None:
        self.texts = _as_series(texts)
        self.labels = None
        self.notes: tuple[str, ...] = ()
        if labels is not None:
            if isinstance(labels, pd.DataFrame | Mapping | Set):
                raise InputError(
                    f"Pass labels as a list or a Series, not a {type(labels).__name__}."
                )
            if isinstance(texts, pd.Series):
                labels = aligned(labels, texts.index, "The Series of labels")
            values = list(labels) if np.iterable(labels) and not isinstance(labels, str) else []
            if len(values) != len(self):
                raise InputError(
                    f"There are {len(values):,} labels for {len(self):,} texts. Give one for each."
                )
            self.labels = pd.Series(values, index=self.texts.index, name="label")

    def __len__(self) -> int:
        return len(self.texts)

    def __iter__(self) -> Iterator[str]:
        yield from self.texts

    def __repr__(self) -> str:
        labels = "no labels" if self.labels is None else "with labels"
        return f"Corpus({plural(len(self), 'text')}, {labels})"

    @cached_property
    def hash(self) -> str:
        """A fingerprint of the texts, in their order."""
        return hashlib.sha256(ascii(self.texts.tolist()).encode()).hexdigest()[:16]

    @checked
    def split(self, test_size: HeldShare = 0.3, seed: Seed = 0) -> tuple[Self, Self]:
        """Training and test texts, each label in proportion. `test_size` is the test share."""
        test = held_out(len(self), self.labels, test_size, seed)
        return self._part(~test), self._part(test)

    def _part(self, mask: np.ndarray[Any, Any]) -> Self:
        part = type(self)(self.texts[mask], None if self.labels is None else self.labels[mask])
        part.notes = self.notes
        return part


def _as_series(texts: Any) -> pd.Series:
    if isinstance(texts, pd.DataFrame):
        raise InputError("Pass the column that holds the texts, as in frame['text'].")
    if isinstance(texts, str | bytes | Mapping | Set) or not np.iterable(texts):
        raise InputError(f"Pass a list or a Series of strings, not a {type(texts).__name__}.")
    values = list(texts)
    if not values:
        raise InputError("There are no texts. Pass a list of strings.")
    for number, text in enumerate(values):
        if not isinstance(text, str) and not (pd.api.types.is_scalar(text) and pd.isna(text)):
            raise InputError(f"Text {number} is a {type(text).__name__}. Pass strings.")
        if isinstance(text, str) and len(text) > MOST_CHARACTERS:
            raise InputError(
                f"Text {number} has {len(text):,} characters, and the limit is "
                f"{MOST_CHARACTERS:,}. Cut it to what the model reads, or split it."
            )
    strings = [str(text) if isinstance(text, str) else "" for text in values]
    index = texts.index if isinstance(texts, pd.Series) else None
    try:
        return pd.Series(strings, index=index, name="text")
    except UnicodeEncodeError as error:
        raise InputError(f"A text is not valid Unicode ({error.reason}). Decode it anew.") from None


def corpus_of(texts: Corpus | Iterable[str]) -> Corpus:
    """A Corpus as it is, and other texts as one."""
    return texts if isinstance(texts, Corpus) else Corpus(texts)


@long_call("loading the texts")
@checked
def load(
    name: Annotated[str, Choice(*BUNDLED, noun="corpus")],
    *,
    path: str | os.PathLike[str] | None = None,
    **options: Any,
) -> Corpus:
    """Load film reviews, labeled 1 where positive and 0 where negative.

    Args:
        name: imdb, a sample of whole reviews; or sst, the sentences that SST was built on.
        path: your copy of the full data. It is a table with a column text, sentence or review and
            a column label or sentiment; or a folder with pos/ and neg/, such as aclImdb/train.
        options: how to read such a table, as for `fb.read_table`.

    Returns:
        The reviews as a `Corpus`.

    Example:
        >>> load("sst")
        Corpus(8,530 texts, with labels)
    """
    if path is None:
        if options:
            raise InputError(
                f"{listing(options)} is for reading a file. Name one with ", _PATH, "."
            )
        frame = pd.read_csv(data_path(BUNDLED[name]))
        corpus = Corpus(frame["text"], frame["label"])
        corpus.notes = (_NOTES[name],)
        return corpus
    if (
        isinstance(path, str | os.PathLike)
        and (folder := user_path(path)).is_dir()
        and not is_table(folder)
    ):
        return _from_folder(folder)
    frame = read_table(path, **options).rename(columns=lambda column: str(column).lower())
    texts, labels = _column(frame, _TEXT_COLUMNS), _column(frame, _LABEL_COLUMNS)
    if set(labels.dropna()) <= {"positive", "negative"}:
        labels = labels.map({"positive": 1, "negative": 0})
    return Corpus(texts, labels)


def _column(frame: pd.DataFrame, names: tuple[str, ...]) -> pd.Series:
    for name in names:
        if name in frame.columns:
            return frame[name]
    raise InputError(
        f"The file has none of the columns {listing(names)}, only {listing(frame.columns)}. "
        "Read it yourself, and pass its columns to fb.text.Corpus(texts, labels)."
    )


def _from_folder(folder: Path) -> Corpus:
    files = [file for part in ("neg", "pos") for file in sorted((folder / part).glob("*.txt"))]
    if not files:
        raise InputError(
            f"{show(str(folder))} has no .txt files in pos/ or neg/. "
            "Name aclImdb/train, or a table."
        )
    texts = [file.read_text(encoding="utf-8", errors="replace") for file in files]
    return Corpus(texts, [int(file.parent.name == "pos") for file in files])
