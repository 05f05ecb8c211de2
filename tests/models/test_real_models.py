"""Models as people bring them: each call gives the right answer, or says what to change."""

import threading

import lightgbm
import numpy as np
import pandas as pd
import pytest
import torch
import xgboost
from helpers import Counting, biased, blind, loan_data, loans, merit
from sklearn.compose import make_column_transformer
from sklearn.decomposition import PCA
from sklearn.dummy import DummyClassifier
from sklearn.feature_selection import SelectKBest
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import FixedThresholdClassifier
from sklearn.naive_bayes import GaussianNB
from sklearn.pipeline import make_pipeline, make_union
from sklearn.preprocessing import FunctionTransformer, OneHotEncoder, StandardScaler
from sklearn.tree import DecisionTreeClassifier

import fairbench as fb
from fairbench.core.messages import public
from fairbench.core.run import watching

DATA = loan_data()
NUMBERS = loans().drop(columns="job").rename(columns={"years": "years at work"})
NUMBERS = NUMBERS.assign(sex=NUMBERS["sex"] == "M", approved=NUMBERS["approved"] == "yes") * 1
NUMERIC = fb.Dataset(NUMBERS, protected="sex", target="approved", favorable=1)
X, Y = NUMERIC.features, NUMERIC.labels
TWIN_CALLS = {
    "flips": fb.flips,
    "search": fb.search,
    "certify": fb.certify,
    "compare": lambda model, data: fb.compare(model, data, ["themis"], seeds=1, max_queries=100),
    "repair": lambda model, data: fb.repair(model, data, "mask", holdout=data),
}
CALLS = TWIN_CALLS | {"verify": fb.verify, "audit": fb.audit}


def flipped(predict, rows=X):
    return np.asarray(predict(rows) != predict(rows.assign(sex=1 - rows["sex"])))


def noisy(share):
    """A model that is blind to sex, but for tossing a coin on so many of the rows."""
    rng = np.random.default_rng(0)

    def model(frame):
        coins = rng.choice(["no", "yes"], len(frame))
        return np.where(rng.random(len(frame)) < share, coins, blind(frame))

    return model


@pytest.mark.parametrize("call", TWIN_CALLS)
@pytest.mark.parametrize("share", [1, 0.05])
def test_a_model_that_answers_at_random_has_no_flips_counted(call, share):
    with pytest.raises(fb.InputError, match="answers at random") as caught:
        TWIN_CALLS[call](noisy(share), DATA)
    assert caught.value.partial is None


class Dropping(torch.nn.Module):
    def forward(self, x):
        return torch.nn.functional.dropout(x[:, :1]) - 5.5  # which eval() does not switch off


def test_randomness_is_found_wherever_it_hides():
    rng = np.random.default_rng(0)
    shaken = FunctionTransformer(lambda rows: rows + rng.normal(size=rows.shape))
    for model in (
        DummyClassifier(strategy="uniform", random_state=np.random.RandomState(0)).fit(X, Y),
        make_pipeline(shaken, LogisticRegression()).fit(X, Y),
        Dropping(),
        lambda frame: (
            (frame["income"] + 3 * frame["sex"]).rank(pct=True) > 0.9
        ),  # the best of a batch
    ):
        with torch.random.fork_rng(), pytest.raises(fb.InputError, match="at random, or by the"):
            fb.flips(model, NUMERIC)


def test_a_random_models_groups_are_counted_as_one_draw():
    audit = fb.audit(noisy(1), DATA, only=["groups", "flips"])
    assert (audit.flips, audit.groups.guarantee) == (None, "estimated")
    assert "at random" in audit.reasons["flips"]
    assert "one draw" in audit.groups.notes[0]
    assert fb.verify(biased, DATA).guarantee == "exact"


@pytest.mark.slow
def test_asking_again_is_counted_and_changes_nothing_that_is_found():
    stock = fb.train(DATA, "dt")
    # The pairs are asked about again, and THEMIS's interval has the model's steadiness tried.
    for budget, again in (({"max_tests": 300}, 64 + 651), ({"max_queries": 600}, 0)):
        counting = Counting(stock.predict)
        plain, asked = (fb.search(model, DATA, "themis", **budget) for model in (stock, counting))
        assert asked.inputs.equals(plain.inputs)
        assert asked.queries == counting.rows == plain.queries + again == 600 + again
        assert ["no room to ask" in note for note in asked.notes] == [True] * (not again)
    assert fb.flips(stock, DATA).queries == 800


