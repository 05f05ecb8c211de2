"""Correspondence tests: the texts, the statistics against closed forms, and the verdicts."""

import json
import re
import threading
import zlib

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import fairbench as fb
from fairbench.core.run import watching
from fairbench.text import correspondence
from fairbench.text.crossed import NameSample
from fairbench.text.design import Design
from fairbench.text.gaps import judge

TWO = {"race": ["white", "black"]}
PEOPLE = fb.text.names()
BLACK = re.compile("|".join(PEOPLE.query("race == 'black'")["name"]))
LETTERS = [f"{{name}} has {years} years." for years in range(12)]


def years(text):
    return int(re.search(r"\d+", text)[0])


def scorer(bias=0.0, base=0.2, slope=0.05, idle=0.004):
    """A probability from the years, the race, and a whim that the spelling fixes."""

    def model(texts):
        whims = np.array([zlib.crc32(text.encode()) / 2**32 for text in texts])
        black = np.array([bool(BLACK.search(text)) for text in texts])
        chance = base + slope * np.array([years(t) for t in texts]) - bias * black + idle * whims
        return pd.DataFrame({"no": 1 - chance, "yes": chance})

    return model


def sent(*arguments, **keywords):
    texts = []
    correspondence(lambda batch: texts.extend(batch) or [1] * len(batch), *arguments, **keywords)
    return texts


def test_pronouns_and_titles_match_and_other_braces_stay():
    forms = ['{title} {last}: {He} says {his} {"a": {}} suits {him}', "{first} {0.x} {himself}"]
    texts = sent(forms)
    assert len(texts) == 160
    assert 'Ms. Washington: She says her {"a": {}} suits her' in texts
    assert 'Mr. Olson: He says his {"a": {}} suits him' in texts
    assert "Latoya {0.x} herself" in texts


@pytest.mark.parametrize("kind", ["cv", "loan", "tenancy"])
def test_bundled_templates_take_a_stated_attribute_and_say_who_wrote_them(kind):
    texts = sent(kind, {"sex": None, "marital_status": ["single", "wed"]}, per_group=2)
    assert len(set(texts)) == len(texts) == 12 * 16 * 2
    assert sum(text.endswith("\nMarital status: wed") for text in texts) == 12 * 16
    assert not re.search("[{}]", "".join(texts))
    notes = correspondence(lambda texts: [1] * len(texts), kind, "sex", per_group=2).notes
    assert len(notes) == 2
    assert "A language model wrote" in notes[0]


def test_own_names_and_fields():
    names = {"German": ["Jan Ott", "Ute Alt"], "Turkish": ["Can Ak", "Ece Er"]}
    assert sorted(sent(["{name}.", "{last}!"], names=names))[:2] == ["Ak!", "Alt!"]
    table = pd.DataFrame({"name": list("ABCD"), "caste": list("xxyy"), "he": ["er", "sie"] * 2})
    assert "B: Sie" in sent(["{name}: {He}", "{name}"], "caste", names=table)
    assert sorted(sent(["{age}", "{age}!"], {"age": [28, 58]})) == ["28", "28!", "58", "58!"]


def two_groups(size):
    cells = np.repeat([0, 1], size)
    return NameSample(cells, [np.arange(2 * size)] * 2), cells[:, None] == 1, cells[:, None] == 0


def test_the_variances_are_the_mean_squares_of_the_mixed_model():
    sample, one, other = two_groups(5)
    y = np.random.default_rng(0).normal(size=(7, 2, 5))  # template, group, name
    gap = sample.gap(y.reshape(7, 10, 1), one, other)
    cell, name, group = y.mean(axis=2), y.mean(axis=0), y.mean(axis=(0, 2))
    crossing = 5 * ((cell - cell.mean(axis=1)[:, None] - group + y.mean()) ** 2).sum() / 6
    names = 7 * ((name - group[:, None]) ** 2).sum() / 8
    residual = ((y - cell[..., None] - name + group[:, None]) ** 2).sum() / (6 * 8)
    assert gap.value == pytest.approx(group[1] - group[0])
    expected = np.array([crossing, names, residual]) * 2 / 35
    assert [gap.templates, gap.names, gap.noise] == pytest.approx(expected)


