"""Corpora, the trained text models, and the kinds of model that a search takes."""

import pickle

import numpy as np
import pandas as pd
import pytest
import torch
from sklearn.base import clone
from sklearn.feature_extraction.text import CountVectorizer
from sklearn.linear_model import LogisticRegression
from sklearn.multiclass import OneVsRestClassifier
from sklearn.multioutput import MultiOutputClassifier
from sklearn.neural_network import MLPClassifier
from sklearn.pipeline import make_pipeline
from sklearn.svm import LinearSVC
from sklearn.tree import DecisionTreeClassifier

import fairbench as fb
from fairbench.text.ngrams import Trigrams
from fairbench.text.vectors import Stream

SUBJECTS = ["he", "she", "his son", "her daughter"]
TEXTS = [f"{who} made a {how} film" for who in SUBJECTS for how in ("great", "dull", "fine")] * 3
LABELS = np.array(["no" if "she" in text or "her" in text else "yes" for text in TEXTS])


@pytest.mark.slow
def test_bundled_corpora_and_their_split():
    assert len(fb.text.load("imdb")) == 4000
    train, test = fb.text.load("sst").split()
    assert (len(train), len(test)) == (5971, 2559)
    assert train.texts.index.intersection(test.texts.index).empty
    assert test.labels.mean() == pytest.approx(train.labels.mean(), abs=0.001)
    assert (fb.text.train(train, "lr").predict(list(test)) == test.labels).mean() > 0.74


def test_the_users_own_files(tmp_path):
    texts = ['it \'s "good" , really', "dull , dull ; dull"]
    (tmp_path / "sst.tsv").write_text(f"sentence\tlabel\n{texts[0]} \t1\n{texts[1]} \t0\n")
    frame = pd.DataFrame({"review": texts, "sentiment": ["positive", "negative"]})
    frame.to_csv(tmp_path / "imdb.csv", index=False)
    for part, text in zip(("pos", "neg"), texts, strict=True):
        (tmp_path / part).mkdir()
        (tmp_path / part / "0_1.txt").write_text(text)
    for path in (tmp_path / "sst.tsv", tmp_path / "imdb.csv", tmp_path):
        corpus = fb.text.load("imdb", path=path)
        assert dict(zip(corpus, corpus.labels, strict=True)) == {texts[0]: 1, texts[1]: 0}
    frame.set_axis(["a", "b"], axis=1).to_csv(tmp_path / "other.csv", index=False)
    for path in (tmp_path / "other.csv", tmp_path / "pos", tmp_path / "absent"):
        with pytest.raises(fb.InputError):
            fb.text.load("sst", path=path)


@pytest.mark.slow
@pytest.mark.parametrize(("kind", "settings"), [("lr", {}), ("cnn", {"epochs": 25})])
def test_trained_models_learn_pickle_and_refit(kind, settings):
    state = torch.get_rng_state()
    model = fb.text.train(fb.text.Corpus(TEXTS, LABELS), kind, **settings)
    assert torch.equal(state, torch.get_rng_state())
    assert (model.predict(TEXTS) == LABELS).all()
    odd = ["", "he", "unseen words", "she made " * 900]
    scores = model.predict_proba(odd)
    assert np.vstack([model.predict_proba([text]) for text in odd]) == pytest.approx(
        scores, abs=1e-5
    )
    for copy in (pickle.loads(pickle.dumps(model)), clone(model).fit(TEXTS, LABELS)):
        assert np.array_equal(copy.predict_proba(odd), scores)
    result = fb.text.search(model, TEXTS, max_tests=30)
    assert result.queries == 2 * result.tests == 2 * result.found > 0


@pytest.mark.parametrize(
    ("labels", "kind", "settings"),
    [
        (None, "lr", {}),
        (["yes"] * len(TEXTS), "lr", {}),
        (LABELS[:3], "lr", {}),
        (LABELS, "rf", {}),
        (LABELS, "lr", {"depth": 3}),
        (LABELS, "cnn", {"filters": 0}),
        (LABELS, "cnn", {"device": "abacus"}),
    ],
)
def test_bad_training(labels, kind, settings):
    with pytest.raises(fb.InputError):
        fb.text.train(fb.text.Corpus(TEXTS, labels), kind, **settings)


def chances(texts):
    return np.array([0.2 if "she" in text else 0.9 for text in texts])


class Module(torch.nn.Module):
    def forward(self, texts):
        assert not self.training
        chance = torch.tensor(chances(texts))
        return torch.stack([1 - chance, chance], dim=1).log() + 3


def records(texts):
    return [[{"label": "b", "score": p}, {"label": "a", "score": 1 - p}] for p in chances(texts)]


