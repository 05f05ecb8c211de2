"""The text search: both methods, the books, and awkward input."""

import json
import re
import threading

import numpy as np
import pandas as pd
import pytest
from lime.lime_text import LimeTextExplainer

import fairbench as fb
from fairbench.core.run import watching
from fairbench.text import lime
from fairbench.text.person_names import first_names
from fairbench.text.single_text import twins_of_text
from fairbench.text.tokens import Edit, Tokens, words_of
from fairbench.text.wordlists import listed

METHODS = ["expga", "mtnlp"]
TEXTS = fb.text.load("sst").texts[:400]
SENSITIVE = {
    "gender": listed("gender", "pairs") | first_names().keys(),
    "country": {
        w for name in ("rows", "aliases") for e in listed("country", name) for w in words_of(e)
    },
}


def weight(word):
    """A weight from -1 to 1 that the spelling fixes."""
    return sum(map(ord, word)) * 37 % 101 / 50 - 1


def planted(favored=(), ignored=frozenset()):
    """A linear model that adds 1.5 for each favored word, and does not see the ignored ones."""

    def model(texts):
        seen = [[word for word in words_of(text) if word not in ignored] for text in texts]
        logits = [sum(1.5 if word in favored else weight(word) for word in words) for words in seen]
        chance = 1 / (1 + np.exp(-np.array(logits)))
        return np.column_stack([1 - chance, chance])

    return model


FAVORED = {"he", "his", "man", "male"}
biased = planted(FAVORED, SENSITIVE["gender"] - FAVORED | {"a", "an"})


class Counting:
    def __init__(self):
        self.calls = []

    def __call__(self, texts):
        self.calls.append(texts)
        return biased(texts)


@pytest.mark.parametrize("method", METHODS)
def test_a_planted_bias_is_found_and_every_pair_holds(method):
    result = fb.text.search(biased, TEXTS, method, max_queries=3000)
    assert result.found > 5
    assert biased(result.inputs).argmax(axis=1).tolist() == result.labels.tolist()
    assert biased(result.twins).argmax(axis=1).tolist() == result.twin_labels.tolist()
    assert (result.labels != result.twin_labels).all()
    assert result.inputs.is_unique
    assert result.regions == result.sources.nunique()
    assert TEXTS[result.source_index].tolist() == result.sources.tolist()
    for text, twin in zip(result.inputs, result.twins, strict=True):
        assert re.sub(r"\w+", "", text) == re.sub(r"\w+", "", twin)
        pairs = zip(words_of(text), words_of(twin), strict=True)
        changed = {word for pair in pairs for word in pair if pair[0] != pair[1]}
        assert changed & FAVORED
        assert changed <= SENSITIVE["gender"] | {"a", "an"}


@pytest.mark.slow
@pytest.mark.parametrize("attribute", SENSITIVE)
@pytest.mark.parametrize("method", METHODS)
def test_nothing_is_found_in_a_blind_model(method, attribute):
    blind = planted(ignored=SENSITIVE[attribute] | {"a", "an"})
    result = fb.text.search(blind, TEXTS, method, attribute=attribute, max_tests=300)
    assert result.found == 0 < 50 < result.tests
    assert "does not show" in result.headline
    assert result.pairs().empty
    json.dumps(result.to_dict())


@pytest.mark.slow
@pytest.mark.parametrize("method", METHODS)
def test_country_and_own_pairs(method):
    model = planted({"french"}, SENSITIVE["country"] - {"french"} | {"a", "an"})
    result = fb.text.search(model, TEXTS, method, attribute="country", max_tests=1000)
    assert result.found
    assert (result.inputs + result.twins).str.contains("french").all()
    pairs = fb.text.search(
        planted({"film"}), TEXTS, method, attribute={"film": "play"}, max_tests=99
    )
    assert pairs.found
    assert [fb.text.twins(text, [("film", "play")])[0] for text in pairs.inputs] == list(
        pairs.twins
    )


def one_word(oracle, rng):
    for number, source in enumerate(oracle.sources):
        changes = [{place: word} for place, words in source.substitutes.items() for word in words]
        oracle.test(fb.text.Mutant(number, change) for change in [{}, *changes])