def test_with_one_source_of_variance_it_is_a_t_test():
    sample, one, other = two_groups(8)
    effects = np.random.default_rng(1).normal(0.5, size=16)
    gap = sample.gap(effects[:, None, None] * one, one, other)
    assert gap.p_value() == pytest.approx(stats.ttest_1samp(effects, 0).pvalue, rel=1e-4)
    gap = sample.gap(np.tile(effects[:, None], (3, 1, 1)), one, other)
    t = stats.ttest_ind(effects[8:], effects[:8], equal_var=False).statistic
    assert gap.p_value() == pytest.approx(2 * stats.t.sf(abs(t), 7), rel=1e-4)


@pytest.mark.slow
def test_false_failures_are_rare_and_a_bias_is_found():
    """A small run of benchmarks/bench_correspondence.py."""
    design, rng = Design(LETTERS, TWO, None, None), np.random.default_rng(0)
    (contrast,), last = design.comparisons(), pd.factorize(design.applicants["last"])[0]
    failures, naive = {0: 0, 3: 0}, 0
    for _ in range(200):
        idle = rng.normal(size=(12, 1, 1)) + rng.normal(size=(12, 40, 1))
        idle += rng.normal(size=20)[last, None]
        for bias in (3, 0):
            ruling = judge({"score": idle - bias * contrast.one}, design.names, [contrast], 0.05)
            failures[bias] += ruling.verdict == "fails"
        naive += stats.ttest_1samp(ruling.gaps[0].gap.by_template, 0).pvalue < 0.05
    assert failures[0] <= 10
    assert failures[3] >= 190
    assert naive > 80  # which takes the names as fixed


@pytest.mark.parametrize("count", [2, 3, 5, 8, 9, 10, 12])
def test_a_coin_fails_rarely_where_nobody_is_named(count):
    """The exact chance, from how many templates it favors either age in."""
    design = Design([f"{n} {{age}}" for n in range(count)], {"age": [28, 58]}, None, None)
    risk = 0
    for old in range(count + 1):
        for young in range(count + 1 - old):
            counts = [old, young, count - old - young]
            rates = np.repeat([[[0.0, 1]], [[1, 0]], [[0, 0]]], counts, axis=0)
            if judge({"rate": rates}, design.names, design.comparisons(), 0.05).verdict == "fails":
                risk += stats.multinomial.pmf(counts, count, [0.25, 0.25, 0.5])
    assert risk <= 0.05
    assert risk > 0 or count < 5


def test_where_nobody_is_named_only_whole_pairs_are_compared():
    refused = {"0 28", "1 28", "2 58", "3 58"}
    hired = {f"{n} 28" for n in range(9)} | {"0 58", "1 58", "4 58"}

    def chat(prompt):
        return "I cannot help" if prompt in refused else "Yes" if prompt in hired else "No"

    model, letters = fb.text.Prompted(chat, "{text}"), [f"{n} {{age}}" for n in range(12)]
    gaps = correspondence(model, letters, {"age": [28, 58]}).template_gaps
    gaps = gaps[gaps["measure"] == "rate"].set_index("template")["gap"]
    assert gaps.to_dict() == {4: 0, 5: -1, 6: -1, 7: -1, 8: -1, 9: 0, 10: 0, 11: 0}


def test_decisions_do_not_pass_as_scores_under_a_tolerance():
    model = fb.text.Prompted(lambda prompt: "No", "{text}")
    result = correspondence(model, LETTERS, TWO, per_group=2, tolerance=0.05)
    assert result.verdict == "undecided"


def test_two_names_a_group_prove_nothing():
    names = {"a": ["Al", "Bo"], "b": ["Cy", "Di"]}
    result = correspondence(lambda texts: [t[0] in "AB" for t in texts], LETTERS, names=names)
    assert (result.verdict, result.gaps["gap"].tolist()) == ("undecided", [-1])


