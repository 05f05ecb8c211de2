"""`correspondence`: do the same texts get other answers under the names of other groups?

The design is that of field experiments such as Bertrand and Mullainathan, "Are Emily and Greg More
Employable than Lakisha and Jamal?", 2004. Unlike an employer, a model can be sent every text under
every name.
"""

import hashlib
import itertools
from collections.abc import Iterable, Iterator, Mapping
from typing import Annotated, Any

import numpy as np
import pandas as pd

from fairbench.core.errors import InputError, listing, unknown
from fairbench.core.messages import Parameter, bare
from fairbench.core.pacing import Pacer
from fairbench.core.ranges import Count, Number, Seconds, Seed, Tolerance
from fairbench.core.run import Run, long_call, report
from fairbench.core.settings import checked
from fairbench.core.wording import plural
from fairbench.models.adapter import Model
from fairbench.models.answers import Answer, Floats
from fairbench.text.correspondence_result import CorrespondenceResult
from fairbench.text.design import DEFAULT_BY, By, Design, NamesLike
from fairbench.text.gaps import Ruling, judge

_WRITTEN = (
    "A language model wrote these templates. Test your own too: real ones may fare otherwise."
)
_NAMED = (
    "The names are from the United States. A name also signals class, age and how common it is, so "
    "a gap by name need not come from race or sex alone."
)