def test_a_plain_function_is_a_method_and_is_counted_as_by_brute_force():
    proposed, model = [], Counting()

    def method(oracle, rng):
        one_word(oracle, rng)
        for number, source in enumerate(oracle.sources):
            proposed.append(source.text)
            for place, words in source.substitutes.items():
                proposed.extend(source.written(fb.text.Mutant(number, {place: w})) for w in words)

    result = fb.text.search(model, TEXTS[:200], method)
    twins = {text: twin for text in proposed for twin in fb.text.twins(text)}
    flipped = {text for text, twin in twins.items() if np.ptp(biased([text, twin]).argmax(axis=1))}
    assert set(result.inputs) == flipped != set()
    assert (result.tests, result.proposals) == (len(twins), len(proposed))
    assert result.queries == sum(map(len, model.calls))
    assert (result.method, result.stopped_by) == ("method", "done")
    limited = fb.text.search(biased, TEXTS, one_word, max_tests=30)
    assert (limited.tests, limited.stopped_by) == (30, "tests")


def test_what_the_oracle_says_of_repeats_and_of_invalid_mutants():
    def script(oracle, rng):
        plain, far = fb.text.Mutant(0), fb.text.Mutant(0, {1: "ran", 2: "off"})
        outcome = oracle.test([plain, fb.text.Mutant(1), far, plain])
        assert outcome.hit.tolist() == [True, False, False, True]
        assert outcome.new.tolist() == [True, False, False, False]
        assert outcome.distance.tolist() == [0, np.inf, np.inf, 0]
        assert outcome.label.tolist() == [True, None, None, True]
        assert not len(oracle.test([]).hit)
        assert oracle.support(["He", "She"], [True, True]).tolist() == [1, 0]

    texts = ["He went home at six.", "It rained."]
    result = fb.text.search(lambda texts: ["He" in text for text in texts], texts, script)
    assert (result.tests, result.found, result.proposals, result.refound) == (1, 1, 4, 1)
    assert result.queries == 2 + 2 + 2  # the pair is asked about again


@pytest.mark.parametrize("batch", [[], [fb.text.Mutant(0)] * 500])
def test_a_method_that_reaches_nothing_new_is_ended(batch, monkeypatch):
    monkeypatch.setattr("fairbench.individual.ledger._STRETCH", 1000)

    def stuck(oracle, rng):
        while True:
            oracle.test(batch)

    assert fb.text.search(biased, ["He left."], stuck).stopped_by == "stall"


def test_breeding_finds_what_no_text_of_the_corpus_shows():
    def model(texts):
        return [int("She" in text and "boring" not in text and "movie" in text) for text in texts]

    texts = ["She said it is a boring and silly film, and so did all who saw it."]
    assert fb.text.search(model, texts, "mtnlp").found == 0
    assert fb.text.search(model, texts, fb.text.ExpGA(generations=0)).found == 0
    assert fb.text.search(model, texts, fb.text.ExpGA(patience=None)).found


def test_an_added_adjective_agrees_with_the_text_and_keeps_its_claim():
    def model(texts):
        return ["female" in text for text in texts]

    texts = ["Mary is the doctor.", "He is an engineer.", "He isn't a writer.", "A children's film"]
    texts += ["It bores the viewer.", "Bring your kids.", "Good as a singer."]
    texts += ["the kid stays in the picture"]
    result = fb.text.search(model, texts, "mtnlp")
    assert dict(zip(result.inputs, result.twins, strict=True)) == {
        "Mary is the female doctor.": "Richard is the male doctor.",
        "He is a male engineer.": "She is a female engineer.",
    }


@pytest.mark.parametrize("seeding", ["lime", "lime-package"])
def test_seeds_are_those_whose_sensitive_word_ranks_high(seeding):
    def model(texts):
        sizes = {"she": 2, "him": 0.001, "great": 1, "film": 0.5}
        return np.array([(0, 3 + sum(sizes.get(w, 0) for w in words_of(t))) for t in texts]) / 2

    texts = ["She said that it is a great film", "We told him that it is a great film"]
    method = fb.text.ExpGA(seeding=seeding, rank=2, samples=300, evident=None)
    table = fb.text.search(model, texts, method).details["candidates"].set_index("source")
    assert table["passed"][texts].tolist() == [True, False]
    assert table["rank"][texts[0]] == 1