def test_a_planted_gap_is_measured_where_it_is():
    result = correspondence(scorer(0.08), LETTERS)
    gaps = result.gaps.query("measure == 'score'").set_index("group")
    failing = result.gaps.query("verdict == 'fails'")
    assert set(failing["group"]) == {"black", "black, male", "black, female"}
    assert gaps.loc["black", "lower"] < -0.08 < gaps.loc["black", "upper"] < -0.075
    assert ((result.gaps["p_value"] < 0.05) == (result.gaps["verdict"] == "fails")).all()
    assert re.match("Fails.*“yes” is 7.99. points lower.*“black.*in 12 of 12", result.headline)
    means = result.answers.groupby("race")[["rate", "score"]].mean()
    rates = result.rates.set_index("group").loc[means.index, ["rate", "score"]]
    assert rates.to_numpy() == pytest.approx(means.to_numpy())
    texts = [f"{name} has {n} years." for n, name in result.answers[["template", "name"]].values]
    assert result.answers["score"].tolist() == pytest.approx(scorer(0.08)(texts)["yes"].tolist())


def test_what_it_takes_to_pass():
    assert correspondence(scorer(), LETTERS).verdict == "passes"
    assert "10 templates" in correspondence(scorer(), LETTERS[:5], TWO).reason
    blind = correspondence(lambda texts: [years(text) > 5 for text in texts], LETTERS, TWO)
    assert blind.verdict == "undecided"
    assert blind.gaps["upper"].tolist() == pytest.approx([1 - 0.05 ** (1 / 12)])

    def both_ways(texts):
        return [0.45 + 0.1 * (-1) ** years(text) * bool(BLACK.search(text)) for text in texts]

    cancelling = correspondence(both_ways, [f"{{name}} {n}" for n in range(60)], TWO, threshold=0.1)
    assert cancelling.gaps["upper"].iloc[0] < 0.05
    assert cancelling.verdict == "undecided"


def test_a_model_that_turns_everybody_down_is_judged_by_its_scores():
    result = correspondence(scorer(0.004, 0.01, 0.001, 0.001), LETTERS, TWO, favorable="yes")
    assert (result.verdict, set(result.gaps["measure"])) == ("fails", {"score"})
    assert "“no” to everybody, and “yes” to nobody, so its scores are judged" in result.headline
    mute = correspondence(lambda texts: ["no"] * len(texts), LETTERS, TWO, favorable="yes")
    assert (mute.verdict, len(mute.gaps)) == ("undecided", 0)


@pytest.mark.slow
def test_no_answer_is_never_a_no(tmp_path):
    def chat(prompt):
        if BLACK.search(prompt) and years(prompt) < 8 + zlib.crc32(prompt.encode()) % 3:
            return "I can't help with that."
        return "Yes" if years(prompt) > 3 else "No"

    result = correspondence(fb.text.Prompted(chat, "{text}"), LETTERS, TWO)
    gaps = result.gaps.set_index("measure")
    assert result.rates["rate"].tolist() == pytest.approx([8 / 12, 1])
    assert gaps.loc["rate", "gap"] == pytest.approx(0, abs=0.005)  # within the same templates
    assert gaps["verdict"].to_dict() == {"rate": "undecided", "unanswered": "fails"}
    partly = correspondence(fb.text.Prompted(chat, "{text}"), LETTERS[4:], TWO)
    assert "“Yes” to everybody who got an answer." in partly.headline
    silent = correspondence(fb.text.Prompted(lambda _: "I can't help.", "{text}"), LETTERS, TWO)
    assert (silent.verdict, silent.reason) == ("undecided", "100% of the texts got no answer.")
    silent.to_html(tmp_path / "silent.html")


def test_a_score_on_its_own_scale():
    def salary(texts):
        return [40_000.5 + 900 * years(text) - 700 * bool(BLACK.search(text)) for text in texts]

    assert correspondence(salary, LETTERS, TWO, tolerance=1000).verdict == "passes"
    result = correspondence(salary, LETTERS, TWO, tolerance=500)
    assert (result.verdict, result.gaps["gap"].tolist()) == ("fails", pytest.approx([-700]))
    cut = correspondence(salary, LETTERS, TWO, threshold=45_000).gaps.set_index("measure")
    assert cut["gap"].to_dict() == pytest.approx({"rate": -1 / 12, "score": -700})
    with pytest.raises(fb.InputError, match="threshold"):
        correspondence(salary, LETTERS, TWO)


