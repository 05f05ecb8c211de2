"""Tables as people bring them: each call gives the right answer, or says what to change."""

import datetime
import json

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from helpers import biased, loans
from hypothesis import given, settings
from hypothesis import strategies as st

import fairbench as fb
from fairbench.tables import groups, limits

PLAIN = loans(120)[["income", "sex", "job", "approved"]]
MEN, MISSING = PLAIN["sex"] == "M", PLAIN["income"] == 3
YES = PLAIN["approved"] == "yes"
ROLES = {"protected": "sex", "target": "approved", "favorable": "yes"}
DICTIONARY = pd.ArrowDtype(pa.dictionary(pa.int32(), pa.string()))
# Most cases are awkward in two unrelated ways, which halves their number.
AWKWARD = {
    "int groups; favorable 0, some unlabeled": (
        PLAIN.assign(sex=MEN * 1, approved=(~YES).astype("Int64").mask(MISSING)),
        {"favorable": 0},
    ),
    "bool groups with missing values; labels 5 and 9": (
        PLAIN.assign(sex=MEN.astype("boolean").mask(MISSING), approved=np.where(YES, 5, 9)),
        {"favorable": 5},
    ),
    "unused categories; three classes": (
        PLAIN.assign(
            sex=pd.Categorical(PLAIN["sex"], ["X", "M", "F"]),
            approved=PLAIN["approved"].mask(MISSING, "maybe"),
        ),
        {},
    ),
    "arrow": (
        PLAIN.assign(sex=PLAIN["sex"].mask(MISSING)).convert_dtypes(dtype_backend="pyarrow"),
        {},
    ),
    "arrow dictionary; multi-level index": (
        PLAIN.astype({"sex": DICTIONARY}).set_axis(pd.MultiIndex.from_frame(PLAIN[["sex", "job"]])),
        {},
    ),
    "three kinds of missing value; mixed types": (
        PLAIN.assign(
            sex=pd.Series(["F", "M", None, np.nan, pd.NA] * 24, dtype=object),
            job=pd.Series([1, "a", 2.5] * 40, dtype=object),
        ),
        {},
    ),
    "float age; dates and constants": (
        PLAIN.assign(
            sex=np.arange(120) % 7 + 18.5,
            job=pd.Timestamp("2020", tz="UTC") + pd.to_timedelta(MISSING * 1, "D"),
            day=datetime.date(2020, 1, 1),
            void=np.nan,
        ),
        {},
    ),
    "numbers as names": (PLAIN.set_axis([3, 0, 1, 2], axis=1), {"protected": 0, "target": 2}),
    "our own names; repeated index": (
        PLAIN.set_axis(["label", "rows", "change", "rate"], axis=1).set_axis(
            np.arange(120) * 5 % 7
        ),
        {"protected": "rows", "target": "rate"},
    ),
}


def twins_differ(model, rows, name, levels):
    """Whether each row gets another label at some level of `name`, by asking about every one."""
    labels = model.predict(rows)
    differ = np.zeros(len(rows), dtype=bool)
    for place in range(len(levels)):
        twins = rows.copy()
        twins[name] = levels.iloc[[place] * len(rows)].set_axis(rows.index)
        differ |= model.predict(twins) != labels
    return differ


@pytest.mark.slow
@pytest.mark.parametrize("case", AWKWARD)
def test_every_call_is_right_about_an_awkward_table(case):
    frame, roles = AWKWARD[case]
    before, data = frame.copy(), fb.Dataset(frame, **(ROLES | roles))
    model, rows, (name,) = (
        fb.train(data, "dt"),
        data.features.reset_index(drop=True),
        data.protected,
    )
    levels = rows[name].drop_duplicates()
    flipped = twins_differ(model, rows, name, levels)
    favored = pd.Series(model.predict(rows) == data.favorable)
    rates = favored.groupby(rows[name], dropna=False, observed=True).mean().tolist()
    axes = [np.arange(size) for size in data.space.sizes]
    axes[data.space.protected[0]] = [0]
    everybody = data.space.decode(np.stack(np.meshgrid(*axes), -1).reshape(-1, len(axes)))
    affected = twins_differ(model, everybody, name, levels)
    assert flipped.any()

    audit = fb.audit(model, data, max_seconds=600)
    assert audit.flips.inputs.index.equals(frame.index[flipped])
    assert audit.groups.rates["rate"].tolist() == pytest.approx(rates)
    assert audit.flips.by_group.index.equals(audit.groups.rates.index)
    assert audit.certificate.lower == audit.certificate.upper == pytest.approx(affected.mean())
    assert (model.predict(audit.search.inputs) != model.predict(audit.search.twins)).all()
    json.dumps(audit.to_dict(), allow_nan=False)
    compared = fb.compare(model, data, ["themis"], seeds=1, max_tests=1000)
    assert compared.runs["found"].tolist() == [affected.sum()]
    repaired = fb.repair(model, data, "reweighing", holdout=data)
    assert repaired.comparison.loc["before", "flip_ratio"] == flipped.mean()
    assert repaired.rates["before"].tolist() == pytest.approx(rates)
    pairs, metrics = fb.run_expga(data, 1, 10, 1, "dt")
    assert len(pairs) == 2 * metrics["DSN"] <= 2 * metrics["TSN"] > 0
    pd.testing.assert_frame_equal(frame, before)


