"""The pieces in which a result says what it found, whatever then renders them."""

from dataclasses import dataclass

import pandas as pd


@dataclass(frozen=True)
class Heading:
    """The name of a part."""

    text: str


@dataclass(frozen=True)
class Lead:
    """The sentence that states a finding."""

    text: str


@dataclass(frozen=True)
class Table:
    """A table of a few rows. Its index is not shown."""

    title: str
    frame: pd.DataFrame


Block = Heading | Lead | Table | str