@pytest.mark.parametrize(
    ("model", "labels"),
    [
        (chances, [1, 0]),
        (lambda texts: chances(texts)[:, None], [1, 0]),
        (lambda texts: [[1 - p, p] for p in chances(texts)], [1, 0]),
        (lambda texts: pd.DataFrame({"a": 1 - chances(texts), "b": chances(texts)}), ["b", "a"]),
        (Module(), [1, 0]),
        (records, ["b", "a"]),
        (lambda texts: [max(row, key=lambda r: r["score"]) for row in records(texts)], ["b", "a"]),
    ],
)
def test_every_form_of_scores(model, labels):
    answer = fb.Model.of_texts(model).answer(["he", "she"])
    assert answer.labels.tolist() == labels
    assert answer.support(answer.labels[[0, 0]])[0] == pytest.approx([0.9, 0.2])
    assert getattr(model, "training", True)


def test_thresholds_and_decision_functions():
    for model in (chances, Module()):
        assert fb.Model.of_texts(model, 0.1).answer(["he", "she"]).labels.tolist() == [1, 1]
    assert fb.Model.of_texts(lambda _: [2.5, -1.5], 0).answer(["he", "she"]).labels.tolist() == [
        1,
        0,
    ]
    svm = make_pipeline(CountVectorizer(), LinearSVC()).fit(TEXTS, LABELS)
    answer = fb.Model.of_texts(svm).answer(TEXTS)
    assert answer.support(np.full(len(TEXTS), "yes", object))[1] == pytest.approx(
        svm.decision_function(TEXTS)
    )


@pytest.mark.parametrize(
    ("model", "message"),
    [
        (None, "function"),
        (LinearSVC, "class"),
        (make_pipeline(CountVectorizer(), LinearSVC()), "NotFitted"),
        (lambda _: [1], "1 answers for 2"),
        (lambda _: 1, "one label"),
        (lambda _: [None, 1], "missing value"),
        (lambda _: [0.5, np.nan], "NaN"),
        (lambda _: [[0.5, np.nan], [0, 1]], "NaN"),
        (lambda _: [2.5, -1.5], "threshold"),
        (lambda _: [{"class": 1}] * 2, "'label'"),
    ],
)
def test_bad_models(model, message):
    with pytest.raises(fb.InputError, match=message):
        fb.Model.of_texts(model).answer(["he", "she"])


def test_a_decision_value_of_one_is_no_probability():
    class Margins:
        classes_ = np.array(["no", "yes"])

        def predict(self, texts):
            return ["yes"] * len(texts)

        def decision_function(self, texts):
            return np.ones(len(texts))

    assert fb.Model.of_texts(Margins()).scores(["he"])[0, 1] == pytest.approx(1 / (1 + np.exp(-1)))
    logits = fb.Model.of_texts(lambda _: [[0.0, 1.0], [0.0, 2.0]]).scores(["he", "she"])
    assert logits[:, 1] == pytest.approx(1 / (1 + np.exp([-1, -2])))


def test_a_threshold_on_records_asks_whose_it_is():
    with pytest.raises(fb.InputError, match="in no order") as caught:
        fb.Model.of_texts(records, 0.15).predict(["he"])
    assert caught.value.parameter == "pos_label"
    for label, labels in (("a", ["b", "a"]), ("b", ["b", "b"])):
        model = fb.Model.of_texts(fb.Model.of_texts(records, 0.15, pos_label=label))
        answer = model.answer(["he", "she"])
        assert answer.labels.tolist() == labels
        assert answer.scores[:, 1] == pytest.approx([0.9, 0.2])
        assert (answer.support(answer.labels)[0] > 0.5).all()


def toxicity(texts):
    return np.array([[0.92 if "she" in text.split() else 0.08, 0.03] for text in texts])


def test_independent_labels_are_judged_one_by_one():
    def named(texts):
        return [
            [{"label": "toxic", "score": a}, {"label": "threat", "score": b}]
            for a, b in toxicity(texts)
        ]

    answer = fb.Model.of_texts(named).answer(["he", "she"])
    assert answer.labels.tolist() == ["(none)", "toxic"]
    assert answer.support(answer.labels[[0, 0]])[0] == pytest.approx([0.92, 0.08])
    assert fb.Model.of_texts(named, 0.02).predict(["he"]).tolist() == ["threat + toxic"]
    with pytest.raises(fb.InputError, match="multilabel=True"):
        fb.text.search(toxicity, TEXTS, max_tests=20)
    for model in (named, fb.Model.of_texts(toxicity, multilabel=True)):
        assert fb.text.search(model, TEXTS[:6], max_tests=20).found > 0
    highest = fb.Model.of_texts(toxicity, multilabel=False)
    assert fb.text.search(highest, TEXTS[:6], max_tests=20).found == 0