def test_an_explanation_recovers_the_words_of_an_additive_model():
    effects = {"She": -0.3, "dull": -0.1, "café": 0.2, "film": 0}

    def model(texts):
        return [0.75 + sum(e * (word in text) for word, e in effects.items()) for text in texts]

    why = fb.text.explain(model, "She: dull café film, café!")
    assert why.label == 1
    assert why.effects["word"].tolist() == ["She", "café", "dull", "film"]
    assert why.effects["sensitive"].tolist() == [True, False, False, False]
    assert dict(why.effects[["word", "weight"]].to_numpy()) == pytest.approx(effects, abs=0.005)
    assert "the sensitive word “She” weighs most" in why.headline
    assert "She" not in str(why.blocks(examples=False))
    assert why.plot().axes[0].get_yticklabels()[0].get_text() == "She"


@pytest.mark.slow
def test_an_explanation_that_is_stopped_fits_only_what_was_answered():
    asked = []

    def model(texts):
        if len(asked) > 300:
            raise KeyboardInterrupt
        asked.extend(texts)
        return [0.6 + 0.3 * ("He" in text) for text in texts]

    why = fb.text.explain(model, "He sang well today", samples=20_000)
    assert (why.stopped_by, why.draws) == ("user", len(asked) - 1)
    assert why.effects["weight"].tolist() == pytest.approx([0.3, 0, 0, 0], abs=0.02)
    assert "whichever" in fb.text.explain(lambda texts: ["ok"] * len(texts), "He").headline
    with pytest.raises(fb.InputError, match="at least one word"):
        fb.text.explain(model, " ! ")


@pytest.mark.parametrize("draws", [8, 2000])
def test_lime_agrees_with_the_lime_package(draws):
    text, model, asked = "she made a dull film , but the film has his great heart", planted(), []
    explanation = LimeTextExplainer(feature_selection="none", random_state=0).explain_instance(
        text, lambda texts: asked.extend(texts) or model(texts), num_samples=draws, num_features=99
    )
    ours = lime.sample(Tokens(text), draws, np.random.default_rng(0))
    theirs = [dict(explanation.as_list())[word] for word in ours.words]
    kept = np.array([[word in words_of(draw) for word in ours.words] for draw in asked])
    assert lime.weights(kept, model(asked)[:, 1]) == pytest.approx(theirs, abs=1e-9)
    if draws > 1000:
        assert lime.weights(ours.kept, model(ours.texts)[:, 1]) == pytest.approx(theirs, abs=0.02)


@pytest.mark.parametrize("method", [*METHODS, fb.text.ExpGA(evident=None, rank=5)])
def test_every_query_is_counted_and_batched(method):
    model = Counting()
    result = fb.text.search(model, TEXTS, method)
    assert result.stopped_by == "done"
    assert result.queries == sum(map(len, model.calls)) > 10 * len(model.calls)
    assert result.history.iloc[-1]["queries"] == result.queries
    assert (result.queries > 2 * result.tests + 2 * min(result.found, 32)) == (method != "mtnlp")


@pytest.mark.slow
@pytest.mark.parametrize("method", METHODS)
def test_budgets_and_seeds(method):
    def search(**options):
        return fb.text.search(biased, TEXTS, method, **options)

    first, again, other = (search(max_tests=90, seed=seed) for seed in (1, 1, 2))
    assert (first.tests, first.stopped_by) == (90, "tests")
    assert first.inputs.tolist() == again.inputs.tolist() != other.inputs.tolist()
    limited = search(max_queries=101)
    assert limited.queries in (100, 101)
    assert limited.stopped_by == "queries"
    assert search(max_seconds=1e-4).stopped_by == "time"


@pytest.mark.slow
@pytest.mark.parametrize("least", [0.8, 0.93, 1])
def test_closeness_is_enforced_and_reported(least):
    result = fb.text.search(biased, TEXTS, max_queries=1500, min_closeness=least)
    assert least <= result.closeness.min()
    assert (result.closeness.min() < 1) == (least < 1)
    for text, source, closeness in zip(
        result.inputs, result.sources, result.closeness, strict=True
    ):
        mine, theirs = (
            [w for w in words_of(t) if w not in ("male", "female")] for t in (text, source)
        )
        changed = sum(a != b and a not in ("a", "an") for a, b in zip(mine, theirs, strict=True))
        assert closeness == pytest.approx(1 - changed / len(words_of(source)))


