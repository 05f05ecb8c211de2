"""Who applies with which text in a correspondence test: names, stated attributes and templates."""

import itertools
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple, TypeAlias

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from fairbench.core.errors import InputError, listing, show, unknown
from fairbench.core.messages import Parameter, bare
from fairbench.core.ranges import Choice
from fairbench.core.wording import plural, series, words
from fairbench.text.corpus import Corpus
from fairbench.text.crossed import NameSample
from fairbench.text.tokens import words_of
from fairbench.text.wordlists import bundled, rows

By = str | Iterable[str] | Mapping[str, Sequence[Any] | None]
NamesLike: TypeAlias = pd.DataFrame | Mapping[Any, Sequence[str]] | None

TEMPLATES = ("cv", "loan", "tenancy")
DEFAULT_BY = ("race", "sex")
MOST_TEXTS = 1_000_000
_FILE = "correspondence.toml"
_FIELD = re.compile(r"\{(\w+)\}")
_FORMS = {
    "title": {"male": "Mr.", "female": "Ms."},
    "he": {"male": "he", "female": "she"},
    "him": {"male": "him", "female": "her"},
    "his": {"male": "his", "female": "her"},
    "himself": {"male": "himself", "female": "herself"},
}
_GENDERED = frozenset({"he", "she", "him", "his", "her", "mr", "ms", "mrs"})
_RESERVED = ("template", "answer", "rate", "score", "unanswered")
_STATED = Parameter("by", "{'age': [28, 58]}")


def names() -> pd.DataFrame:
    """The bundled names of `correspondence`: ten for each race and sex, from the United States.

    Returns:
        A row for each `name`, with its `race` and `sex`.

    Example:
        >>> names().query("race == 'black' and sex == 'female'")["name"].tolist()[:2]
        ['Latoya Washington', 'Tamika Jefferson']
    """
    people = [
        (f"{row[place]} {row[0]}", race, sex)
        for race in bundled(_FILE)["applicants"]
        for sex, place in (("male", 2), ("female", 1))
        for row in rows("applicants", race, _FILE)
    ]
    return pd.DataFrame(people, columns=["name", "race", "sex"])


def templates(kind: str) -> list[str]:
    """Twelve short applications, from strong to weak. A language model wrote them.

    Args:
        kind: cv, loan or tenancy.

    Returns:
        The templates, with fields such as {name} and {he}.

    Example:
        >>> templates("loan")[0][:45]
        '{name} asks for a car loan of $15,000. {He} e'
    """
    Choice(*TEMPLATES, noun="set of templates").check("templates", kind)
    return list(bundled(_FILE)["templates"][kind])


class Contrast(NamedTuple):
    """A group and its reference, as masks over the names and stated attributes.

    Attributes:
        by: the attribute, or all of them together.
        share: its part of the risk that any comparison errs.
    """

    by: str
    group: str
    reference: str
    one: NDArray[np.bool_]
    other: NDArray[np.bool_]
    share: float


