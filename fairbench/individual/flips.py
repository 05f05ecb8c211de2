"""`flips`: which people in the table would be decided otherwise under other protected values."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from fairbench.core.blocks import Block, Table
from fairbench.core.budget import Budget
from fairbench.core.ranges import Seconds
from fairbench.core.result import by_group
from fairbench.core.run import Run, long_call
from fairbench.core.settings import checked
from fairbench.core.wording import percent, plural, series, words
from fairbench.individual.arrays import Keys, Positions
from fairbench.individual.base_oracle import BaseOracle
from fairbench.individual.confirming import confirm, remarks
from fairbench.individual.domain import Verdicts, selected
from fairbench.individual.engine import supervise
from fairbench.individual.pairs import PairsResult
from fairbench.individual.table_domain import TableDomain
from fairbench.models.adapter import Model
from fairbench.models.answers import Labels
from fairbench.models.confirmation import PAIRS
from fairbench.tables.dataset import Dataset, favorable_labels, renumbered, roles_of
from fairbench.tables.groups import Grouping

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_SHOWN_GROUPS = 12


@dataclass(frozen=True, kw_only=True, repr=False, eq=False)
class FlipResult(PairsResult):
    """The rows that have a twin with another label, under the table's own index.

    Attributes:
        rows: the table's rows. `tests` is fewer if the call was ended early; the tested rows
            are then a random sample.
        by_group: for each group its `tests`, `found` and `ratio`; and, if the favorable label is
            known, how many would `gain` it as their twin, and how many would `lose` it.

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
            text += f"another decision if only their {changed} changed."
        else:
            text = f"None found in {plural(self.tests, 'test')}: no tested row gets another "
            text += f"decision when only its {changed} changes. Other inputs still may."
        if self.tests < self.rows:
            text += f" The check ended early, on a random sample of the {self.rows:,} rows."
        return self.caveat + text

    def _derived(self) -> dict[str, Any]:
        return super()._derived() | {"by_group": by_group(self.by_group)}

    def _largest_groups(self) -> pd.DataFrame:
        largest = np.argsort(-self.by_group["tests"].to_numpy(), kind="stable")[:_SHOWN_GROUPS]
        return self.by_group.iloc[np.sort(largest)]

    def detail_blocks(self) -> list[Block]:
        if not self.found:
            return []
        groups = self._largest_groups()
        table = {
            "group": [words(key) for key in groups.index],
            "people": groups["tests"].map("{:,}".format).tolist(),
            "decided otherwise": [
                f"{n:,} ({percent(share)})"
                for n, share in groups[["found", "ratio"]].itertuples(False)
            ],
        }
        title = "By group" if len(groups) == len(self.by_group) else "In the largest groups"
        if "gain" in groups:
            table |= {f"would {c}": groups[c].map("{:,}".format).tolist() for c in ("gain", "lose")}
            title += f" (favorable: {series(np.ravel(self.settings['favorable']), 'or')})"
        return [Table(f"{title}:", pd.DataFrame(table))]

    def draw(self, ax: "Axes") -> None:
        from fairbench.core import style

        groups = self._largest_groups()
        places, left = np.arange(len(groups)), np.zeros(len(groups))
        parts = {"decided otherwise": (groups["found"], style.GRAY)}
        if "gain" in groups:
            parts = {
                "would gain the favorable label": (groups["gain"], style.BLUE),
                "would lose it": (groups["lose"], style.ORANGE),
                "another change": (groups["found"] - groups["gain"] - groups["lose"], style.GRAY),
            }
        for name, (counts, color) in parts.items():
            if counts.any():
                shares = 100 * (counts / groups["tests"]).to_numpy()
                ax.barh(places, shares, left=left, color=color, height=0.6, label=name)
                left = left + shares
        style.label_groups(ax, groups["tests"])
        ax.set_xlim(0, max(1.05 * left.max(initial=0), 1))
        ax.set_xlabel("People who would be decided otherwise (% of the group)")
        if self.found:
            style.legend_above(ax)


