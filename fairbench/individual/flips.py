"""`flips`: which people in the table would be decided otherwise under other protected values."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from fairbench.core.blocks import Block, Table
from fairbench.core.budget import Budget
from fairbench.core.errors import InputError
from fairbench.core.messages import Message
from fairbench.core.ranges import Seconds, Tolerance
from fairbench.core.result import by_group
from fairbench.core.run import Run, long_call
from fairbench.core.settings import checked
from fairbench.core.wording import amount, percent, plural, series
from fairbench.individual.arrays import Keys, Logs, Mask, Positions
from fairbench.individual.base_oracle import BaseOracle
from fairbench.individual.confirming import confirm, remarks
from fairbench.individual.criterion import another, criterion_for
from fairbench.individual.domain import Verdicts, selected
from fairbench.individual.engine import open_tests, supervise, try_steadiness
from fairbench.individual.pairs import PairsResult
from fairbench.individual.table_domain import TableDomain
from fairbench.individual.twin_limit import default_seconds, time_note
from fairbench.models.adapter import Limit, Model, table_for
from fairbench.models.answers import Labels, is_answer
from fairbench.models.confirmation import PAIRS
from fairbench.models.label_check import check_against_labels
from fairbench.tables.dataset import Dataset, favorable_labels, favorable_targets, roles_of
from fairbench.tables.decision_words import favorable_answers
from fairbench.tables.groups import Grouping, group_names
from fairbench.tables.people import naming_limit

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_SHOWN_GROUPS = 12
_MOVES = {"gain": "would gain", "lose": "would lose"}
_MOVES |= {"higher": "twin higher", "lower": "twin lower"}
_SIZES = {"mean_change": "mean change", "largest": "largest change"}


@dataclass(frozen=True, kw_only=True, repr=False, eq=False)
class FlipResult(PairsResult):
    """The rows that have a twin with another label, under the table's own index.

    Attributes:
        rows: the table's rows. `tests` is fewer if the call was ended early; the tested rows
            are then a random sample.
        by_group: for each group its `tests`, `found` and `ratio`; and, if the favorable label was
            stated, how many would `gain` it as their twin, and how many would `lose` it. If it
            was only assumed, those two columns are named for the labels: "0 → 1" and "1 → 0".
            Under a tolerance they count those whose twin's score is `higher` and `lower`. Over
            all tested rows, found or not, `mean_change` is then how a twin's score differs from
            the row's on average; `mean_size` and `largest` are of each row's furthest twin.

    Example:
        >>> import fairbench as fb
        >>> result = fb.flips(lambda rows: rows["sex"] == "male", fb.load("german"))
        >>> result.by_group["found"].to_dict()
        {'female': 310, 'male': 690}
    """

    rows: int
    by_group: pd.DataFrame

    @property
    def headline(self) -> str:
        changed = series(self.settings["protected"], "or")
        if not self.tests:
            return self.caveat + "The check of twins ended early, before any row was tested."
        if self.found:
            text = f"{self.found:,} of {self.tests:,} people ({percent(self.ratio)}) would get "
            text += f"{another(self.settings)} if only their {changed} changed."
        else:
            text = f"None found in {plural(self.tests, 'test')}: no tested row gets "
            text += f"{another(self.settings)} when only its {changed} changes. "
            text += "Other inputs still may."
        text += f" {self.size_text}".rstrip()
        if self.tests < self.rows:
            text += f" The check ended early, on a random sample of the {self.rows:,} rows."
        return self.caveat + text + self.one_sided_text + self.open_text

    @property
    def mean_difference(self) -> float:
        """Under a tolerance, how far a tested row's furthest twin is off on average; else NaN."""
        if self.tolerance is None or not self.tests:
            return float("nan")
        sizes, tests = self.by_group["mean_size"], self.by_group["tests"]
        return float((sizes * tests).sum(min_count=1) / max(tests[sizes.notna()].sum(), 1))

    @property
    def size_text(self) -> str:
        """How far scores move, in a sentence; empty without a tolerance."""
        if np.isnan(self.mean_difference):
            return ""
        mean, most = amount(self.mean_difference), amount(self.by_group["largest"].abs().max())
        return f"Over all tested rows the score moves by {mean} on average, and by up to {most}."

    def _derived(self) -> dict[str, Any]:
        derived = super()._derived() | {"by_group": by_group(self.by_group)}
        if self.tolerance is not None:
            derived["mean_difference"] = self.mean_difference
            derived["largest_difference"] = self.by_group["largest"].abs().max()
        return derived

    @staticmethod
    def moves_in_words(groups: pd.DataFrame) -> dict[str, list[str]]:
        """For some rows of `by_group`, the columns that say which way people would move."""
        counts, sizes = groups.iloc[:, 3:5].items(), groups.filter(list(_SIZES)).items()
        table = {_MOVES.get(name, name): list(map("{:,}".format, n)) for name, n in counts}
        return table | {_SIZES[name]: [amount(x, signed=True) for x in of] for name, of in sizes}

    def who(self) -> tuple[pd.Series | None, None]:
        return self.ids, None  # all are real

    def _largest_groups(self) -> pd.DataFrame:
        largest = np.argsort(-self.by_group["tests"].to_numpy(), kind="stable")[:_SHOWN_GROUPS]
        return self.by_group.iloc[np.sort(largest)]

    def detail_blocks(self) -> list[Block]:
        if not self.found and not self.size_text:
            return []
        groups = self._largest_groups()
        table = {
            "group": group_names(groups.index),
            "people": groups["tests"].map("{:,}".format).tolist(),
            "decided otherwise" if self.tolerance is None else "beyond the tolerance": [
                f"{n:,} ({percent(share)})"
                for n, share in groups[["found", "ratio"]].itertuples(False)
            ],
        }
        title = "By group" if len(groups) == len(self.by_group) else "In the largest groups"
        table |= self.moves_in_words(groups)
        if "gain" in groups:
            title += f" (favorable: {series(np.ravel(self.settings['favorable']), 'or')})"
        return [Table(f"{title}:", pd.DataFrame(table))]

    def draw(self, ax: "Axes") -> None:
        from fairbench.core import style

        groups = self._largest_groups()
        places, left = np.arange(len(groups)), np.zeros(len(groups))
        parts = {"decided otherwise": (groups["found"], style.GRAY)}
        if self.tolerance is not None:
            parts = {
                "the twin's score is higher": (groups["higher"], style.BLUE),
                "the twin's score is lower": (groups["lower"], style.ORANGE),
            }
        elif len(groups.columns) > 3:
            up, down = groups.columns[3:]
            stated = up == "gain"
            parts = {
                "would gain the favorable label" if stated else up: (groups[up], style.BLUE),
                "would lose it" if stated else down: (groups[down], style.ORANGE),
                "another change": (groups["found"] - groups[up] - groups[down], style.GRAY),
            }
        for name, (counts, color) in parts.items():
            if counts.any():
                shares = 100 * (counts / groups["tests"]).to_numpy()
                ax.barh(places, shares, left=left, color=color, height=0.6, label=name)
                left = left + shares
        style.label_groups(ax, groups["tests"])
        ax.set_xlim(0, max(1.05 * left.max(initial=0), 1))
        fate = "be decided otherwise" if self.tolerance is None else "move beyond the tolerance"
        ax.set_xlabel(f"People who would {fate} (% of the group)")
        if self.found:
            style.legend_above(ax)