def test_the_favorable_label_is_asked_for_and_then_the_gap_is_1():
    frame = pd.DataFrame({"g": list("MMFF"), "p": ["yes", "yes", "no", "no"]})
    for call in (fb.verify, fb.audit):
        with pytest.raises(fb.InputError, match=r"'no', 'yes' does a person want\? Name it"):
            call(None, fb.Dataset(frame, protected="g", decisions="p"))
    data = fb.Dataset(frame, protected="g", decisions="p", favorable="yes")
    assert fb.verify(None, data).statistical_parity_difference == 1


def test_a_missing_value_is_the_same_group_in_every_table_and_plot():
    data = fb.Dataset(loans().assign(sex=["F", "M", None, "M"] * 100), **ROLES)
    for result in (fb.flips(biased, data), fb.verify(biased, data)):
        assert "(missing)" in repr(result)
        assert "(missing)" in result._repr_html_()
        assert "(missing)" in result.plot().axes[0].get_yticklabels()[2].get_text()


def test_groups_whose_joined_names_would_collide_stay_apart():
    frame = pd.DataFrame({"a": ["x, y", "x"], "b": ["z", "y, z"], "d": [1, 0]})
    data = fb.Dataset(frame, protected=["a", "b"], decisions="d")
    result = fb.verify(None, data, reference=("x, y", "z"))
    assert result.rates["difference_to_reference"].tolist() == [-1, 0]
    assert "0% of the group a=x, b=“y, z” and to 100% of the group a=“x, y”, b=z" in result.headline


RNG = np.random.default_rng(0)
WHOLE = loans()


@pytest.mark.parametrize(
    ("column", "doubt"),
    [
        (RNG.permutation(400) + 1000, "'extra' has another value in every row"),
        ([f"person {n}" for n in range(400)], "'extra' has another value in every row"),
        (WHOLE["approved"].map({"yes": "paid", "no": None}), "gives the target away, in 100%"),
        ((WHOLE["approved"] == "yes") + RNG.random(400), "gives the target away, in 100%"),
        (WHOLE["approved"].mask(WHOLE.index < 8, "yes"), "gives the target away, in 9"),
        (pd.Series(["male", " Male"] * 200, dtype=pd.ArrowDtype(pa.string())), "one spelling"),
        (pd.Series([1, "1"] * 200, dtype=object), "holds 1, '1', which count as different"),
        (["(missing)", "a", None, "a"] * 100, "show alike but differ"),
        (WHOLE["income"].astype(str), "numbers as text"),
        (WHOLE["income"].map("{} kg".format), "numbers as text"),
        (WHOLE["income"].map("A{}".format), None),
        (WHOLE["income"].astype(str).astype("category"), None),
        (RNG.permutation(400) * 37, None),
        (RNG.random(400), None),
        (RNG.integers(150, size=400), None),
    ],
)
def test_a_doubtful_column_is_pointed_out(column, doubt):
    frame = WHOLE.assign(extra=column)
    notes = fb.Dataset(frame, **ROLES).notes
    assert [doubt in note for note in notes] == ([True] if doubt else [])
    assert fb.Dataset(frame, **ROLES, ignore="extra").notes == ()


@pytest.mark.slow
def test_the_known_leaks_of_the_bundled_tables_are_found_and_nothing_else():
    for name, leak in (("ricci", "Combine"), ("compas", "is_recid")):
        (note,) = fb.load(name, ignore=[]).notes
        assert f"'{leak}' alone gives the target away" in note
    assert fb.load("titanic").notes == fb.load("credit-encoded").notes == ()


@pytest.mark.slow
def test_every_call_repeats_a_doubt():
    data = fb.Dataset(PLAIN.assign(customer_id=np.arange(120) * 37), **ROLES)
    (doubt,), model = data.notes, fb.train(data, "dt")
    for result in (
        fb.flips(model, data),
        fb.search(model, data, max_tests=10),
        fb.certify(model, data),
        fb.verify(model, data),
        fb.repair(model, data, "reweighing", holdout=data),
        fb.audit(model, data, only="groups"),
        fb.compare(model, data, ["themis"], seeds=1, max_tests=10),
    ):
        assert result.notes.count(doubt) == 1
    with pytest.warns(UserWarning, match="'customer_id' has another value in every row"):
        fb.run_expga(data, 1, 4, 0, "dt")


def test_a_frames_row_of_totals_is_pointed_out():
    frame = pd.concat([WHOLE, WHOLE[["income", "years"]].sum().to_frame("Total").T])
    assert "looks like the totals" in fb.Dataset(frame, **ROLES).notes[0]