@long_call("flips")
@checked
def flips(model: Any, data: Dataset, *, max_seconds: Seconds = None) -> FlipResult:
    """Find the rows of a table that get another decision under other protected values.

    Each row is taken exactly as it is, and compared with its twins: the counterfactual rows that
    differ from it in protected attributes only, over all their levels.

    Args:
        model: a fitted estimator, a torch module, a function of a DataFrame, or a `Model`.
        data: the table.
        max_seconds: a limit on the time. The rows tested by then are a random sample.

    Returns:
        Those rows, each with a twin, and their counts by group.

    Example:
        >>> import fairbench as fb
        >>> def lender(rows):
        ...     return rows["month"] < 12 + 12 * (rows["sex"] == "male")
        >>> result = fb.flips(lender, fb.load("german"))
        >>> result.found, result.tests
        (406, 1000)
    """
    domain = _RowDomain(Model(model, data), data)
    run = Run(Budget(max_tests=len(data), max_seconds=max_seconds))
    # Only a model known to be quick starts large, since Stop waits for a batch to end.
    if domain.model.deterministic and domain.model.passes == 1 and max_seconds is None:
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

    (result,) = supervise([oracle], work, lambda: [_result(oracle, data, grouping, order)])
    return result


class _FoundRows(NamedTuple):
    row: Positions
    twin_variant: Positions
    label: Labels
    twin_label: Labels


class _RowDomain(TableDomain):
    """The table domain whose inputs are positions in the table, so that equal rows each count."""

    def __init__(self, model: Model, data: Dataset) -> None:
        super().__init__(model, data.space)
        self._features, self.size, self.row_width = data.features, len(data), data.features.shape[1]
        none = np.empty(0, np.intp)
        self.no_verdicts = Verdicts(none, none > 0, (), _FoundRows(none, none, none, none))

    def keys(self, inputs: NDArray[Any]) -> Keys:
        return inputs.astype(np.uint64)

    def regions(self, finds: Any) -> Keys:
        return np.empty(0, np.uint64)

    def judge(self, inputs: NDArray[Any], *, scored: bool = False) -> Verdicts:
        rows = self.judge_rows(self._features.take(inputs))
        found = np.flatnonzero(hit := rows.hit)
        twin = self.nearest_twin(rows.protected[found], rows.differs[found])
        finds = _FoundRows(inputs[found], twin, rows.labels[found], rows.twin_labels[found, twin])
        queries = (1 + rows.is_twin.sum(axis=1)) * (self.cost() // self.group_size)
        return Verdicts(queries, hit, (), finds)

    def frames(self, finds: Any) -> tuple[pd.DataFrame, pd.DataFrame]:
        inputs = self._features.take(finds.row)
        return inputs, self.space.with_variants(inputs, finds.twin_variant)


def _result(
    oracle: BaseOracle[_RowDomain], data: Dataset, grouping: Grouping, order: Positions
) -> FlipResult:
    ledger, model, run = oracle.ledger, oracle.domain.model, oracle.ledger.run
    finds = selected(ledger.finds, np.argsort(ledger.finds.row))
    inputs, twins = oracle.domain.frames(finds)
    labels = pd.Series(finds.label, index=inputs.index, name="label")
    twin_labels = pd.Series(finds.twin_label, index=inputs.index, name="twin label")

    table = {"tests": grouping.count(order[: ledger.tests]), "found": grouping.count(finds.row)}
    table["ratio"] = table["found"] / np.maximum(table["tests"], 1)
    answers = {*labels.unique(), *twin_labels.unique()}
    favorable = favorable_labels(data, answers)
    favored, twin_favored = (side.isin(favorable).to_numpy() for side in (labels, twin_labels))
    if (favored.any() or twin_favored.any()) and not renumbered(answers, data):
        table["gain"] = grouping.count(finds.row[twin_favored & ~favored])
        table["lose"] = grouping.count(finds.row[favored & ~twin_favored])
    caveat = model.proxy_warning()
    return FlipResult(
        guarantee="exact" if ledger.exhausted else "none",
        stopped_by=ledger.stopped_by or "done",
        settings=model.settings() | roles_of(data, favorable) | {"max_seconds": run.max_seconds},
        data_hash=data.hash,
        notes=(*data.notes, *remarks(oracle, on_proxies=not caveat)),
        caveat=caveat,
        rows=len(data),
        tests=ledger.tests,
        found=ledger.found,
        queries=model.record.rows,
        inputs=inputs,
        twins=twins,
        labels=labels,
        twin_labels=twin_labels,
        by_group=pd.DataFrame(table, index=grouping.keys)[table["tests"] > 0],
        seconds=run.seconds,
    )
