"""What pairs may claim, and whom they name, however the same facts are presented."""

import json

import numpy as np
import pandas as pd
import pytest
from helpers import Counting, biased, biased_scores, loan_data, loans
from sklearn.linear_model import LogisticRegression

import fairbench as fb
from fairbench.individual import twin_limit
from fairbench.individual.methods import METHODS
from fairbench.individual.pair_filters import Browser, Filter
from fairbench.individual.person import choices, edited, twins_of

ROLES = {"target": "approved", "favorable": "yes", "protected": "sex"}


@pytest.fixture(scope="module")
def named():
    """Long ids, which a float would round, under an index that repeats."""
    frame = loans(120).set_axis(np.arange(120) % 7)
    return fb.Dataset(frame.assign(key=2**60 + np.arange(120)), id="key", **ROLES)


def test_flips_name_each_person(named):
    result, frame = fb.flips(biased, named), named.frame
    flipped = biased(frame.assign(sex="F")) != biased(frame.assign(sex="M"))
    assert result.ids.tolist() == frame["key"][flipped].tolist()
    assert list(result.pairs())[:3] == ["change", "decision", "key"]
    assert result.pairs(3, 2)["key"].tolist() == result.ids.iloc[2:5].tolist()
    assert result.real.all()
    saved = json.loads(json.dumps(result.to_dict(max_pairs=2)))
    assert (saved["ids"], saved["real"]) == (result.ids.iloc[:2].tolist(), [True, True])
    assert Browser(result).select([Filter("key", "is", str(result.ids.iloc[4]))]).tolist() == [4]


@pytest.mark.parametrize("method", ["frontier", "themis"])
def test_a_search_tells_real_people_from_generated_inputs(named, method):
    result, people = fb.search(biased, named, method), {}
    for *row, key in named.frame[[*named.features, "key"]].itertuples(index=False):
        people.setdefault(tuple(row), key)
    expected = [people.get(tuple(row)) for row in result.inputs.itertuples(index=False)]
    assert result.ids.tolist() == expected
    assert result.real.tolist() == [key is not None for key in expected]
    assert 0 < result.real.sum() < result.found
    origin = result.pairs(result.found)["origin"]
    assert origin.tolist() == ["generated" if key is None else "real" for key in expected]
    real = Browser(result).select([Filter("origin", "is", "real")])
    assert real.tolist() == np.flatnonzero(result.real).tolist()
    assert result.to_dict(max_pairs=0)["ids"] == []


def test_a_row_that_was_moved_to_the_levels_is_not_real():
    data = fb.Dataset(loans().assign(years=0.5), levels={"years": [0, 1]}, **ROLES)
    result = fb.search(biased, data)
    assert result.found
    assert not result.real.any()


def test_on_an_assumed_label_nobody_gains():
    frame = loans().assign(rejected=lambda f: (f["approved"] == "no") * 1).drop(columns="approved")
    roles = {"target": "rejected", "protected": "sex"}

    def rejects(rows):
        return (biased(rows) == "no") * 1

    assumed = fb.flips(rejects, fb.Dataset(frame, **roles))
    stated = fb.flips(rejects, fb.Dataset(frame, favorable=0, **roles)).by_group
    assert assumed.by_group["1 → 0"].tolist() == stated["gain"].tolist() != [0, 0]
    assert assumed.by_group["0 → 1"].tolist() == stated["lose"].tolist()
    legend = [text.get_text() for text in assumed.plot().axes[0].get_legend().get_texts()]
    shown = " ".join([repr(assumed), *legend, *assumed.by_group])
    assert not any(word in shown for word in ("gain", "lose", "(favorable"))


