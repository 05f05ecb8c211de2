"""`train`: the two text classifiers of the ExpGA paper."""

from typing import Annotated, Any

from fairbench.core.errors import InputError, show
from fairbench.core.ranges import Choice
from fairbench.core.run import long_call
from fairbench.core.settings import checked
from fairbench.models.training import ON_CPU, EstimatorSeed, fit_pipeline
from fairbench.text.corpus import Corpus

KINDS = {"lr": "logistic regression", "cnn": "convolutional network"}


@long_call("training")
@checked
def train(
    corpus: Corpus,
    kind: Annotated[str, Choice(*KINDS, noun="kind of text model")],
    *,
    seed: EstimatorSeed = 0,
    device: str = "cpu",
    **settings: Any,
) -> Any:
    """Train a classifier of the texts' labels. Texts without a label are left out.

    Args:
        corpus: texts with labels.
        kind: lr, on the words' TF-IDF; or cnn (torch).
        seed: the classifier's `random_state`.
        device: where a cnn is trained and run.
        settings: arguments of the classifier, such as C, or for a cnn dimensions, widths, filters,
            vocabulary, max_words, dropout, epochs, batch_size and learning_rate.

    Returns:
        A fitted scikit-learn Pipeline that takes a list of strings.

    Example:
        >>> model = train(Corpus(["a fine film", "a dull film"], ["good", "bad"]), "lr")
        >>> model.predict(["so dull"]).tolist()
        ['bad']
    """
    if not isinstance(corpus, Corpus) or corpus.labels is None:
        raise InputError("Training needs labels. Pass fb.text.Corpus(texts, labels).")
    known = corpus.labels.notna().to_numpy()
    texts, labels = corpus.texts[known].tolist(), corpus.labels[known].infer_objects()
    if labels.nunique() < 2:
        raise InputError("Training needs texts of two or more labels. Add texts of another label.")
    settings = {"random_state": seed} | settings
    return fit_pipeline(_steps(kind, device), settings, texts, labels.to_numpy(), KINDS[kind])


def _steps(kind: str, device: str) -> list[tuple[str, Any]]:
    if kind == "cnn":
        from fairbench.text.cnn import TextCNN

        return [("model", TextCNN(device=device))]
    if device != "cpu":
        raise InputError(f"Only a cnn can run on {show(device)}. Pass ", ON_CPU, ".")
    from sklearn.feature_extraction.text import TfidfVectorizer
    from sklearn.linear_model import LogisticRegression

    words = TfidfVectorizer(sublinear_tf=True)
    return [("words", words), ("model", LogisticRegression(C=5.0, max_iter=1000))]