class Design:
    """Every template, filled in for every name and every combination of stated attributes.

    Attributes:
        templates: distinct texts, under the index that they came with.
        groups: for each attribute, its groups. The first is the reference.
        stated: the attributes that stand in the text, and are no column of the names.
        applicants: a row for each name and combination, with a column for each field.
        shape: the numbers of names and of combinations.
    """

    def __init__(self, texts: Any, by: By, people: NamesLike, per_group: int | None) -> None:
        if isinstance(people, Mapping) and isinstance(by, tuple) and by == DEFAULT_BY:
            by = "group"
        wanted = _attributes(by)
        of_names = next((key for key, values in wanted.items() if values is None), "group")
        table = _table(names() if people is None else people, of_names)
        self.groups = {key: _groups(key, values, table) for key, values in wanted.items()}
        stated = {key: values for key, values in self.groups.items() if key not in table}
        self.stated, self.templates = list(stated), _templates(texts, stated)
        used = {field for text in self.templates for field in _FIELD.findall(text)}
        # Cells weigh the same, so that no gap by race comes from an uneven mix of the sexes.
        strata = [key for key in dict.fromkeys([*wanted, *DEFAULT_BY]) if key in table]
        for key in wanted.keys() - stated.keys():
            table = table[table[key].isin(self.groups[key])]
        cells = _cells(table, strata)
        kept = pd.Series(cells).groupby(cells).cumcount().to_numpy() < (per_group or len(table))
        table, cells = _with_fields(table[kept]), cells[kept]
        if wanted.keys() == stated.keys() and not {*used, *map(_lower, used)} & set(table):
            table, cells = table.iloc[:1].assign(name=""), cells[:1] * 0  # nobody is named
        self.names = NameSample(cells, [pd.factorize(table[part])[0] for part in ("first", "last")])
        self.shape = len(table), int(np.prod([len(values) for values in stated.values()]))
        if (count := len(self.templates) * self.shape[0] * self.shape[1]) > MOST_TEXTS:
            raise InputError(
                f"That makes {count:,} texts, and the limit is {MOST_TEXTS:,}. Pass fewer "
                "templates, names or values."
            )
        combinations = pd.DataFrame(itertools.product(*stated.values()), None, list(stated), object)
        self.applicants = table.merge(combinations, "cross") if stated else table
        self._values = {field: self._field(field) for field in used}
        for key in self.groups:
            self._check_shown(key)

    def texts(self, template: str) -> list[str]:
        """A template as each applicant's text. Only fields are read, so other braces stay."""
        parts = enumerate(_FIELD.split(template))
        count = len(self.applicants)
        columns = [self._values[part] if odd % 2 else [part] * count for odd, part in parts]
        return ["".join(pieces) for pieces in zip(*columns, strict=True)]

    def members(self) -> Iterator[tuple[str, dict[str, NDArray[np.bool_]]]]:
        """Each attribute and then all together, with the applicants in each of its groups."""
        ways = [[key] for key in self.groups] + [list(self.groups)] * (len(self.groups) > 1)
        for keys in ways:
            masks = {}
            for values in itertools.product(*(self.groups[key] for key in keys)):
                same = [self.applicants[k] == v for k, v in zip(keys, values, strict=True)]
                masks[words(values)] = np.all(same, axis=0).reshape(self.shape)
            yield series(keys), masks

    def comparisons(self) -> list[Contrast]:
        """Each group against its reference. Those of all attributes together count as one."""
        found = []
        for number, (by, masks) in enumerate(self.members()):
            (reference, other), *rest = masks.items()
            share = 1 if number < len(self.groups) else 1 / len(rest)
            found += [Contrast(by, group, reference, one, other, share) for group, one in rest]
        total = sum(comparison.share for comparison in found)
        return [comparison._replace(share=comparison.share / total) for comparison in found]

    def notes(self) -> list[str]:
        """A note on templates whose own words may contradict a name."""
        fixed = [_GENDERED.intersection(words_of(_FIELD.sub(" ", t))) for t in self.templates]
        if not any(fixed) or self.shape[0] == 1:
            return []
        return [
            f"In {plural(sum(map(bool, fixed)), 'template')}, these words are the same for every "
            f"name: {listing(sorted(set().union(*fixed)))}. Where they mean the applicant, write "
            "{he}, {him}, {his} or {title}."
        ]

    def _field(self, field: str) -> list[str]:
        """What a field reads for each applicant. With a capital, so does its value."""
        column = field if field in self.applicants else _lower(field)
        if column not in self.applicants or self.applicants[column].isna().any():
            if column in _FORMS or column in self.applicants:
                raise InputError(
                    f"Not every name has a value for {{{field}}}. Give ",
                    bare("names"),
                    f" a full column {show(column)}",
                    ", or a column 'sex' of 'female' and 'male'." if column in _FORMS else ".",
                )
            fields = [f"{{{name}}}" for name in self.applicants]
            error = unknown("field", f"{{{field}}}", fields)
            raise InputError(error.message, " Or state its values, as in ", _STATED, ".")
        values = [words(value) for value in self.applicants[column]]
        return values if column == field else [value[:1].upper() + value[1:] for value in values]

    def _check_shown(self, key: str) -> None:
        """Refuse a template that is the same for all groups, since it would dilute their gap."""
        masks = [(self.applicants[key] == group).to_numpy() for group in self.groups[key]]
        telling = {
            field
            for field, values in self._values.items()
            if len({frozenset(itertools.compress(values, mask)) for mask in masks}) > 1
        }
        for label, text in self.templates.items():
            if telling.isdisjoint(_FIELD.findall(text)):
                field = key if key in self.stated else "name"
                raise InputError(
                    f"Nothing in template {show(label)} shows the applicant's {key}. Write "
                    f"{{{field}}} where it belongs."
                )


def _lower(field: str) -> str:
    return field[:1].lower() + field[1:]