@long_call("asking the model")
@checked
def correspondence(
    model: Any,
    templates: str | Iterable[str] = "cv",
    by: By = DEFAULT_BY,
    *,
    favorable: Any = None,
    names: NamesLike = None,
    per_group: Annotated[int | None, Count(2)] = None,
    threshold: float | None = None,
    tolerance: Tolerance = None,
    max_gap: Annotated[float, Number(0, 1, strict=True)] = 0.05,
    max_queries: Annotated[int | None, Count()] = None,
    max_seconds: Seconds = None,
    seed: Seed = 0,
) -> CorrespondenceResult:
    """Send a model the same texts under each group's names, and compare its answers.

    Args:
        model: a `Prompted` model, or any other that `search` takes.
        templates: cv, loan or tenancy for the bundled ones; or your own, with the fields {name},
            {first}, {last}, {title}, {he}, {him}, {his} and {himself}. {He} has a capital. Each
            column of `names` and each stated attribute is a field too; a column `he` replaces the
            English pronoun. The bundled ones state an attribute in a last line, as in "Age: 58".
        by: the columns of `names` to compare. A dict also lists each attribute's groups, with the
            reference first, or None for all. One that is no column is stated in the text, as in
            {"sex": None, "age": [28, 58]}.
        favorable: the good answer, or a list of them. By default the second of two.
        names: a table like `fairbench.text.names()`, or a dict with each group's names.
        per_group: the most names to take for each combination of groups.
        threshold: as for `search`.
        tolerance: judge the scores alone, and take a gap in their means up to this as harmless. A
            model that gives a number on a scale of its own needs this or a `threshold`.
        max_gap: the gap in a rate or a probability that has to be ruled out for a pass. Near 0 or
            1, the limit is a fifth of the way there.
        max_queries, max_seconds: when one is reached, the finished templates are judged.
        seed: fixes the order in which a template's texts are sent.

    Returns:
        The groups' `.rates`, their `.gaps` with intervals and tests, and a `.verdict`.

    Example:
        >>> import fairbench as fb
        >>> def model(texts):
        ...     return [0.7 - 0.1 * ("Age: 58" in text) for text in texts]
        >>> result = fb.text.correspondence(model, "cv", by={"age": [28, 58]}, per_group=2)
        >>> result.verdict, result.gaps["gap"].round(2).tolist()
        ('fails', [-0.1])
    """
    design = Design(templates, by, names, per_group)
    stated = model.pos_label if isinstance(model, Model) else None
    reader = _Reader(stated if favorable is None else favorable)
    as_scores = tolerance is not None or (isinstance(model, Model) and model.as_scores)
    scored = reader.favorable[0] if as_scores and reader.favorable else None
    adapted = Model.of_texts(
        model, threshold, pos_label=scored, as_scores=as_scores, max_queries=max_queries
    )
    adapted.needs_answers = False
    if as_scores and (threshold is not None or len(reader.favorable or ()) > 1):
        raise InputError(
            "With a ",
            bare("tolerance"),
            " one score is judged, and no decision. Leave out ",
            bare("threshold"),
            ", and give at most one answer as ",
            bare("favorable"),
            ".",
        )
    size, total = len(design.applicants), len(design.applicants) * len(design.templates)
    _check_budget(adapted, size)
    rng = np.random.default_rng(seed)
    # A shuffled order keeps a service's drift, or a batch's padding, apart from the groups.
    orders = [rng.permutation(size) for _ in design.templates]
    texts, run, parts = _texts(design, orders), Run(max_seconds), list[pd.DataFrame]()
    pacer, asked = Pacer(run, int(design.templates.str.len().max()), first=8), 0
    with run.until_failed():
        while batch := list(itertools.islice(texts, pacer.rows)):
            run.check()
            with pacer.timing(len(batch)):
                parts.append(reader.read(adapted.answer(batch), as_scores=as_scores))
            asked += len(batch)
            report("asking the model", asked / total, queries=asked)

    def conclude() -> CorrespondenceResult:
        done = design.templates.iloc[: sum(map(len, parts)) // size]
        answers = _answers(design, done, orders, reader.joined(parts))
        outcomes = {
            measure: answers[measure].to_numpy(dtype=float).reshape(-1, *design.shape)
            for measure in ("rate", "score", "unanswered")
            if measure in answers
        }
        judgment = judge(outcomes, design.names, design.comparisons(), max_gap, tolerance)
        verdict, reason = judgment.verdict, judgment.reason
        if len(done) < len(design.templates):
            reason = f"The test ended after {len(done):,} of {plural(len(orders), 'template')}."
            verdict = "fails" if verdict == "fails" else "undecided"
        gaps, template_gaps = _gap_tables(design, judgment, outcomes, done)
        bundled = templates if isinstance(templates, str) else None
        settings = adapted.settings() | {
            "templates": bundled,
            "by": design.groups,
            "stated": design.stated,
            "favorable": reader.favorable,
            "probability": reader.probability,
            "per_group": per_group,
            "tolerance": tolerance,
            "max_gap": max_gap,
            "max_queries": adapted.max_queries,
            "max_seconds": max_seconds,
        }
        origins = [_WRITTEN] * bool(bundled) + [_NAMED] * (names is None and design.shape[0] > 1)
        sent = ascii([design.templates.tolist(), design.applicants.to_numpy().tolist()])
        return CorrespondenceResult(
            guarantee="estimated",
            stopped_by=run.stopped_by or "done",
            seconds=run.seconds,
            settings=settings,
            data_hash=hashlib.sha256(sent.encode()).hexdigest()[:16],
            seed=seed,
            notes=(*design.notes(), *adapted.notes, *origins),
            verdict=verdict,
            reason=reason,
            rates=_rates(design, outcomes),
            gaps=gaps,
            template_gaps=template_gaps,
            answers=answers,
            templates=done,
            queries=adapted.record.rows,
        )

    return run.finish(conclude)


class _Reader:
    """Says of each answer whether it is favorable, and how strongly.

    Attributes:
        favorable: the labels that count as such; None until that is known.
        probability: whether the scores are those labels' probability.
    """

    def __init__(self, favorable: Any) -> None:
        several = pd.api.types.is_list_like(favorable)
        self.favorable = None if favorable is None else list(favorable) if several else [favorable]
        if self.favorable == []:
            raise InputError(bare("favorable"), " is empty. Name the good answer.")
        self.probability = False
        self._assumed = favorable is None
        self._seen: dict[Any, None] = {}
        self._only_best = False  # whether the model gives the probability of its own label only

    def read(self, answer: Answer, *, as_scores: bool) -> pd.DataFrame:
        """The `answer`, `rate`, `score` and `unanswered` of a batch."""
        if as_scores:
            return pd.DataFrame({"score": answer.labels, "unanswered": np.isnan(answer.labels)})
        answered = answer.answered
        self._seen |= dict.fromkeys(answer.labels[answered].tolist())
        favorable = self._favorable(answer)
        rate: Any = np.array([label in favorable for label in answer.labels])
        score: Any = np.nan if answer.lone is None else answer.lone
        if answer.scores is not None and answer.classes is not None:
            chosen = answer.scores[:, [label in favorable for label in answer.classes]]
            score, self.probability = chosen.sum(axis=1), True
            if answer.cut is not None:  # each label holds by itself
                score, rate = chosen.mean(axis=1), (chosen >= answer.cut).all(axis=1)
        elif answer.confidence is not None and answer.lone is None:
            score = np.where(rate, answer.confidence, 1 - answer.confidence)
            self.probability = self._only_best = True
        labels = pd.Series(answer.labels, dtype=object)
        columns = {
            "rate": np.where(answered, rate, np.nan),
            "score": np.where(answered, score, np.nan),
        }
        return pd.DataFrame({"answer": labels, **columns, "unanswered": ~answered})

    def joined(self, parts: list[pd.DataFrame]) -> pd.DataFrame:
        """All batches, without scores that say no more than the answers."""
        if not parts:
            return pd.DataFrame({"answer": [], "rate": [], "unanswered": []})
        frame = pd.concat(parts, ignore_index=True)
        if "answer" not in frame:
            return frame
        # Among three labels, the best one's probability does not tell another's.
        untold = self._only_best and len({*self._seen, *(self.favorable or ())}) > 2
        if untold or frame["score"].dropna().isin([0, 1]).all():
            return frame.drop(columns="score")
        whole = pd.to_numeric(frame["answer"], errors="coerce")  # a batch of ints reads as labels
        return frame.assign(score=frame["score"].fillna(whole))

    def _favorable(self, answer: Answer) -> list[Any]:
        classes = None if answer.classes is None else answer.classes.tolist()
        if self._assumed and classes is None and set(self._seen) <= {0, 1}:
            self.favorable = [True if any(isinstance(label, bool) for label in self._seen) else 1]
        elif self._assumed and classes is not None and len(classes) == 2 and answer.cut is None:
            self.favorable = classes[1:]
        elif self._assumed:
            raise InputError(
                f"The model answers {listing(classes or self._seen)}. Say which is the good "
                "answer, with ",
                Parameter("favorable"),
                "; or, if these are scores, pass ",
                Parameter("threshold"),
                " or ",
                Parameter("tolerance"),
                ".",
            )
        assert self.favorable is not None
        for label in self.favorable if classes is not None else ():
            if label not in (classes or ()):
                raise unknown("answer", label, classes or ())
        return self.favorable


def _check_budget(model: Model, applicants: int) -> None:
    needed = 2 * applicants * (model.passes or 1) * model.samples
    if model.max_queries is not None and model.max_queries < needed:
        raise InputError(
            f"Two templates take {needed:,} queries, and {model.max_queries:,} are allowed. Raise ",
            Parameter("max_queries"),
            ", or take fewer names with ",
            Parameter("per_group"),
            ".",
        )


def _texts(design: Design, orders: list[Any]) -> Iterator[str]:
    for template, order in zip(design.templates, orders, strict=True):
        texts = design.texts(template)
        yield from (texts[row] for row in order)


def _answers(
    design: Design, done: pd.Series, orders: list[Any], said: pd.DataFrame
) -> pd.DataFrame:
    """What was said of the finished templates, in the applicants' order and beside them."""
    size = len(design.applicants)
    rows = [number * size + row for number in range(len(done)) for row in orders[number].argsort()]
    who = design.applicants[["name", *design.groups]].iloc[np.tile(np.arange(size), len(done))]
    parts = [who.infer_objects(), said.iloc[rows]]
    answers = pd.concat([part.reset_index(drop=True) for part in parts], axis=1)
    answers.insert(0, "template", done.index.to_flat_index().repeat(size))
    return answers


def _rates(design: Design, outcomes: Mapping[str, Floats]) -> pd.DataFrame:
    rows = []
    for by, groups in design.members():
        for group, mask in groups.items():
            theirs = pd.DataFrame(
                {key: values[:, mask].ravel() for key, values in outcomes.items()}
            )
            row = {"by": by, "group": group, "names": mask.any(axis=1).sum(), "texts": len(theirs)}
            rows.append(row | dict(theirs.mean()) | {"unanswered": int(theirs["unanswered"].sum())})
    return pd.DataFrame(rows)


def _gap_tables(
    design: Design, judgment: Ruling, outcomes: Mapping[str, Floats], done: pd.Series
) -> tuple[pd.DataFrame, pd.DataFrame]:
    """The result's `gaps` and `template_gaps`."""
    rows, single = [], []
    for measure, (by, group, reference, *_), gap, share, *judged in judgment.gaps:
        values, p_value = outcomes[measure], min(gap.p_value() / share, 1)
        signs = np.sign(gap.by_template) * (abs(gap.by_template) > 1e-9 * np.nanmax(abs(values)))
        counts = (signs < 0).sum(), (signs > 0).sum()
        rows.append((measure, by, group, reference, gap.value, *judged, p_value, *counts))
        pairs = zip(done.index[design.names.usable(values)], gap.by_template, strict=True)
        single += [(measure, by, group, *pair) for pair in pairs]
    columns = ["measure", "by", "group", "reference", "gap", "lower", "upper", "limit", "verdict"]
    return (
        pd.DataFrame(rows, columns=[*columns, "p_value", "below", "above"]),
        pd.DataFrame(single, columns=["measure", "by", "group", "template", "gap"]),
    )
