"""The kinds of population: who the rates are about."""

from typing import NamedTuple


class PopulationKind(NamedTuple):
    """A kind of population in words, and as a formula."""

    people: str
    formula: str


POPULATIONS = {
    "rows": PopulationKind(
        "people sampled from the table's rows",
        "P(x) is the same for each of the group's rows",
    ),
    "pooled": PopulationKind(
        "people drawn column by column from the whole table",
        "P(x) = P(x₁) · P(x₂) · … · P(xₙ), each column as in the whole table",
    ),
    "independent": PopulationKind(
        "people drawn column by column from their group's rows",
        "P(x) = P(x₁ | group) · P(x₂ | group) · … · P(xₙ | group)",
    ),
    "network": PopulationKind(
        "people drawn from a network fitted to their group's rows",
        "P(x) = P(x₁ | group) · P(x₂ | its parent, group) · … · P(xₙ | its parent, group)",
    ),
    "stated": PopulationKind(
        "people drawn from the stated distributions",
        "P(x) = P(x₁ | group) · P(x₂ | group) · … · P(xₙ | group), as stated",
    ),
}
INDEPENDENT = ("pooled", "independent", "stated")  # columns are independent within a group
FROM_OWN_ROWS = ("rows", "independent", "network")  # a group's rate rests on its own rows alone