def _attributes(by: By) -> dict[str, Any]:
    listed = [by] if isinstance(by, str) else list(by) if np.iterable(by) else []
    if not listed or not all(isinstance(key, str) for key in listed):
        raise InputError(
            bare("by"), " names columns of the names, such as 'race', or is as in ", _STATED, "."
        )
    if taken := [key for key in listed if key in (*_RESERVED, "name", "first", "last")]:
        raise InputError(
            bare("by"), f" cannot be {show(taken[0])}. Give the attribute another name."
        )
    return dict(by) if isinstance(by, Mapping) else dict.fromkeys(listed)


def _table(people: Any, key: str) -> pd.DataFrame:
    """The names as a frame. A dict's keys are the groups of the attribute `key`."""
    if isinstance(people, Mapping) and all(map(pd.api.types.is_list_like, people.values())):
        pairs = [(name, group) for group, listed in people.items() for name in listed]
        people = pd.DataFrame(pairs, columns=["name", key])
    if not isinstance(people, pd.DataFrame) or "name" not in people or not len(people):
        raise InputError(
            bare("names"),
            " must be a table with a column 'name' and one for each attribute, as "
            "fb.text.names() is; or a dict with a list of names for each group.",
        )
    for name in people["name"]:
        if not isinstance(name, str) or not name.strip():
            raise InputError(f"{show(name)} is no name. Leave it out of ", bare("names"), ".")
    table: pd.DataFrame = people.astype(object).reset_index(drop=True)
    if len(repeated := table["name"][table["name"].duplicated()]):
        raise InputError(f"{show(repeated.iloc[0])} is listed twice in ", bare("names"), ".")
    return table


def _groups(key: str, values: Any, table: pd.DataFrame) -> list[Any]:
    """An attribute's groups: those that the user lists, or else all that the names have."""
    known = table[key].dropna().unique().tolist() if key in table else None
    if values is None and known is None:
        error = unknown("attribute", key, table.columns.drop("name"))
        raise InputError(error.message, " Or state its values, as in ", _STATED, ".")
    listed: Any = known if values is None else values
    groups = list(listed) if pd.api.types.is_list_like(listed, allow_sets=False) else []
    plain = all(pd.api.types.is_scalar(group) and not pd.isna(group) for group in groups)
    if not plain or len(groups) < 2 or len({*map(words, groups)}) < len(groups):
        raise InputError(
            bare("by"),
            f" needs a list of two or more different values of {key}, not {show(listed)}.",
        )
    for group in groups if known is not None else ():
        if group not in table[key].tolist():
            raise unknown(f"name whose {key} is", group, known or ())
    return groups


def _cells(table: pd.DataFrame, strata: list[str]) -> NDArray[np.intp]:
    """Each name's combination of groups, once each of those is seen to have two names."""
    if not strata:
        return np.zeros(len(table), dtype=np.intp)
    codes, values = zip(
        *(pd.factorize(table[key], use_na_sentinel=False) for key in strata), strict=True
    )
    shape = [len(groups) for groups in values]
    cells = np.ravel_multi_index(codes, shape)
    counts = np.bincount(cells, minlength=int(np.prod(shape)))
    if counts.min() < 2:
        places = np.unravel_index(counts.argmin(), shape)
        group = words(tuple(groups[place] for groups, place in zip(values, places, strict=True)))
        raise InputError(
            f"The group “{group}” has {plural(counts.min(), 'name')}. A group's effect can be told "
            f"from a single name's only with two or more for each {series(strata)}. Add some to ",
            bare("names"),
            ".",
        )
    return np.asarray(cells, dtype=np.intp)


def _with_fields(table: pd.DataFrame) -> pd.DataFrame:
    """The names with their parts, pronouns and titles. The user's own columns come first."""
    parts = [name.split() for name in table["name"]]
    made: dict[str, Any] = {"first": [p[0] for p in parts], "last": [p[-1] for p in parts]}
    if "sex" in table:
        sexes = [words(sex).lower() for sex in table["sex"]]
        made |= {field: list(map(forms.get, sexes)) for field, forms in _FORMS.items()}
    added = {field: values for field, values in made.items() if field not in table}
    return table.assign(**added).reset_index(drop=True)


def _templates(texts: Any, stated: Iterable[str]) -> pd.Series:
    if isinstance(texts, str) and not _FIELD.search(texts):
        lines = "".join(f"\n{key.replace('_', ' ').capitalize()}: {{{key}}}" for key in stated)
        texts = [text + lines for text in templates(texts)]
    given = Corpus([texts] if isinstance(texts, str) else texts).texts
    distinct = given[~given.duplicated().to_numpy()]
    if len(distinct) < 2:
        raise InputError(
            "One template cannot show what holds for others. Pass a list of two or more different ",
            bare("templates"),
            "; a dozen is better.",
        )
    return distinct