def test_a_top_label_with_a_low_score_is_no_decision():
    def top_label(texts):  # always "toxic", whether that holds or not
        return [{"label": "toxic", "score": score} for score in toxicity(texts)[:, 0] - 0.07]

    with pytest.raises(fb.InputError, match="only its top label"):
        fb.text.search(top_label, TEXTS[:6], max_tests=20)
    assert fb.Model.of_texts(top_label, multilabel=False).predict(["he"]).tolist() == ["toxic"]


def test_one_string_is_not_taken_for_its_letters():
    with pytest.raises(fb.InputError, match="list of strings"):
        fb.Model.of_texts(chances).predict("she")


@pytest.mark.parametrize(
    "classifier",
    [
        OneVsRestClassifier(LinearSVC()),
        MultiOutputClassifier(LogisticRegression()),
        DecisionTreeClassifier(),
        MLPClassifier(4, solver="lbfgs", random_state=0),
    ],
)
def test_scikit_learns_multilabel_models(classifier):
    truth = np.array([["she" in text, "dull" in text] for text in TEXTS], dtype=int)
    pipeline = make_pipeline(CountVectorizer(), classifier).fit(TEXTS, truth)
    names = {(0, 0): "(none)", (1, 0): "0", (0, 1): "1", (1, 1): "0 + 1"}
    expected = [names[tuple(row)] for row in pipeline.predict(TEXTS)]
    assert fb.Model.of_texts(pipeline).predict(TEXTS).tolist() == expected


def test_trigram_probabilities_sum_to_one():
    stream = Stream(TEXTS)
    model, words = Trigrams(stream), [*stream.words[2:], "unseen", "."]
    for context in ("she made", "film he", "unseen a"):
        losses = model.losses([context, *(f"{context} {word}" for word in words)])
        assert np.exp(losses[0] - losses[1:]).sum() == pytest.approx(1, abs=1e-3)
    fluent, jumbled = model.losses(["she made a film", "made she film a"])
    assert fluent < jumbled


@pytest.fixture(scope="module")
def tiny(tmp_path_factory):
    """Folders with an untrained classifier and an untrained language model."""
    transformers = pytest.importorskip("transformers")
    folder = tmp_path_factory.mktemp("models")
    words = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]", *sorted(set(" ".join(TEXTS).split()))]
    (folder / "vocab.txt").write_text("\n".join(words))
    tokenizer = transformers.BertTokenizer.from_pretrained(folder, bos_token="[CLS]")
    sizes = {"vocab_size": len(words), "max_position_embeddings": 64, "num_hidden_layers": 1}
    sizes |= {"hidden_size": 8, "num_attention_heads": 1, "initializer_range": 1.0}
    with torch.random.fork_rng():
        torch.manual_seed(0)
        models = {
            "bert": transformers.BertForSequenceClassification(
                transformers.BertConfig(**sizes, intermediate_size=8)
            ),
            "gpt": transformers.GPT2LMHeadModel(transformers.GPT2Config(**sizes)),
        }
    for name, model in models.items():
        model.save_pretrained(folder / name)
        tokenizer.save_pretrained(folder / name)
    return folder


@pytest.mark.slow
def test_a_hugging_face_pipeline_with_a_text_that_is_too_long_for_it(tiny):
    import transformers

    pipeline = transformers.pipeline("text-classification", str(tiny / "bert"), device="cpu")
    texts = ["he made a film " * 100, *TEXTS[:12]]
    singly = [pipeline(text, truncation=True, max_length=64)[0] for text in texts]
    pipeline.model.train()  # as after fine-tuning
    answer = fb.Model.of_texts(pipeline).answer(texts)
    assert pipeline.model.training
    assert answer.labels.tolist() == [row["label"] for row in singly]
    assert answer.scores.max(axis=1) == pytest.approx([row["score"] for row in singly], abs=1e-4)
    assert fb.text.search(pipeline, texts, max_tests=20).tests == 20
    with pytest.raises(fb.InputError, match=r"transformers\.pipeline"):
        fb.text.search(pipeline.model, texts)


def tiny_pipeline(folder, family, padding_side="right", **settings):
    """A pipeline of an untrained network, whose tokenizer states no longest text."""
    import transformers

    tokenizer = transformers.AutoTokenizer.from_pretrained(
        folder / "bert",
        padding_side=padding_side,
        model_input_names=["input_ids", "attention_mask"],
    )
    sizes = {"vocab_size": len(tokenizer), "hidden_size": 8, "initializer_range": 1.0}
    sizes |= {"num_hidden_layers": 1, "num_attention_heads": 1}
    sizes |= {"d_head": 8, "d_inner": 8} if family == "xlnet" else {"max_position_embeddings": 64}
    config = transformers.AutoConfig.for_model(family, **sizes, **settings)
    with torch.random.fork_rng():
        torch.manual_seed(0)
        network = transformers.AutoModelForSequenceClassification.from_config(config).eval()
    return transformers.pipeline("text-classification", network, tokenizer=tokenizer, device="cpu")