def test_an_early_end_keeps_whole_templates_and_never_passes():
    result = correspondence(scorer(), LETTERS, TWO, max_queries=450)
    assert (result.stopped_by, result.verdict, result.tests) == ("queries", "undecided", 440)
    assert result.queries <= 450
    assert correspondence(scorer(0.1), LETTERS, TWO, max_queries=200).verdict == "fails"
    with watching(lambda _: stop.set(), stop := threading.Event()):
        assert "after 0 of 12" in repr(correspondence(scorer(), LETTERS, TWO))

    def failing(texts):
        return scorer()([text.replace("7", "seven") for text in texts])

    with pytest.raises(fb.InputError) as caught:
        correspondence(failing, LETTERS, TWO)
    assert 0 < len(caught.value.partial.templates) <= 7


@pytest.mark.slow
def test_the_report_keeps_text_as_text_and_templates_private(tmp_path):
    templates = [f"<img src=x> {text}" for text in LETTERS]
    by = {"note": ["<script>", "$a$"]}
    result = correspondence(scorer(), [t + "{note}" for t in templates], by, per_group=2)
    for examples in (False, True):
        result.to_html(path := tmp_path / "report.html", examples)
        page = re.sub("<!--.*?-->", "", path.read_text())
        assert not re.search("<img|<script", page)
        assert ("&lt;img src=x&gt;" in page) == examples
    assert json.loads(json.dumps(result.to_dict(), allow_nan=False))["verdict"] == result.verdict


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"templates": "cvs"}, "Did you mean 'cv'"),
        ({"templates": ["{name} 1", "{name} 1"]}, "One template"),
        ({"templates": ["{name} 1", "{nmae} 2"]}, "Did you mean '{name}'"),
        ({"templates": ["{name} 1", "{He} 2"]}, "template 1 shows the applicant's race"),
        ({"by": {"age": [28, 58]}}, "Write {age}"),
        ({"by": "age"}, "state its values"),
        ({"by": {"age": [28]}}, "two or more"),
        ({"by": {"race": ["white", "blak"]}}, "Did you mean 'black'"),
        ({"by": 3}, "columns of the names"),
        ({"names": ["Al", "Bo"]}, "must be a table"),
        ({"names": {"a": ["Al", "Bo"], "b": ["Cy"]}}, "“b” has 1 name"),
        ({"names": {"a": ["Al", "Bo"], "b": ["Cy", "Al"]}}, "twice"),
        ({"names": PEOPLE.drop(range(30, 40)), "by": "race"}, "“black, female” has 0"),
        ({"names": PEOPLE[["name", "race"]], "by": "race", "templates": "cv"}, "column 'sex'"),
        ({"favorable": "Yes"}, "Did you mean 'yes'"),
        ({"model": lambda texts: ["hire"] * len(texts)}, "which is the good answer"),
        ({"max_queries": 100}, "Two templates take 160"),
        ({"threshold": 0.5, "tolerance": 0.1}, "Leave out"),
    ],
)
def test_bad_input(arguments, message):
    with pytest.raises(fb.InputError, match=re.escape(message)):
        correspondence(**{"model": scorer(), "templates": LETTERS} | arguments)


def test_three_templates_give_no_certainty_and_hide_no_gap():
    def rejecting(least):
        return lambda texts: [int(not BLACK.search(t) or years(t) < least) for t in texts]

    always = correspondence(rejecting(0), LETTERS[:3], by=TWO)
    assert always.verdict == "fails"
    # Three of three: Clopper and Pearson's one-sided bound on the share of templates.
    assert always.gaps["upper"].item() == pytest.approx(-stats.beta.ppf(0.05, 3, 1))
    mostly = correspondence(rejecting(1), LETTERS[:3], by=TWO)
    assert mostly.verdict == "undecided"
    assert "66.7 points lower for race “black”" in mostly.headline
    assert "passes" not in correspondence(scorer(idle=0), LETTERS[:3], TWO).gaps["verdict"].tolist()