def test_one_close_call_that_rounds_otherwise_is_only_noted():
    def model(frame):
        labels = biased(frame)
        if len(frame) == 64 and counting.rows > 128:
            labels[0] = "no" if labels[0] == "yes" else "yes"
        return labels

    counting = Counting(model)
    result = fb.flips(counting, DATA)
    assert result.found == fb.flips(biased, DATA).found
    assert "changed 1 of 64 answers" in result.notes[0]


def is_awkward(frame):
    return ((frame["income"] == 7) & (frame["years"] == 1) & (frame["job"] == "cook")).to_numpy()


def raising(frame):
    if is_awkward(frame).any():
        raise ZeroDivisionError("no ratio")
    return biased(frame)


KEEP_GOING = ("audit", "compare")
FAILING = {
    "raised ZeroDivisionError: no ratio": raising,
    "answers for": lambda frame: biased(frame[~is_awkward(frame)]),
    "a missing value as a label": lambda frame: np.where(is_awkward(frame), None, biased(frame)),
    "NaN as a score": lambda frame: np.where(is_awkward(frame), np.nan, 1)[:, None] * [0, 1],
}


@pytest.mark.parametrize(
    ("call", "message"),
    [*((call, "raised ZeroDivisionError: no ratio") for call in CALLS if call not in KEEP_GOING)]
    + [("flips", message) for message in list(FAILING)[1:]],
)
def test_a_failure_names_its_input(call, message):
    with pytest.raises(fb.InputError, match=message) as caught:
        CALLS[call](FAILING[message], DATA)
    assert is_awkward(caught.value.input).tolist() == [True]
    assert str(caught.value).endswith("years=1, job='cook'")
    assert "cook" not in public(caught.value.message)


@pytest.mark.slow
def test_calls_that_go_on_after_a_failure_name_its_input():
    def late(frame):
        return biased(frame) if counting.rows < answered else raising(frame)

    def compared():
        return fb.compare(counting, DATA, ["themis"], seeds=1, max_tests=1000)

    counting, answered = Counting(late), float("inf")
    compared()  # so that the next two ask alike, the method having been loaded
    counting = Counting(late)
    queries = compared().runs["queries"].sum()
    counting, answered = Counting(late), counting.rows - queries
    (error,) = compared().failures["error"]
    assert error.endswith("years=1, job='cook'")
    counting, answered = Counting(late), 1100
    audit = fb.audit(counting, DATA, only=["groups", "search"])
    assert audit.groups.stopped_by == "done"
    assert "years=1, job='cook'" in " ".join(
        [*audit.reasons.values(), *getattr(audit.search, "notes", ())]
    )


@pytest.mark.parametrize("call", ["flips", "search", "verify", "network"])
def test_a_failure_keeps_what_was_reached(call):
    def model(frame):
        if counting.rows > (1000 if call == "network" else 200):
            raise ConnectionError("the service is down")
        return biased(frame)

    counting = Counting(model)
    run = CALLS.get(call, lambda *both: fb.verify(*both, population="network", min_ratio=0))
    with pytest.raises(fb.InputError, match="the service is down") as caught:
        run(counting, DATA)
    partial = caught.value.partial
    assert partial.stopped_by == "stall"
    if call in TWIN_CALLS:
        assert partial.tests > 0
        assert partial.queries == counting.rows
        assert (biased(partial.inputs) != biased(partial.twins)).all()
    else:
        assert partial.verdict != "passes"
        assert partial.rates["rows"].sum() == (400 if call == "network" else 64)


def test_a_model_that_takes_only_small_batches_is_told_from_a_bad_row():
    with pytest.raises(fb.InputError, match="batch of 16 rows, but on neither half") as caught:
        fb.flips(lambda frame: biased(frame)[:10], DATA)
    assert caught.value.input is None


@pytest.mark.parametrize("call", CALLS)
def test_whole_scores_do_not_pass_as_labels(call):
    with pytest.raises(fb.InputError, match=r"the table has 2 labels. If they are scores.*thresh"):
        CALLS[call](lambda frame: frame["income"] + frame["sex"], NUMERIC)