@long_call("flips")
@checked
def flips(
    model: Any,
    data: Dataset,
    *,
    tolerance: Tolerance = None,
    max_queries: Limit = None,
    max_seconds: Seconds = None,
) -> FlipResult:
    """Find the rows of a table that get another decision under other protected values.

    Each row is taken exactly as it is, and compared with its twins: the counterfactual rows that
    differ from it in protected attributes only, over all their levels.

    Args:
        model: a fitted estimator, a torch module, a function of a DataFrame, or a `Model`.
        data: the table.
        tolerance: compare scores in place of decisions, and find the rows from which a twin's
            differs by more than this. The score is a regressor's prediction, a function's one
            number, or a classifier's probability of the favorable label.
        max_queries: the most rows to give the model, in place of the model's own limit.
        max_seconds: a limit on the time. The rows tested by then are a random sample. By default
            there is none, unless a row has over 1,000 twins; then it is 20.

    Returns:
        Those rows, each with a twin, and their counts by group.

    Example:
        >>> import fairbench as fb
        >>> def lender(rows):
        ...     return rows["month"] < 12 + 12 * (rows["sex"] == "male")
        >>> result = fb.flips(lender, fb.load("german"))
        >>> result.found, result.tests
        (406, 1000)
        >>> def limit(rows):
        ...     return rows["month"] * (100 + 20 * (rows["sex"] == "male"))
        >>> result = fb.flips(limit, fb.load("german"), tolerance=500)
        >>> result.found, result.by_group["mean_change"].round().to_dict()
        (230, {'female': 389.0, 'male': -431.0})
    """
    data = table_for(model, data)
    adapted = Model(model, data, as_scores=tolerance is not None, max_queries=max_queries)
    domain = _RowDomain(adapted, data, tolerance)
    run = Run(Budget(max_tests=len(data), max_seconds=max_seconds or default_seconds(data)))
    # Only a model known to be quick starts large, since Stop waits for a batch to end.
    if domain.model.deterministic and domain.model.passes == 1 and run.max_seconds is None:
        domain.first_batch = 8192
    oracle = BaseOracle(domain, run, stage="flips")
    ledger, grouping = oracle.ledger, run.insist(lambda: Grouping.of(data))
    # In random order, so that a call that ends early has tested a fair sample.
    order = np.random.default_rng(0).permutation(len(data))

    def work() -> None:
        while not ledger.exhausted:
            oracle.judge(order[ledger.tests : ledger.tests + oracle.batch_size])
            if ledger.found >= PAIRS:  # so that an erratic model is refused early
                confirm(oracle)

    def last_check(oracle: BaseOracle[_RowDomain]) -> None:
        if ledger.exhausted:
            try_steadiness(oracle, data.features)

    def conclude() -> list[FlipResult]:
        cut_short = max_seconds is None and ledger.stopped_by == "time"
        return [_result(oracle, data, grouping, order, [time_note(data)] if cut_short else [])]

    return supervise([oracle], work, conclude, last_check)[0]


