"""`train`: the two text classifiers of the ExpGA paper."""

from typing import Any

from fairbench.core.errors import InputError, check_choice, check_count, show, unknown
from fairbench.core.run import report
from fairbench.text.corpus import Corpus

KINDS = {"lr": "logistic regression", "cnn": "convolutional network"}


def train(corpus: Corpus, kind: str, *, seed: int = 0, device: str = "cpu", **settings: Any) -> Any:
    """A fitted Pipeline that takes a list of strings. Texts without a label are left out.

    Args:
        kind: lr, on the words' TF-IDF; or cnn (torch).
        device: where a cnn is trained and run.
        settings: arguments of the classifier, such as C, or epochs for a cnn.
    """
    check_choice("kind of text model", kind, KINDS)
    check_count("seed", seed, 0, 2**32 - 1)
    if not isinstance(corpus, Corpus) or corpus.labels is None:
        raise InputError("Training needs labels. Pass fb.text.Corpus(texts, labels).")
    known = corpus.labels.notna().to_numpy()
    texts, labels = corpus.texts[known].tolist(), corpus.labels[known].infer_objects()
    if labels.nunique() < 2:
        raise InputError("Training needs texts of two or more labels. Add texts of another label.")
    pipeline = _pipeline(kind, device)
    classifier = pipeline[-1].set_params(random_state=seed)
    for name in settings:
        if name not in classifier.get_params():
            raise unknown(f"{kind} setting", name, classifier.get_params())
    classifier.set_params(**settings)
    report("training")
    try:
        return pipeline.fit(texts, labels.to_numpy())
    except InputError:
        raise
    except (TypeError, ValueError) as error:
        raise InputError(f"The {KINDS[kind]} could not be trained: {error}") from error


def _pipeline(kind: str, device: str) -> Any:
    from sklearn.feature_extraction.text import TfidfVectorizer
    from sklearn.linear_model import LogisticRegression
    from sklearn.pipeline import Pipeline

    if kind == "cnn":
        from fairbench.text.cnn import TextCNN

        return Pipeline([("model", TextCNN(device=device))])
    if device != "cpu":
        raise InputError(f"Only a cnn runs on {show(device)}. Leave out device=.")
    words = TfidfVectorizer(sublinear_tf=True)
    return Pipeline([("words", words), ("model", LogisticRegression(C=5.0, max_iter=1000))])