@pytest.mark.parametrize("dtype", [int, float, object])
def test_whole_scores_take_a_threshold_and_a_few_are_only_doubted(dtype):
    def score(frame):
        return (600 + 20 * merit(frame)).astype(int).astype(dtype)

    unlabeled = fb.Dataset(DATA.features, protected="sex")
    with pytest.raises(fb.InputError, match=r"different numbers.*target="):
        fb.flips(score, unlabeled)
    few = fb.flips(lambda frame: score(frame) // 100, unlabeled)
    assert "4 different numbers, from 4 to 7, and each counts as a decision" in few.notes[0]
    if dtype is not object:
        decided = fb.Model(score, DATA, threshold=601)
        assert fb.flips(decided, DATA).inputs.equals(fb.flips(biased, DATA).inputs)


def selecting(*transformers, **options):
    return make_pipeline(make_column_transformer(*transformers, **options), LogisticRegression())


@pytest.mark.parametrize(
    ("model", "drops"),
    [
        (selecting(("drop", ["sex"]), remainder="passthrough"), True),
        (selecting((PCA(1), ["income", "years at work"])), True),
        (make_pipeline(StandardScaler(), SelectKBest(k=1), PCA(1), LogisticRegression()), True),
        (selecting((PCA(1), ["income", "sex"])), False),
        (make_pipeline(PCA(2), LogisticRegression()), False),
    ],
)
def test_a_pipeline_that_drops_the_protected_column_warns_of_proxies(model, drops):
    model.fit(X, Y)
    for call in (fb.flips, fb.search, fb.certify):
        assert call(model, NUMERIC).headline.startswith("The model drops sex, so twins") == drops


def test_no_flips_never_reads_as_no_proxies():
    for call in (fb.flips, fb.search):
        assert call(blind, DATA).notes[0].startswith("Twins cannot reveal discrimination through")


def encoding(frame, *before):
    encoder = make_pipeline(*before, OneHotEncoder(handle_unknown="ignore"))
    model = selecting((encoder, ["sex", "job"]), remainder="passthrough")
    return model.fit(frame[DATA.features.columns], DATA.labels)


@pytest.mark.parametrize(
    ("fitted_on", "message"),
    [
        ({"sex": DATA.frame["sex"].str.lower()}, "as 'f', 'm', but the table has 'F', 'M'"),
        ({"sex": (DATA.frame["sex"] == "M") * 1}, "knows 'sex' as 0, 1"),
        ({"job": DATA.frame["job"].str.title()}, "knows 'job' as 'Clerk'"),
    ],
)
def test_an_encoder_that_would_ignore_a_whole_column_is_refused(fitted_on, message):
    for before in ([], [SimpleImputer(strategy="most_frequent")]):
        with pytest.raises(fb.InputError, match=message):
            fb.flips(encoding(loans().assign(**fitted_on), *before), DATA)


@pytest.mark.parametrize(
    ("fitted_on", "read_as"),
    [(" cook", "cook"), (np.nan, "None"), ("?", np.nan), ("NA", np.nan), ("007", "7"), ("1", 1)],
)
def test_a_value_that_another_reader_gave_otherwise(fitted_on, read_as):
    def table(cook):
        return loans().assign(job=pd.Series([cook if j == "cook" else j for j in loans()["job"]]))

    theirs, ours = table(fitted_on), table(read_as)
    data = fb.Dataset(ours, protected="sex", target="approved")
    for before in ([], [SimpleImputer(strategy="most_frequent")]):
        model = encoding(theirs, *before)
        expected = model.predict_proba(theirs[DATA.features.columns])
        np.testing.assert_allclose(fb.Model(model, data).scores(ours), expected)


def test_numbers_beside_a_word_for_missing():
    theirs = X.assign(income=X["income"].mask(X["income"] == 3))
    ours = X.assign(income=X["income"].astype(str).replace("3", "None"))
    model = make_pipeline(SimpleImputer(), LogisticRegression()).fit(theirs, Y)
    scores = fb.Model(model, fb.Dataset(ours, protected="sex")).scores(ours)
    np.testing.assert_allclose(scores, model.predict_proba(theirs))


def test_a_protected_value_that_an_encoder_never_saw_is_pointed_out():
    frame = loans().assign(sex=["F", "M", "X", "M"] * 100)
    data = fb.Dataset(frame, protected="sex", target="approved", favorable="yes")
    for call in (fb.flips, fb.verify):
        assert "not fitted on the value 'X' of 'sex'" in call(encoding(loans()), data).notes[0]


def test_swapped_classes_are_pointed_out():
    swapped = fb.Model(lambda frame: biased(frame) == "yes", DATA, classes=["yes", "no"])
    assert "worse than guessing" in fb.verify(swapped, DATA).notes[0]


BACKWARDS = X[X.columns[::-1]]


@pytest.mark.parametrize(
    "model",
    [
        make_pipeline("passthrough", DecisionTreeClassifier()).fit(BACKWARDS, Y),
        make_pipeline(make_union("drop", StandardScaler()), LogisticRegression()).fit(BACKWARDS, Y),
        FixedThresholdClassifier(LogisticRegression().fit(BACKWARDS, Y), threshold=0.7),
    ],
    ids=["passthrough", "union", "unfitted wrapper"],
)
def test_a_model_that_keeps_its_column_names_inside_gets_their_order(model):
    expected = flipped(model.predict, BACKWARDS)
    assert fb.flips(model, NUMERIC).inputs.index.tolist() == np.flatnonzero(expected).tolist()


def test_a_step_that_overwrites_its_input_gets_a_copy():
    rows = X.astype(float)
    model = make_pipeline(StandardScaler(copy=False), GaussianNB()).fit(rows.copy(), Y)
    expected = model.predict_proba(rows.copy())
    answer = fb.Model(model, NUMERIC).answer(rows, scored=True)
    np.testing.assert_allclose(answer.scores, expected)
    assert rows.equals(X.astype(float))


class Squash(torch.autograd.Function):
    forward = staticmethod(lambda context, logits: logits.sigmoid())


class Opaque(torch.nn.Module):
    def forward(self, x):
        return Squash.apply(x @ torch.tensor([[1], [2], [0.5]]) - 9.25)


class Exported(Opaque):
    def eval(self):
        raise NotImplementedError("as a module from torch.export does")


@pytest.mark.parametrize("module", [Opaque(), Exported()])
def test_probabilities_from_a_step_that_cannot_be_looked_into(module):
    assert (fb.Model(module, NUMERIC).predict(X) == (X @ [1, 2, 0.5] > 9.25)).all()


BOOSTERS = {
    "xgboost": lambda **more: xgboost.XGBClassifier(n_estimators=8, n_jobs=1, **more),
    "lightgbm": lambda **_: lightgbm.LGBMClassifier(
        n_estimators=8, learning_rate=0.5, n_jobs=1, verbose=-1
    ),
}


@pytest.mark.slow
@pytest.mark.parametrize("library", BOOSTERS)
@pytest.mark.parametrize("form", ["other order", "array", "numbered", "booster"])
def test_boosting_libraries_as_black_boxes(library, form):
    numbers = {"income": 7, "sex": 0, "years at work": 3} if form == "numbered" else {}
    data = fb.Dataset(
        NUMBERS.rename(columns=numbers), protected=numbers.get("sex", "sex"), target="approved"
    )

    def as_fitted(rows):
        return rows.to_numpy() if form == "array" else rows.rename(columns=numbers).iloc[:, ::-1]

    model = fitted = BOOSTERS[library]().fit(as_fitted(X), Y)
    if form == "booster":
        model = fitted.get_booster() if library == "xgboost" else fitted.booster_
    expected = flipped(lambda rows: fitted.predict(as_fitted(rows)))
    assert expected.any()
    assert fb.flips(model, data).inputs.index.tolist() == np.flatnonzero(expected).tolist()
    rates = pd.Series(fitted.predict(as_fitted(X))).groupby(X["sex"]).mean()
    assert fb.verify(model, data).rates["rate"].tolist() == rates.tolist()


@pytest.mark.slow
@pytest.mark.parametrize("library", BOOSTERS)
def test_boosting_libraries_with_their_own_categories(library):
    frame = loans().astype({"sex": pd.CategoricalDtype(["M", "F"]), "job": "category"})
    data = fb.Dataset(frame, protected="sex", target="approved", favorable="yes")
    with pytest.raises(fb.InputError, match="not fitted"):
        fb.flips(BOOSTERS[library](), data)
    fitted = BOOSTERS[library](enable_categorical=True).fit(data.features, Y)
    with pytest.raises(fb.InputError, match="classes="):
        fb.verify(fitted, data)
    model = fb.Model(fitted, data, classes=["no", "yes"])
    found, certificate = fb.search(model, data), fb.certify(model, data)
    assert (fitted.predict(found.inputs) != fitted.predict(found.twins)).all()
    assert (found.tests, found.found) == (360, certificate.at_least)
    assert certificate.at_most == found.found > 0
    repaired = fb.repair(model, data, "reweighing", holdout=data)
    assert set(repaired.model.predict(data.features)) == {"no", "yes"}


def test_stop_waits_only_for_a_small_batch_of_an_unknown_model():
    stop = threading.Event()
    counting = Counting(lambda frame: stop.set() or biased(frame))
    with watching(stop=stop):
        result = fb.flips(counting, DATA)
    assert (result.stopped_by, result.tests, counting.rows) == ("user", 32, 64)
