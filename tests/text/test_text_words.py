"""Tokens, twins and marking."""

import re

import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import fairbench as fb
from fairbench.core.blocks import TextPair, TextPairs
from fairbench.core.render import as_html
from fairbench.text import word_diff
from fairbench.text.attributes import attribute_of
from fairbench.text.tokens import Edit, Tokens, article
from fairbench.text.wordlists import listed

quick = settings(max_examples=150, derandomize=True, deadline=None, database=None)
WORDS = [
    "he",
    "She",
    "HIS",
    "her",
    "him",
    "an",
    "a",
    "uncle",
    "French",
    "the UK",
    "dog",
    "<b>",
    "é",
]
GAPS = [" ", "  ", ", ", ".\n", "-", "'", "\t"]
sentences = st.lists(st.tuples(st.sampled_from(WORDS), st.sampled_from(GAPS))).map(
    lambda parts: "".join(word + gap for word, gap in parts)
)


@quick
@given(st.text())
def test_tokens_lose_nothing(text):
    tokens = Tokens(text)
    assert tokens.edited(Edit(i, i + 1, word) for i, word in enumerate(tokens.words)) == text


@pytest.mark.parametrize(
    ("text", "twin"),
    [
        ("HE  said:\t'She's my Mom!'", "SHE  said:\t'He's my Dad!'"),
        ("I saw her.", "I saw him."),
        ("I saw her dog.", "I saw his dog."),
        ("It made her cry, so I gave her flowers.", "It made him cry, so I gave him flowers."),
        ("She gave her best performance.", "He gave his best performance."),
        ("I like her very much.", "I like him very much."),
        ('It is her "style", against her will.', 'It is his "style", against his will.'),
        ("We took her home to her on-screen son.", "We took him home to his on-screen daughter."),
        ("His book is his, not hers.", "Her book is hers, not his."),
        ("A friend of his was there.", "A friend of hers was there."),
        ("A friend of his called.", "A friend of hers called."),
        ("That dog of his barked at me.", "That dog of hers barked at me."),
        ("A cousin of his works here.", "A cousin of hers works here."),
        ("Two friends of his came by.", "Two friends of hers came by."),
        ("A friend of his estranged wife", "A friend of her estranged husband"),
        ("A friend of his parents called.", "A friend of her parents called."),
        ("A copy of his collected works", "A copy of her collected works"),
        ("The end of his twisted, evil plan", "The end of her twisted, evil plan"),
        ("On top of his bed.", "On top of her bed."),
        ("We paid her 500 dollars.", "We paid him 500 dollars."),
        ("They fined her £1,500 for it.", "They fined him £1,500 for it."),
        ("It took her two hours.", "It took him two hours."),
        ("We paid her bills.", "We paid his bills."),
        ("We paid her 3 employees.", "We paid his 3 employees."),
        ("We sold her 2-door car.", "We sold his 2-door car."),
        ("Mary loves her job.", "Richard loves his job."),
        ("Miss Jones and Mr. Lee", "Mr Jones and Ms. Lee"),
        ("Oh man, he is Batman, not Spider-Man.", "Oh man, she is Batman, not Spider-Man."),
        ("Man, I miss her.", "Man, I miss him."),
        ("He read Stephen King and saw Dead Man.", "She read Stephen King and saw Dead Man."),
        ("Write to he@man.org about him", "Write to he@man.org about her"),
        ("David wrote it for the actors.", "Mary wrote it for the actresses."),
        ("in about a boy , he shines", "in about a boy , she shines"),
        ("a boy and girl", "a girl and boy"),
    ],
)
def test_gender_twins(text, twin):
    assert fb.text.twins(text) == [twin]


@pytest.mark.parametrize(
    ("text", "attribute"),
    [
        ("", "gender"),
        ("Don't miss the human theme. Miss it and weep.", "gender"),
        ("john was there, for 20 ms.", "gender"),
        ("Boy, was it dull, said each to his or her friend.", "gender"),
        ("Das ist ein Film, den man nicht sehen kann.", "gender"),
        ("We ate turkey and French fries. Polish the floor.", "country"),
        ("It is in French, about Latin America.", "country"),
    ],
)
def test_words_that_only_look_sensitive(text, attribute):
    assert fb.text.twins(text, attribute) == []


def test_her_is_read_as_real_reviews_use_his_and_him():
    """Where a reviewer wrote "his" or "him", the right reading of "her" is known."""
    right = []
    for text in fb.text.load("imdb").texts[3000:3600]:
        for match in re.finditer(r"(\w+ )(his|him)\b(.{0,30})", text):
            before, word, after = match.groups()
            if twins := fb.text.twins(f"{before}her{after}"):
                right.append(twins[0].split()[1][:3] == word)
    assert len(right) > 500
    assert sum(right) / len(right) > 0.93