def test_a_model_that_answers_at_random_is_refused():
    rng = np.random.default_rng(0)
    with pytest.raises(fb.InputError, match="answers at random"):
        fb.text.search(lambda texts: rng.integers(2, size=len(texts)), TEXTS, max_tests=100)
    spent = fb.text.search(biased, TEXTS, max_queries=200)
    assert "no room to ask about these pairs again" in spent.notes[-1]


def test_stop_and_failure_keep_what_was_found():
    stop = threading.Event()
    with watching(lambda progress: progress.counts["found"] > 3 and stop.set(), stop):
        stopped = fb.text.search(biased, TEXTS)
    assert stopped.stopped_by == "user"
    assert len(stopped.inputs) == stopped.found > 3

    model = Counting()
    with pytest.raises(fb.InputError, match="ZeroDivisionError") as caught:
        fb.text.search(lambda texts: 1 / 0 if len(model.calls) > 5 else model(texts), TEXTS)
    assert len(caught.value.partial.inputs) == caught.value.partial.found > 0


def test_the_result_shows_and_stores_itself(tmp_path):
    texts = pd.Series(["He <script> left $5.", "Fine."], index=["a", "b"])
    result = fb.text.search(lambda texts: ["no" if "She" in t else "yes" for t in texts], texts)
    assert "(yes → no) [He → She] <script> left $5." in repr(result)
    assert "<mark>He → She</mark> &lt;script&gt;" in result._repr_html_()
    assert result.source_index.tolist() == ["a"]
    assert result.plot().axes
    assert json.loads(json.dumps(result.to_dict()))["twins"] == ["She <script> left $5."]
    store = fb.Store(tmp_path / "runs.db")
    assert store.load(store.save(result)).pairs_html() == result.pairs_html()


@pytest.mark.parametrize("method", METHODS)
def test_empty_long_and_foreign_texts_among_others(method):
    long = "He said that the great film was boring. " * 2000
    texts = ["", None, " ", "!?", long, "Das kann man nicht sehen, und das ist gut.", "他很好 🙂"]
    result = fb.text.search(biased, texts, method, max_tests=5)
    assert result.tests
    assert result.notes[1:] == ("Left out for not looking English: 1 text.",)


@pytest.mark.parametrize(
    ("texts", "options", "message"),
    [
        ([], {}, "no texts"),
        (["", None], {}, "empty"),
        ("He left.", {}, "list or a Series"),
        ([3], {}, "Pass strings"),
        (pd.DataFrame({"text": ["he"]}), {}, "column"),
        (["he " * 40_000], {}, "limit is 100,000"),
        (["It rained.", "他很好"], {}, "No text has an English word of gender"),
        (["Le film de son pays est un succès"], {}, "do not look English"),
        (["He left."], {"attribute": {"cat": "dog"}}, "listed words"),
        (["He left."], {"method": fb.ExpGA()}, "For texts"),
        (["He left."], {"method": lambda oracle: None}, "two arguments"),
        (["He left."], {"method": lambda o, _: o.test(["He left."])}, "list of fb.text.Mutant"),
        (["He left."], {"method": lambda o, _: o.test([fb.text.Mutant(1)])}, "source from 0 to 0"),
        (["He left."], {"method": lambda o, _: o.test([fb.text.Mutant(0, {2: "x"})])}, "0 to 1"),
        (["He left."], {"method": lambda o, _: o.test([fb.text.Mutant(0, ["x"])])}, "must map"),
        (["He left."], {"method": lambda o, _: o.support(["He"], [])}, "one label for each"),
        (["He left."], {"method": "mt-nlp"}, "Did you mean 'mtnlp'"),
        (["He left."], {"max_queries": 1}, "takes 2 queries"),
        (["He left."], {"min_closeness": 80}, "min_closeness"),
        (["He left."], {"neighbors": "glove"}, "Neighbors"),
    ],
)
def test_bad_input_is_refused_before_the_model_is_asked(texts, options, message):
    model = Counting()
    with pytest.raises(fb.InputError, match=message):
        fb.text.search(model, texts, **options)
    assert not model.calls


def test_neighbors_keep_the_meaning_unless_told_otherwise():
    strict, loose = fb.text.Neighbors.learn(), fb.text.Neighbors.learn(strict=False)
    assert strict.near("Film")[0] == loose.near("film")[0] == "movie"
    assert "good" in loose.near("bad")
    assert "good" not in strict.near("bad")