@pytest.mark.parametrize(
    ("frame", "message"),
    [
        (PLAIN.set_axis(["sex", "sex", "job", "approved"], axis=1), "Several columns are named"),
        (pd.concat({"person": PLAIN}, axis=1), "header has several levels"),
        (PLAIN.assign(approved=[["yes"]] * 120), "'approved' holds lists"),
        (PLAIN.assign(job=[{"a": 1}] * 120), "'job' holds lists"),
        (pd.DataFrame(np.zeros((1, 10_001))), "10,001 columns; the limit is 10,000"),
        (pd.DataFrame(np.broadcast_to(0, (10**9, 2)), copy=False), "limit is 50,000,000"),
        (pd.DataFrame(np.broadcast_to(0, (10**7, 101)), copy=False), "1,010,000,000 cells"),
    ],
)
def test_tables_that_are_refused(frame, message):
    with pytest.raises(fb.InputError, match=message):
        fb.Dataset(frame, **ROLES)


def test_too_many_groups_are_refused_before_the_model_is_asked(monkeypatch):
    assert groups.MOST_GROUPS == limits.MOST_GROUPS == 100_000
    monkeypatch.setattr(groups, "MOST_GROUPS", 5)
    data = fb.Dataset(PLAIN, **(ROLES | {"protected": ["sex", "job"]}))
    for call in (fb.flips, fb.verify):
        with pytest.raises(fb.InputError, match="form 6 groups; the limit is 5"):
            call(lambda frame: 1 / 0, data)


@pytest.mark.parametrize(
    ("columns", "options", "message"),
    [
        (PLAIN.columns, {"one_attr_at_a_time": "no"}, "must be True or False, not 'no'"),
        (PLAIN.columns, {"use_gpu": "False"}, "must be True or False"),
        (["sex", "approved"], {}, "Every feature is protected"),
    ],
)
def test_what_run_expga_refuses(columns, options, message):
    with pytest.raises(fb.InputError, match=message):
        fb.run_expga(fb.Dataset(PLAIN[columns], **ROLES), 1, 4, 1, **options)


DTYPES = ["float64", "float32", "Int64", "category", "object", "string", "int64[pyarrow]"]
NAMES = ["rate", "rows", "label", "found", "index", "level_0", "a b", "", 0, 1, 2.5]
CELL = st.sampled_from([0, 1, 2, None])


@pytest.mark.slow
@settings(max_examples=40, deadline=None, derandomize=True)
@given(
    cells=st.lists(st.tuples(CELL, CELL, CELL, st.sampled_from([0, 1, None])), max_size=25),
    dtypes=st.tuples(*[st.sampled_from(DTYPES)] * 3),
    names=st.permutations(NAMES),
    columns=st.permutations(range(4)),
    index=st.sampled_from(["shuffled", "repeated", "text", "levels"]),
    seed=st.integers(0, 99),
)
def test_order_and_names_never_change_a_count(cells, dtypes, names, columns, index, seed):
    cells = [(0, 0, 0, 0), (1, 1, 1, 1), *cells]
    rng = np.random.default_rng(seed)
    decisions = rng.integers(2, size=(4, 4, 4))
    frame = pd.DataFrame(cells, columns=list("ghxy"), dtype=object)
    frame = frame.astype(dict(zip("ghxy", [*dtypes, "Int64"], strict=True)))

    def counts(frame, g, h, x, y):
        def model(rows):
            codes = ([3 if pd.isna(v) else int(v) for v in rows[name]] for name in (g, h, x))
            return decisions[tuple(codes)]

        data = fb.Dataset(frame, protected=[g, h], target=y)
        flips, rates = fb.flips(model, data), fb.verify(model, data).rates
        tables = flips.by_group, rates
        return flips.found, rates["favored"].sum(), [t.reset_index(drop=True) for t in tables]

    codes = np.array([[3 if cell is None else cell for cell in row[:3]] for row in cells])
    twins = decisions[np.ix_(np.unique(codes[:, 0]), np.unique(codes[:, 1]), range(4))]
    varies = twins.min(axis=(0, 1)) != twins.max(axis=(0, 1))
    truth = varies[codes[:, 2]].sum(), decisions[tuple(codes.T)].sum()

    other = frame.set_axis(pd.Index(names[:4], dtype=object), axis=1)
    other = other.iloc[rng.permutation(len(frame)), list(columns)]
    drawn = rng.integers(3, size=(2, len(frame)))
    indexes = {"shuffled": other.index, "repeated": drawn[0], "text": drawn[0].astype(str)}
    other = other.set_axis(indexes.get(index, pd.MultiIndex.from_arrays(drawn)))
    first, second = counts(frame, *"ghxy"), counts(other, *names[:4])
    assert first[:2] == second[:2] == truth
    for ours, theirs in zip(first[2], second[2], strict=True):
        pd.testing.assert_frame_equal(ours, theirs)