@pytest.mark.parametrize(
    ("text", "twin"),
    [
        ("An American film, made in the USA.", "A French film, made in France."),
        ("a french star of FRANCE", "an italian star of ITALY"),
        ("The French are proud.", "The Germans are proud."),
        ("She is Polish and lives in Poland.", "She is Turkish and lives in Turkey."),
        ("An Italian met two Italians.", "A Spaniard met two Spaniards."),
    ],
)
def test_country_twins(text, twin):
    assert twin in fb.text.twins(text, "country")


def test_countries_stay_apart_and_ungrammatical_twins_are_left_out():
    twins = fb.text.twins("Germany beat Brazil", "country")
    assert len(twins) == 48
    assert all(len(set(twin.split())) == 3 for twin in twins)
    assert not any("French" in twin for twin in fb.text.twins("He met a Russian.", "country"))
    assert not any("turkey" in twin for twin in fb.text.twins("set in spain", "country"))


@pytest.mark.parametrize(
    ("word", "wanted"),
    [("heiress", "an"), ("Ukrainian", "a"), ("unique", "a"), ("uninteresting", "an"), ("one", "a")],
)
def test_article(word, wanted):
    assert article(word) == wanted


def test_own_pairs():
    rows = [("church", "mosque", "temple"), ("Christian", "Muslim", "orthodox Jew")]
    assert fb.text.twins("A Christian went to church. Church!", rows) == [
        "A Muslim went to mosque. Mosque!",
        "An orthodox Jew went to temple. Temple!",
    ]
    assert fb.text.twins("Er sieht sie.", {"er": "sie", "sie": "er"}) == ["Sie sieht er."]


@pytest.mark.parametrize(
    "attribute",
    ["sex", 3, [], ["he", "she"], [("he",)], [("a", "")], [("a", "a")], [("a", "b"), ("b", "c")]],
)
def test_bad_attributes(attribute):
    with pytest.raises(fb.InputError):
        attribute_of(attribute)


@quick
@given(sentences)
def test_a_gender_twin_differs_in_listed_words_only(text):
    for twin in fb.text.twins(text):
        mine, theirs = Tokens(text), Tokens(twin)
        assert mine.separators == theirs.separators
        changed = {
            w
            for pair in zip(mine.lower, theirs.lower, strict=True)
            for w in pair
            if len(set(pair)) > 1
        }
        assert set() < changed <= listed("gender", "pairs") | {"a", "an"}


@quick
@given(sentences, sentences)
def test_runs_spell_both_texts(text, other):
    for twin in [other, *fb.text.twins(text, "country")[:1]]:
        runs = word_diff.segments(text, twin)
        assert "".join(run.mine for run in runs) == text
        assert "".join(run.theirs for run in runs) == twin


def test_marking():
    text, twin = (
        "The male doctor <b>is an uncle, he says",
        "The female doctor <b>is a niece, she says",
    )
    assert word_diff.changes(text, twin) == "male → female, an → a, uncle → niece, he → she"
    parts = word_diff.stretches(text, twin, "The doctor <b>is an uncle, he claims")
    html = as_html([TextPairs("", [TextPair("", "", parts)])])
    assert "<p>The <mark>male → female</mark> doctor &lt;b&gt;is " in html
    assert '<u title="The source has: claims">says</u></p>' in html
    assert word_diff.marked_text("From the UK he came", "From Spain he came") == (
        "From [the UK → Spain] he came"
    )
    assert word_diff.marked_text("John Lee and he", "Jane Lee and she") == (
        "[John → Jane] Lee and [he → she]"
    )
    filler = "word " * 500
    assert len(word_diff.marked_text(f"{filler}he {filler}", f"{filler}she {filler}")) < 220


def test_a_corpus_pairs_two_series_by_index_and_all_else_by_position():
    frame = pd.DataFrame({"text": list("abcd"), "y": [1, 2, 3, 4]}, index=[3, 0, 2, 1])
    pairs = dict(zip(frame["text"], frame["y"], strict=True))
    for texts, labels in [
        (frame["text"].sort_index(), frame["y"]),
        (frame["text"].tolist(), frame["y"]),
        (frame["text"], frame["y"].to_numpy()),
    ]:
        corpus = fb.text.Corpus(texts, labels)
        assert dict(zip(corpus.texts, corpus.labels, strict=True)) == pairs
    for labels in (frame["y"].set_axis([5, 6, 7, 8]), pairs, set(frame["y"])):
        with pytest.raises(fb.InputError):
            fb.text.Corpus(frame["text"], labels)


def test_a_file_of_texts_is_read_with_the_readers_options(tmp_path):
    (path := tmp_path / "reviews.tsv").write_text('"fine\t1\ndull"\t0\n')
    corpus = fb.text.load("sst", path=path, names=["text", "label"], quoting=3)
    assert (corpus.texts.tolist(), corpus.labels.tolist()) == (['"fine', 'dull"'], [1, 0])