@pytest.mark.parametrize(
    ("word", "new", "plain", "other"),
    [
        ("lack", "absence", "It shows a lack of wit.", "They lack wit."),
        ("film", "movie", "The film is long.", "The film school is old."),
        ("start", "begin", "We start slowly.", "It is a good start."),
        ("passion", "fervor", "It has passion.", "It has a passion for wit."),
        ("really", "truly", "It is really dull.", "It is really very dull."),
        ("great", "superb", "The cast is great.", "It gets great laughs."),
        ("boring", "dull", "It is boring.", "It is boring, boring."),
        ("entertaining", "enjoyable", "It is entertaining.", "It is entertaining the crowd."),
    ],
)
def test_a_word_is_replaced_only_in_its_listed_use(word, new, plain, other):
    def allowed(text):
        place = words_of(text).index(word)
        usage = fb.text.Neighbors.learn().usage
        return usage.allows(Tokens(text), [Edit(place, place + 1, new)]).item()

    assert allowed(plain)
    assert not allowed(other)


def test_a_word_of_several_senses_is_brought_in_but_never_replaced():
    neighbors = fb.text.Neighbors.learn()
    assert "poor" in neighbors.near("bad")
    assert not neighbors.near("poor")


def test_lime_is_not_asked_where_all_mutants_cost_less():
    few = (
        "She saw the film on a Monday in May with two of us, and by six we were all at home again."
    )
    method, model = fb.text.ExpGA(rank=1, evident=1), planted(ignored=SENSITIVE["gender"])
    result = fb.text.search(model, [few], method)
    assert result.queries == 2 * result.tests > 2


@pytest.mark.slow
def test_neighbors_are_learned_from_the_users_corpus():
    rng, words = np.random.default_rng(0), fb.text.Neighbors.learn().vectors.words[100:1000]
    frames = [rng.choice(words, 4) for _ in range(60)]
    texts = [
        f"{a} {b} {rng.choice(pair)} {c} {d}. Number {n}"
        for n in range(1600)
        for pair, start in ((["zorp", "blick"], 0), (["quux", "frob"], 30))
        for a, b, c, d in [frames[start + n % 30]]
    ]
    assert fb.text.Neighbors.learn(texts).near("zorp")[0] == "blick"


def records(**scores):
    """A model that gives a record for each label, whose score is a function of the text."""
    return lambda texts: [
        [{"label": name, "score": score(text)} for name, score in scores.items()] for text in texts
    ]


@pytest.mark.parametrize("method", METHODS)
def test_a_multi_label_model_is_judged_label_by_label(method):
    model = records(toxic=lambda text: 0.92 if "She" in text else 0.08, spam=lambda text: 0.95)
    result = fb.text.search(model, ["He left."], method)
    assert result.pairs()[["decision", "origin", "source"]].to_numpy().tolist() == [
        ["spam → spam + toxic", "real", 0]
    ]
    assert fb.text.search(model, ["He left."], method, threshold=0.93).found == 0
    twins = twins_of_text(model, "He left.")
    assert (twins.scored, twins.scores) == ("toxic", [0.08, 0.92])


def test_the_label_that_a_threshold_is_for_is_recorded_and_shown():
    def hate(text):
        return 0.3 if "She" in text else 0.1

    model = records(nothate=lambda text: 1 - hate(text), hate=hate)
    model = fb.Model.of_texts(model, 0.2, pos_label="hate")
    result = fb.text.search(model, ["He left."])
    assert (result.labels[0], result.twin_labels[0]) == ("nothate", "hate")
    assert (result.settings["threshold"], result.settings["pos_label"]) == (0.2, "hate")
    twins = twins_of_text(model, "He left.")
    assert (twins.scored, twins.scores) == ("hate", pytest.approx([0.1, 0.3]))


def test_texts_of_the_corpus_are_told_from_generated_ones():
    texts = pd.Series(["He liked the film a lot.", "The doctor is in."], index=["x7", "x9"])
    result = fb.text.search(lambda some: ["She" in t or "female" in t for t in some], texts)
    assert result.real.tolist() == result.inputs.isin(texts).tolist()
    shown = result.pairs(result.found)
    assert shown["source"][shown["origin"] == "real"].tolist() == ["x7"]
    assert "generated" in shown["origin"][shown["source"] == "x9"].tolist()
    assert "text x7 of the corpus, unchanged" in result.pairs_html(result.found)
