"""The integer encodings of Census, Credit and Bank that the testing papers use.

They were published with ADF (Zhang et al., ICSE 2020). Each is rebuilt here from its raw table.
Census and the whole of Bank equal the published files cell for cell, and the published Credit file
is 600 of our 1,000 rows. A test checks that if FAIRBENCH_REFERENCE names a folder with those files.
Their quirks are kept: in Census an unknown category is 100 and some rows lie outside the bounds,
and in Bank `pdays` is a flag with the bounds of a count. The encoding of COMPAS is our own.
"""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass

import pandas as pd

from fairbench.core.errors import InputError, listing, show

UNKNOWN = 100  # the code of a missing category


@dataclass(frozen=True)
class Rule:
    """How a raw column becomes integers, and their published bounds, both included."""

    encode: Callable[[pd.Series], pd.Series]
    low: int
    high: int


Encoding = Mapping[str, Rule]  # the label comes last


def _number(low: int, high: int, unit: int = 1, *, clip: bool = False) -> Rule:
    def divided(values: pd.Series) -> pd.Series:
        if values.dtype.kind not in "iu":
            raise InputError(
                f"Column {show(values.name)} must hold whole numbers, with none missing."
            )
        return (values // unit).clip(low, high) if clip else values // unit

    return Rule(divided, low, high)


def _order(names: str | Sequence[object], high: int | None = None) -> Rule:
    order = names.split() if isinstance(names, str) else names

    def position(values: pd.Series) -> pd.Series:
        codes = values.map({name: code for code, name in enumerate(order)})
        if len(unknown := values[codes.isna()].dropna().unique()):
            raise InputError(
                f"Column {show(values.name)} holds {listing(unknown)}, which the papers' encoding "
                f"lacks. It takes {listing(order)}."
            )
        return codes.fillna(UNKNOWN).astype("int64")

    return Rule(position, 0, len(order) - 1 if high is None else high)


def _a_codes(attribute: int, first: int, last: int) -> Rule:
    return _order([f"A{attribute}{value}" for value in range(first, last + 1)])


CENSUS: Encoding = {
    "age": _number(1, 9, 10),
    "workclass": _order(
        "Private Self-emp-not-inc Self-emp-inc Federal-gov Local-gov State-gov Without-pay "
        "Never-worked"
    ),
    "fnlwgt": _number(0, 39, 20_000),
    "education": _order(
        "Bachelors Some-college 11th HS-grad Prof-school Assoc-acdm Assoc-voc 9th 7th-8th 12th "
        "Masters 1st-4th 10th Doctorate 5th-6th Preschool"
    ),
    "marital-status": _order(
        "Married-civ-spouse Divorced Never-married Separated Widowed Married-spouse-absent "
        "Married-AF-spouse"
    ),
    "occupation": _order(
        "Tech-support Craft-repair Other-service Sales Exec-managerial Prof-specialty "
        "Handlers-cleaners Machine-op-inspct Adm-clerical Farming-fishing Transport-moving "
        "Priv-house-serv Protective-serv Armed-Forces"
    ),
    "relationship": _order("Wife Own-child Husband Not-in-family Other-relative Unmarried"),
    "race": _order("White Asian-Pac-Islander Amer-Indian-Eskimo Other Black"),
    "sex": _order("Female Male"),
    "capital-gain": _number(0, 99, 1_000),
    "capital-loss": _number(0, 39, 100),
    "hours-per-week": _number(0, 99),
    "native-country": _order(
        "United-States Cambodia England Puerto-Rico Canada Germany Outlying-US(Guam-USVI-etc) "
        "India Japan Greece South China Cuba Iran Honduras Philippines Italy Poland Jamaica "
        "Vietnam Mexico Portugal Ireland France Dominican-Republic Laos Ecuador Taiwan Haiti "
        "Columbia Hungary Guatemala Nicaragua Scotland Thailand Yugoslavia El-Salvador "
        "Trinadad&Tobago Peru Hong Holand-Netherlands",
        high=39,
    ),
    "income-per-year": _order("<=50K >50K"),
}

CREDIT: Encoding = {
    "status": _a_codes(1, 1, 4),
    "month": _number(1, 80),
    "credit_history": _a_codes(3, 0, 4),
    "purpose": _a_codes(4, 0, 10),
    "credit_amount": _number(1, 200, 100),
    "savings": _a_codes(6, 1, 5),
    "employment": _a_codes(7, 1, 5),
    "investment_as_income_percentage": _number(1, 4),
    "sex": _order("male female"),
    "other_debtors": _a_codes(10, 1, 3),
    "residence_since": _number(1, 4),
    "property": _a_codes(12, 1, 4),
    "age": _number(1, 8, 10),
    "installment_plans": _a_codes(14, 1, 3),
    "housing": _a_codes(15, 1, 3),
    "number_of_credits": _number(1, 4),
    "skill_level": _a_codes(17, 1, 4),
    "people_liable_for": _number(1, 2),
    "telephone": _a_codes(19, 1, 2),
    "foreign_worker": _a_codes(20, 1, 2),
    "credit": _order([2, 1]),
}

BANK: Encoding = {
    "age": _number(1, 9, 10),
    "job": _order(
        "admin. unknown unemployed management housemaid entrepreneur student blue-collar "
        "self-employed retired technician services"
    ),
    "marital": _order("married divorced single"),
    "education": _order("unknown secondary primary tertiary"),
    "default": _order("no yes"),
    "balance": _number(-20, 179, 50, clip=True),
    "housing": _order("no yes"),
    "loan": _order("no yes"),
    "contact": _order("unknown telephone cellular"),
    "day": _number(1, 31),
    "month": _order("jan feb mar apr may jun jul aug sep oct nov dec"),
    "duration": _number(0, 99, 10, clip=True),
    "campaign": _number(1, 63),
    # The published bounds are those of a count, though the published column is this flag.
    "pdays": Rule(lambda days: (days == -1).astype("int64"), -1, 39),
    "previous": _number(0, 1, clip=True),
    "poutcome": _order("unknown other failure success"),
    "y": _order("no yes"),
}

COMPAS: Encoding = {
    "sex": _order("Male Female"),
    "age": _number(1, 9, 10),
    "race": _order(
        ["Other", "African-American", "Caucasian", "Asian", "Hispanic", "Native American"]
    ),
    "juv_fel_count": _number(0, 20),
    "juv_misd_count": _number(0, 13),
    "juv_other_count": _number(0, 17),
    "priors_count": _number(0, 38),
    "c_charge_degree": _order("M F"),
    "two_year_recid": _order([0, 1]),
}