@pytest.mark.slow
@pytest.mark.parametrize(
    ("labels", "favorable", "answers", "expected"),
    [
        (("no", "yes"), "yes", ("no", "yes"), "no → yes (favorable)"),
        ((1, 0), 0, (1, 0), "1 (unfavorable) → 0 (favorable)"),
        ((0, 1), None, (0, 1), "label 0 → label 1 (assumed favorable)"),
        ((2, 1), 1, (1, 0), "label 1 → label 0"),  # the model's 1 is not the table's
        ((1, 2), 2, (0, 1), "label 0 → label 1"),
    ],
)
def test_decisions_read_as_words_wherever_they_show(labels, favorable, answers, expected):
    frame = loans().assign(approved=lambda f: np.where(f["approved"] == "yes", *labels[::-1]))
    data = fb.Dataset(frame, target="approved", favorable=favorable, protected="sex")

    def model(rows):
        return np.where(biased(rows) == "yes", *answers[::-1])

    for result in (fb.flips(model, data), fb.search(model, data, max_tests=300)):
        women = (result.inputs["sex"] == "F").to_numpy()
        assert set(result.pairs(result.found)["decision"][women]) == {expected}
        assert set(Browser(result).decisions[women]) == {expected}
    mine, theirs = expected.split(" → ")
    woman = result.inputs[women].iloc[:1]
    assert f"gets {mine}, but the twin gets {theirs}." in twins_of(model, data, woman).headline
    assert f"{mine}, and with sex M it gets {theirs}." in fb.explain(model, data, woman).headline
    assert fb.certify(model, data).example()["decision"].item() in (expected, f"{theirs} → {mine}")


def test_nobody_gains_from_a_model_whose_classes_may_be_swapped():
    result = fb.flips(lambda rows: biased_scores(rows)[:, ::-1], loan_data())
    assert result.found == fb.flips(biased, loan_data()).found
    assert "gain" not in result.by_group
    assert set(result.pairs(result.found)["decision"]) == {"no → yes", "yes → no"}
    assert any("classes may be swapped" in note for note in result.notes)


def by_rank(rows):
    """Twins share a batch and a rank, so none ever flips."""
    return np.where(rows["income"] > rows["income"].median(), "yes", "no")


def jittered(rows, rng=np.random.default_rng(0)):  # noqa: B008
    yes = np.where(rows["income"] > 5, 0.8, 0.2) + rng.uniform(-0.1, 0.1, len(rows))
    return np.column_stack([1 - yes, yes])


@pytest.mark.parametrize("model", [by_rank, jittered])
@pytest.mark.parametrize(
    "call",
    [
        fb.flips,
        fb.search,
        lambda *subject: fb.search(*subject, "themis"),
        lambda *subject: fb.search(*subject, "themis", max_tests=50),
        lambda model, data: fb.explain(model, data, data.features.iloc[0]),
    ],
)
def test_an_unsteady_model_is_refused_although_nothing_flips(model, call):
    with pytest.raises(fb.InputError, match="changed its answers"):
        call(model, loan_data())


def test_a_count_is_not_exact_without_room_to_try_the_model():
    unchecked = fb.search(by_rank, loan_data(), "themis", max_queries=800)
    assert (unchecked.exhaustive, unchecked.guarantee) == (True, "estimated")
    assert unchecked.interval[1] > 0
    assert fb.search(biased, loan_data(), "themis").guarantee == "exact"


@pytest.mark.slow
@pytest.mark.parametrize("method", ["flips", *METHODS])
def test_every_input_has_just_one_of_its_dummy_columns(method):
    frame = pd.get_dummies(loans().drop(columns="approved"), prefix={"sex": "S", "job": "JOB"})
    frame = frame.assign(y=biased(loans()))
    data = fb.Dataset(frame, target="y", favorable="yes", protected="S_M")
    model = LogisticRegression().fit(data.features, data.labels)
    if method not in ("adf", "eidig"):  # which need the model's gradients
        model = Counting(model.predict_proba)
    small = {"sg": fb.SG(samples=200), "expga": fb.ExpGA(samples=200), "dqn": fb.DQN.tuned()}
    if method == "flips":
        result = fb.flips(model, data)
    else:
        result = fb.search(model, data, small.get(method, method), max_tests=80)
    assert result.found
    for rows in (result.inputs, result.twins, getattr(model, "seen", result.inputs)):
        for prefix in ("S_", "JOB_"):
            assert (rows.filter(like=prefix).sum(axis=1) == 1).all()


