"""The kinds of population: who the rates are about."""

from typing import NamedTuple


class PopulationKind(NamedTuple):
    """How a kind of population is described, and whether a group's columns are independent."""

    people: str
    formula: str
    independent: bool


POPULATIONS = {
    "rows": PopulationKind(
        "people sampled from the table's rows",
        "P(x) is the same for each of the group's rows",
        independent=False,
    ),
    "pooled": PopulationKind(
        "people drawn column by column from the whole table",
        "P(x) = P(x₁) · P(x₂) · … · P(xₙ), each column as in the whole table",
        independent=True,
    ),
    "independent": PopulationKind(
        "people drawn column by column from their group's rows",
        "P(x) = P(x₁ | group) · P(x₂ | group) · … · P(xₙ | group)",
        independent=True,
    ),
    "network": PopulationKind(
        "people drawn from a network fitted to their group's rows",
        "P(x) = P(x₁ | group) · P(x₂ | its parent, group) · … · P(xₙ | its parent, group)",
        independent=False,
    ),
    "stated": PopulationKind(
        "people drawn from the stated distributions",
        "P(x) = P(x₁ | group) · P(x₂ | group) · … · P(xₙ | group), as stated",
        independent=True,
    ),
}
INDEPENDENT = tuple(name for name, kind in POPULATIONS.items() if kind.independent)
