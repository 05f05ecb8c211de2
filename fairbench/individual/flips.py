"""`flips`: which people in the table would be decided otherwise under other protected values."""

from dataclasses import dataclass
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from fairbench.core.blocks import Block, Table
from fairbench.core.errors import InputError
from fairbench.core.interrupts import despite_interrupt
from fairbench.core.pacing import Pacer
from fairbench.core.result import by_group
from fairbench.core.run import Run, StoppedBy, report
from fairbench.core.wording import percent, plural, series, words
from fairbench.individual.confirming import remarks
from fairbench.individual.pairs import PairsResult
from fairbench.individual.twins import nearest_twin
from fairbench.models.adapter import Labels, Model
from fairbench.models.confirmation import PAIRS, confirm_pairs, spread
from fairbench.tables.dataset import Dataset, favorable_labels, renumbered, roles_of
from fairbench.tables.groups import Grouping
from fairbench.tables.space import Space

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


def flips(model: Any, data: Dataset, *, max_seconds: float | None = None) -> FlipResult:
    """Ask the model about every row of the table and all its twins.

    A twin differs from its row in protected attributes only, over all their levels. The rows are
    taken exactly as they are.
    """
    clock = Run(max_seconds)
    adapted = Model(model, data)
    features, space = data.features, data.space
    count = len(space.variants)
    batches: list[_Batch] = []
    done, found, steady = 0, 0, adapted.deterministic
    grouping, interrupted = despite_interrupt(lambda: Grouping.of(data))
    stopped_by: StoppedBy = "user" if interrupted else "done"
    try:
        # Only a model known to be quick starts large, since Stop waits for a batch to end.
        quick = steady and adapted.passes == 1 and max_seconds is None
        pacer = Pacer(clock, features.shape[1], first=8192 if quick else 64)
        # In random order, so that a call that ends early has tested a fair sample.
        order = np.random.default_rng(0).permutation(len(data))
        while done < len(data) and not interrupted:
            if ended := clock.ended():
                stopped_by = ended
                break
            report("flips", done / len(data))
            rows = np.sort(order[done : done + max(pacer.rows // count, 1)])
            with pacer.timing(len(rows) * count):
                batches.append(_judge_rows(adapted, space, features, rows))
            done, found = done + len(rows), found + len(batches[-1].found)
            if not steady and found >= PAIRS:
                steady = _confirm(adapted, space, features, batches)
        if not steady and found and stopped_by != "user":
            steady = _confirm(adapted, space, features, batches)
    except KeyboardInterrupt:
        stopped_by = "user"
    except InputError as error:
        if not adapted.record.erratic:
            error.partial = _result(adapted, data, grouping, batches, "stall", clock, steady)
        raise
    return despite_interrupt(
        lambda: _result(adapted, data, grouping, batches, stopped_by, clock, steady)
    )[0]


@dataclass(frozen=True)
class _Batch:
    """Tested rows by position, and for the found ones among them, the twin and both labels."""

    tested: NDArray[np.intp]
    found: NDArray[np.intp]
    twin_variant: NDArray[np.intp]
    label: Labels
    twin_label: Labels


def _joined(batches: list[_Batch], name: str) -> NDArray[Any]:
    return np.concatenate([getattr(batch, name) for batch in batches] or [np.empty(0, int)])


def _confirm(model: Model, space: Space, features: pd.DataFrame, batches: list[_Batch]) -> bool:
    """True once the model has repeated its labels for some of the pairs; otherwise it raises."""
    some = spread(sum(len(batch.found) for batch in batches), PAIRS)
    found, variant, label, twin_label = (
        _joined(batches, name)[some] for name in ("found", "twin_variant", "label", "twin_label")
    )
    inputs = features.take(found)
    confirm_pairs(model, inputs, space.with_variants(inputs, variant), label, twin_label)
    return True


def _judge_rows(
    model: Model, space: Space, features: pd.DataFrame, rows: NDArray[np.intp]
) -> _Batch:
    n, count = len(rows), len(space.variants)
    people = features.take(rows).reset_index(drop=True)
    columns = [space.columns[position] for position in space.protected]
    own = np.column_stack([column.find(people) for column in columns])
    on_levels = (own >= 0).all(axis=1)
    own_variant = space.variant_of(np.maximum(own, 0))

    # A row whose protected values are levels is one of its own variants; any other is asked too.
    expanded = people.take(np.repeat(np.arange(n), count)).reset_index(drop=True)
    asked = space.with_variants(expanded, np.tile(np.arange(count), n))
    wanted = space.allows(asked).copy()
    place = np.arange(n) * count + own_variant
    wanted[place[on_levels]] = True
    if not on_levels.all():
        place[~on_levels] = n * count + np.arange(np.count_nonzero(~on_levels))
        asked = pd.concat([asked, people[~on_levels]], ignore_index=True)
        wanted = np.append(wanted, np.ones(len(asked) - len(wanted), dtype=bool))
        own = np.column_stack([column.nearest(people) for column in columns])
    answers = model.predict(asked if wanted.all() else asked[wanted].reset_index(drop=True))

    labels = answers if wanted.all() else answers.take(np.cumsum(wanted) - 1)
    label, variants = labels.take(place), labels[: n * count].reshape(n, count)
    flipped = (variants != label[:, None]) & wanted[: n * count].reshape(n, count)
    found = np.flatnonzero(flipped.any(axis=1))
    twin = nearest_twin(space, own[found], flipped[found])
    return _Batch(rows, rows[found], twin, label[found], variants[found, twin])


def _result(
    model: Model,
    data: Dataset,
    grouping: Grouping,
    batches: list[_Batch],
    stopped_by: StoppedBy,
    clock: Run,
    steady: bool,
) -> FlipResult:
    joined = partial(_joined, batches)
    order = np.argsort(joined("found"))
    tested, found = joined("tested"), joined("found")[order]
    inputs = data.features.take(found)
    labels = pd.Series(joined("label")[order], index=inputs.index, name="label")
    twin_labels = pd.Series(joined("twin_label")[order], index=inputs.index, name="twin label")

    caveat = model.proxy_warning()
    table = {"tests": grouping.count(tested), "found": grouping.count(found)}
    table["ratio"] = table["found"] / np.maximum(table["tests"], 1)
    answers = {*labels.unique(), *twin_labels.unique()}
    favorable = favorable_labels(data, answers)
    mine, theirs = labels.isin(favorable).to_numpy(), twin_labels.isin(favorable).to_numpy()
    if (mine.any() or theirs.any()) and not renumbered(answers, data):
        table["gain"] = grouping.count(found[theirs & ~mine])
        table["lose"] = grouping.count(found[mine & ~theirs])
    return FlipResult(
        guarantee="exact" if len(tested) == len(data) else "none",
        stopped_by=stopped_by,
        settings=model.settings() | roles_of(data, favorable) | {"max_seconds": clock.max_seconds},
        data_hash=data.hash,
        notes=(*data.notes, *model.notes, *remarks(len(tested), len(found), caveat, steady)),
        caveat=caveat,
        rows=len(data),
        tests=len(tested),
        found=len(found),
        queries=model.record.rows,
        inputs=inputs,
        twins=data.space.with_variants(inputs, joined("twin_variant")[order]),
        labels=labels,
        twin_labels=twin_labels,
        by_group=pd.DataFrame(table, index=grouping.keys)[table["tests"] > 0],
        seconds=clock.seconds,
    )