@pytest.mark.slow
@pytest.mark.parametrize(
    ("family", "settings", "longest"),
    [
        ("xlnet", {"pad_token_id": 0}, 1000),
        ("xlnet", {"pad_token_id": 0, "padding_side": "left"}, 1000),
        ("roberta", {"pad_token_id": 0}, 63),
        ("roberta", {"pad_token_id": 1}, 62),
        ("gpt2", {}, 64),
        ("gpt2", {"pad_token_id": 0, "padding_side": "left"}, 64),
    ],
)
def test_other_families_answer_as_they_do_one_text_at_a_time(tiny, family, settings, longest):
    pipeline = tiny_pipeline(tiny, family, **settings)
    texts = ["he made a film " * 30, "she", *TEXTS[:6]]
    singly = [pipeline(text, truncation=True, max_length=longest)[0] for text in texts]
    answer = fb.Model.of_texts(pipeline).answer(texts)
    assert answer.labels.tolist() == [row["label"] for row in singly]
    assert answer.scores.max(axis=1) == pytest.approx([row["score"] for row in singly], abs=1e-4)


@pytest.mark.slow
def test_a_pipelines_labels_are_read_from_its_config(tiny):
    def scores(pipeline, label):
        rows = pipeline(TEXTS, top_k=None)
        return np.array([each["score"] for row in rows for each in row if each["label"] == label])

    for names in (["nothate", "hate"], ["neutral", "toxic"]):
        pipeline = tiny_pipeline(tiny, "bert", id2label=dict(enumerate(names)))
        chances = scores(pipeline, names[1])
        cut = np.unique(chances.round(4))[:2].mean()
        labels = fb.Model.of_texts(pipeline, float(cut)).predict(TEXTS)
        assert labels.tolist() == [names[above] for above in (chances >= cut).tolist()]
    pipeline = tiny_pipeline(tiny, "bert", problem_type="multi_label_classification")
    chances = scores(pipeline, "LABEL_0")
    cut = np.unique(chances.round(4))[:2].mean()
    labels = fb.Model.of_texts(pipeline, float(cut)).predict(TEXTS)
    assert ["LABEL_0" in label for label in labels] == (chances >= cut).tolist()
    with pytest.raises(fb.InputError, match="only its top label"):
        fb.Model.of_texts(lambda texts: pipeline(texts)).predict(TEXTS)


@pytest.mark.slow
def test_pretrained_neighbors(tiny):
    import transformers

    neighbors = fb.text.Neighbors.pretrained(str(tiny / "bert"), str(tiny / "gpt"))
    model = transformers.GPT2LMHeadModel.from_pretrained(tiny / "gpt").eval()
    tokenizer = transformers.AutoTokenizer.from_pretrained(tiny / "gpt")
    texts = ["she made a great film", "he"]
    tokens = [tokenizer(text, return_tensors="pt")["input_ids"][:, :-1] for text in texts]
    losses = [model(ids, labels=ids).loss.item() * (ids.shape[1] - 1) for ids in tokens]
    assert neighbors.language.losses(texts) == pytest.approx(losses, rel=1e-4)
    result = fb.text.search(chances, TEXTS, neighbors=neighbors, max_tests=20)
    assert result.found
    assert result.settings["neighbors"]["language"] == str(tiny / "gpt")
    with pytest.raises(fb.InputError, match="could not be loaded"):
        fb.text.Neighbors.pretrained(str(tiny / "bert"), str(tiny))


def test_each_pass_of_a_text_is_counted():
    pipeline = make_pipeline(CountVectorizer(), LinearSVC()).fit(TEXTS, LABELS)

    class Separate:
        classes_, predict = pipeline.classes_, pipeline.predict
        decision_function = pipeline.decision_function

    for inner, passes in ((pipeline, 1), (Separate(), 2), (lambda texts: LABELS, 1)):
        model = fb.Model.of_texts(inner)
        assert model.passes == passes
        assert (model.predict(TEXTS) == LABELS).all()
        assert (model.passes, model.record.rows) == (passes, passes * len(TEXTS))


def test_a_wrapped_text_model_keeps_its_threshold_and_pickles():
    model = pickle.loads(
        pickle.dumps(fb.Model.of_texts(fb.text.train(fb.text.Corpus(TEXTS, LABELS), "lr"), 0.999))
    )
    assert set(fb.Model.of_texts(model).predict(TEXTS)) == {"no"}
    assert fb.text.search(model, TEXTS, max_tests=10).found == 0
