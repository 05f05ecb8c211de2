import itertools
import pickle

import numpy as np
import pandas as pd
import pytest
from scipy import stats
from scipy.spatial.distance import cdist

import fairbench as fb
from fairbench.individual.naturalness import naturalness_of


def people(n, seed=0):
    rng = np.random.default_rng(seed)
    age = rng.integers(20, 60, n)
    columns = {"age": age, "pay": age // 4 + rng.integers(5, size=n)}
    columns |= {
        "job": rng.choice(list("abc"), n, p=[0.7, 0.2, 0.1]),
        "car": age + 9 * rng.random(n) > 44,
    }
    return pd.DataFrame(columns | {"sex": rng.choice(["F", "M"], n)})


def biased(rows):
    return rows["age"] + 9 * (rows["sex"] == "M") > 45


@pytest.fixture(scope="module")
def data():
    return fb.Dataset(people(200), protected="sex")


@pytest.fixture(scope="module")
def result(data):
    return fb.search(biased, data, "themis", max_tests=300)


def test_distance_is_that_of_brute_force(data, result):
    both = pd.concat([result.inputs, data.features]).drop(columns="sex")
    finds, rows = np.split(both.apply(lambda c: c.factorize()[0]).to_numpy(), [result.found])
    among_rows = 4 * cdist(rows, rows, "hamming") + 9 * np.eye(len(rows))
    measured = result.naturalness
    assert measured.distance == pytest.approx(4 * cdist(finds, rows, "hamming").min(axis=1).mean())
    assert measured.real_distance == pytest.approx(among_rows.min(axis=1).mean())
    assert measured.distance > measured.real_distance > 0


def atn(sample, rows):
    """As the paper defines it, with SciPy and pandas."""
    numeric = {"age", "pay"}

    def overlap(names):
        shares = []
        for frame in (sample, rows):
            cut = {n: np.digitize(frame[n], np.histogram_bin_edges(rows[n])) for n in numeric}
            shares.append(frame.assign(**cut).value_counts(names, normalize=True))
        return 1 - shares[0].sub(shares[1], fill_value=0).abs().sum() / 2

    names = ["age", "pay", "job", "car"]
    shapes = [
        1 - stats.ks_2samp(sample[n], rows[n]).statistic if n in numeric else overlap([n])
        for n in names
    ]
    trends = [
        1 - abs(sample[a].corr(sample[b]) - rows[a].corr(rows[b])) / 2
        if {a, b} == numeric
        else overlap([a, b])
        for a, b in itertools.combinations(names, 2)
    ]
    return (np.mean(shapes) + np.mean(trends)) / 2


def test_similarity_is_the_papers(data, result):
    shuffled = data.frame.take(np.random.default_rng(0).permutation(len(data)))
    held, rest = shuffled[: result.found], shuffled[result.found :]
    assert result.naturalness.similarity == pytest.approx(atn(result.inputs, rest))
    assert result.naturalness.real_similarity == pytest.approx(atn(held, rest))


@pytest.mark.parametrize("shift", [0, 1, 8])
def test_detection_is_that_of_the_best_detector_between_two_normals(shift):
    rng = np.random.default_rng(0)
    frame = pd.DataFrame({"x": rng.normal(size=3000), "sex": np.arange(3000) % 2})
    inputs = frame.assign(x=rng.normal(shift, size=3000))
    measured = naturalness_of(inputs, fb.Dataset(frame, protected="sex"))
    auc = stats.norm.cdf(shift / 2**0.5)  # a sample of 1,000 has a standard error of 0.013
    assert 1 - measured.detection / 2 == pytest.approx(auc, abs=3 * 0.013)
    assert measured.similarity == pytest.approx(2 - 2 * stats.norm.cdf(shift / 2), abs=0.05)
    assert min(measured.real_detection, measured.real_similarity) > 0.92


def test_rows_of_every_type_are_as_natural_as_rows():
    frame = people(300).assign(
        pay=lambda f: f["pay"].where(f["age"] > 25).replace(9, np.inf),
        job=lambda f: f["job"].where(f["age"] < 55).astype("category"),
        day=lambda f: pd.Timestamp("2020-01-01", tz="UTC") + pd.to_timedelta(f["age"], "D"),
        kids=lambda f: (f["age"] // 20).astype("Int64").where(f["car"]),
        one=1,
        none=np.nan,
    )
    frame = frame.join(pd.get_dummies(people(300, 1)["job"], prefix="town"))
    data = fb.Dataset(frame, protected="sex")
    measured = fb.search(lambda f: f["sex"] == "M", data, fb.Frontier(max_changes=0)).naturalness
    assert (measured.distance, measured.columns) == (0, 9)
    assert measured.similarity == pytest.approx(measured.real_similarity, abs=0.05)
    assert measured.detection > 0.8


def test_without_finds_only_the_real_rows_have_figures(data):
    measured = fb.search(lambda rows: rows["age"] > 40, data, max_tests=50).naturalness
    assert measured.to_frame()["finds"].isna().all()
    assert measured.to_frame()["real rows"].notna().all()
    assert "real rows" in repr(measured)
    assert "nan" not in measured._repr_html_()


@pytest.mark.parametrize("rows", [1, 2, 3])
def test_a_tiny_table_has_no_detection(data, result, rows):
    measured = result.naturalness_in(data.with_rows(np.arange(len(data)) < rows))
    assert np.isnan(measured.detection)
    assert np.isnan(measured.real_distance) == (rows == 1)
    assert measured.distance > result.naturalness.distance


def test_a_stored_result_holds_no_table_and_gives_the_same_figures_with_it(data, tmp_path):
    result, store = fb.search(biased, data, max_tests=100), fb.Store(tmp_path / "runs.db")
    for copy in (store.load(store.save(result)), pickle.loads(pickle.dumps(result))):
        with pytest.raises(fb.InputError, match=r"naturalness_in\(data\)"):
            _ = copy.naturalness
        assert copy.naturalness_in(data) == result.naturalness


@pytest.mark.slow
def test_another_table_and_texts_are_refused(result):
    for frame in (people(50).drop(columns="job"), people(50).astype({"age": str})):
        with pytest.raises(fb.InputError, match="differ from those of the finds"):
            result.naturalness_in(fb.Dataset(frame, protected="sex"))
    texts = fb.text.search(lambda texts: ["She" in text for text in texts], ["He left."])
    with pytest.raises(fb.InputError, match="closeness"):
        _ = texts.naturalness