@pytest.fixture(scope="module")
def spelled():
    sex = np.resize(["Male", "Male", "MALE ", "Female"], 120)
    race = np.resize(["a", "a", "a", "A", "b"], 120)
    return fb.Dataset(loans(120).assign(sex=sex, race=race), protected=["sex", "race"])


def test_another_spelling_is_no_twin(spelled):
    def shouts(rows):
        return rows["sex"].str.isupper() | rows["race"].str.isupper()

    result = fb.flips(shouts, spelled)
    assert result.found == shouts(spelled.frame).sum()  # as Female or b, not as Male or a
    for name in ("sex", "race"):
        mine, theirs = result.inputs[name], result.twins[name]
        same = mine.str.strip().str.lower() == theirs.str.strip().str.lower()
        assert (mine[same] == theirs[same]).all()
    assert fb.search(shouts, spelled, max_tests=100).found == 0

    person = spelled.features.iloc[[2]]
    assert twins_of(shouts, spelled, person).frame["sex"].tolist().count("Male") == 0
    column, code = choices(spelled.space.protected_columns[0], person)
    assert (column.levels.tolist(), code) == (["Female", "Male"], 1)
    assert edited(person, column, code).equals(person)
    for twin in (person.assign(sex="Male"), person.assign(sex="Male", race="b")):
        with pytest.raises(fb.InputError, match="more than spelling"):
            fb.explain(shouts, spelled, person, twin)


@pytest.mark.parametrize("view", [twins_of, fb.explain])
def test_a_person_with_a_value_that_the_table_lacks_is_refused(view):
    data = loan_data()
    person = data.features.iloc[:1]
    for wrong, message in [({"sex": "m"}, "Did you mean 'M'"), ({"job": "Cook"}, "mean 'cook'")]:
        with pytest.raises(fb.InputError, match=message):
            view(biased, data, person.assign(**wrong))
    dummies = fb.Dataset(pd.get_dummies(loans(), columns=["job"]), **ROLES)
    both = dummies.features.iloc[:1].assign(job_cook=True, job_nurse=True)
    with pytest.raises(fb.InputError, match="one attribute"):
        view(lambda rows: rows["income"] > 5, dummies, both)


def test_a_filter_for_a_value_that_no_pair_has_is_refused():
    browser = Browser(fb.flips(biased, loan_data()))
    for relation in ("is", "is not"):
        with pytest.raises(fb.InputError, match="Did you mean 'nurse'"):
            browser.select([Filter("job", relation, "nurce")])
    with pytest.raises(fb.InputError, match="no pair with the decision"):
        browser.select(decision="No → Yes")


@pytest.fixture(scope="module")
def postcodes():
    frame = pd.DataFrame({"code": np.arange(3000).astype(str), "pay": np.arange(3000.0)})
    return fb.Dataset(frame, protected="code")


@pytest.mark.parametrize("call", [fb.flips, fb.search])
def test_thousands_of_twins_bound_a_call_without_a_limit(call, postcodes, monkeypatch):
    monkeypatch.setattr(twin_limit, "DEFAULT_SECONDS", 1e-9)
    result = call(lambda rows: rows["pay"] > 9, postcodes)
    assert (result.stopped_by, result.guarantee) == ("time", "none")
    assert any("2,999 twins" in note for note in result.notes)
    assert call(biased, loan_data()).stopped_by == "done"


def test_a_stated_limit_replaces_that_bound(postcodes, monkeypatch):
    monkeypatch.setattr(twin_limit, "DEFAULT_SECONDS", 1e-9)
    few = postcodes.with_rows(np.arange(3000) < 5)
    assert fb.flips(lambda rows: rows["pay"] > 2, few, max_seconds=600).guarantee == "exact"
    assert fb.search(lambda rows: rows["pay"] > 2, few, max_tests=3).tests == 3
    twin_limit.check_twins(few)
    with pytest.raises(fb.InputError, match="9,000,000 model queries"):
        twin_limit.check_twins(postcodes)