class _FoundRows(NamedTuple):
    row: Positions
    twin_variant: Positions
    label: Labels
    twin_label: Labels


class _RowDomain(TableDomain):
    """The table domain whose inputs are positions in the table, so that equal rows each count."""

    def __init__(self, model: Model, data: Dataset, tolerance: float | None) -> None:
        super().__init__(model, data.space, criterion_for(model, tolerance))
        self._features, self.size, self.row_width = data.features, len(data), data.features.shape[1]
        none = np.empty(0, np.intp)
        self.no_verdicts = Verdicts(none, none > 0, (), _FoundRows(none, none, none, none))
        self.decided = Logs([none, none])  # the rows that were judged, and their labels
        self.moved = Logs([none, *np.empty((2, 0))])  # those, and their mean and furthest change

    def keys(self, inputs: NDArray[Any]) -> Keys:
        return inputs.astype(np.uint64)

    def regions(self, finds: Any) -> Keys:
        return np.empty(0, np.uint64)

    def judge(self, inputs: NDArray[Any], *, scored: bool = False) -> Verdicts:
        rows = self.judge_rows(self._features.take(inputs))
        found = np.flatnonzero(hit := rows.hit)
        sides: tuple[Any, ...] = rows.protected, rows.differs, rows.labels, rows.twin_labels
        twin = self.twin_of(*(side[found] for side in sides))
        finds = _FoundRows(inputs[found], twin, rows.labels[found], rows.twin_labels[found, twin])
        queries = (1 + rows.is_twin.sum(axis=1)) * (self.cost() // self.group_size)
        if self.criterion.tolerance is None:
            self.decided.extend([inputs[known := is_answer(rows.labels)], rows.labels[known]])
        else:
            changes = np.nan_to_num(rows.twin_labels - rows.labels[:, None])
            furthest = changes[np.arange(len(inputs)), np.abs(changes).argmax(axis=1)]
            twins = (rows.is_twin & is_answer(rows.twin_labels)).sum(axis=1)
            known = is_answer(rows.labels) & ((twins > 0) | ~rows.is_twin.any(axis=1))
            mean = changes.sum(axis=1) / np.maximum(twins, 1)
            self.moved.extend([inputs[known], mean[known], furthest[known]])
        return Verdicts(queries, hit, (), finds)

    def frames(self, finds: Any) -> tuple[pd.DataFrame, pd.DataFrame]:
        inputs = self._features.take(finds.row)
        return inputs, self.space.with_variants(inputs, finds.twin_variant)


def _result(
    oracle: BaseOracle[_RowDomain],
    data: Dataset,
    grouping: Grouping,
    order: Positions,
    notes: list[str],
) -> FlipResult:
    ledger, model, run = oracle.ledger, oracle.domain.model, oracle.ledger.run
    finds = selected(ledger.finds, np.argsort(ledger.finds.row))
    inputs, twins = oracle.domain.frames(finds)
    labels = pd.Series(finds.label, index=inputs.index, name="label")
    twin_labels = pd.Series(finds.twin_label, index=inputs.index, name="twin label")

    table = {"tests": grouping.count(order[: ledger.tests]), "found": grouping.count(finds.row)}
    table["ratio"] = table["found"] / np.maximum(table["tests"], 1)
    answers = set() if model.as_scores else {*labels.unique(), *twin_labels.unique()}
    favorable, marked = favorable_labels(data, answers), favorable_answers(data, list(answers))
    if model.as_scores:
        table, marked = table | _sizes(oracle.domain, finds, grouping), ()
    elif answers.intersection(marked):
        try:
            notes += _against_true_labels(oracle.domain, data, favorable)
            moves = _moves(labels, twin_labels, favorable, assumed=data.assumes_favorable)
            table |= {name: grouping.count(finds.row[mask]) for name, mask in moves.items()}
        except InputError as doubt:  # the pairs are pairs whichever way round the labels are
            notes.append(Message("Who would gain is not counted. ", doubt.message))
            marked = ()
    caveat = model.proxy_warning()
    settings = oracle.domain.settings() | roles_of(data, favorable) | naming_limit(data)
    return FlipResult(
        guarantee="exact" if ledger.steady else "none",
        stopped_by=ledger.stopped_by or "done",
        settings=settings | {"max_queries": model.max_queries, "max_seconds": run.max_seconds},
        data_hash=data.hash,
        notes=(*data.notes, *notes, *remarks(oracle, on_proxies=not caveat)),
        caveat=caveat,
        rows=len(data),
        tests=ledger.tests,
        found=ledger.found,
        queries=model.record.rows,
        inputs=inputs,
        twins=twins,
        labels=labels,
        twin_labels=twin_labels,
        favorable=marked,
        ids=None if data.ids is None else data.ids.take(finds.row),
        real=pd.Series(True, inputs.index, name="real"),
        by_group=pd.DataFrame(table, index=grouping.keys)[table["tests"] > 0],
        seconds=run.seconds,
        **open_tests(model),
    )


def _sizes(domain: _RowDomain, finds: _FoundRows, grouping: Grouping) -> dict[str, Any]:
    """The columns of `by_group` that a tolerance adds."""
    rows, mean, furthest = domain.moved.rows
    changes = pd.DataFrame({"mean": mean, "size": np.abs(furthest), "furthest": furthest})
    groups, every = changes.groupby(grouping.member[rows]), range(len(grouping.keys))
    means = groups.mean().reindex(every)
    low, high = (groups["furthest"].agg(end).reindex(every) for end in ("min", "max"))
    rises = finds.twin_label > finds.label
    return {
        "higher": grouping.count(finds.row[rises]),
        "lower": grouping.count(finds.row[~rises]),
        "mean_change": means["mean"].to_numpy(),
        "mean_size": means["size"].to_numpy(),
        "largest": np.where(high >= -low, high, low),
    }


def _against_true_labels(domain: _RowDomain, data: Dataset, favorable: list[Any]) -> list[str]:
    """Notes on a model that does worse than chance; an error if its labels may be swapped."""
    if data.labels is None or data.assumes_favorable:
        return []
    rows, decided = domain.decided.rows
    y_true, favored = data.labels.take(rows), pd.Series(decided).isin(favorable).to_numpy()
    positive, known = y_true.isin(favorable_targets(data)).to_numpy(), y_true.notna().to_numpy()
    return check_against_labels(domain.model, favored[positive], favored[known & ~positive])


def _moves(
    labels: pd.Series, twin_labels: pd.Series, favorable: list[Any], *, assumed: bool
) -> dict[str, Mask]:
    """The pairs that move to the favorable label and from it. If it is assumed, nobody gains."""
    before, after = (side.isin(favorable).to_numpy() for side in (labels, twin_labels))
    if not assumed:
        decided = is_answer(labels) & is_answer(twin_labels)
        return {"gain": after & ~before & decided, "lose": before & ~after & decided}
    one, zero = favorable[0], False if isinstance(favorable[0], bool) else 0
    return {
        f"{zero} → {one}": after & labels.isin([zero]).to_numpy(),
        f"{one} → {zero}": before & twin_labels.isin([zero]).to_numpy(),
    }
