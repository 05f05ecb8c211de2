"""Where flips lie: rules that are found on one half of a sample and measured on the other.

A search's finds cannot serve, since it steers toward them. The sample is the table's rows. If they
bear out no rule, it is random inputs near them, and then random inputs of the whole space.
"""

from collections.abc import Iterator, Sequence
from itertools import islice
from typing import Any

import numpy as np
import pandas as pd

from fairbench.core.errors import InputError
from fairbench.core.intervals import exact_interval
from fairbench.core.run import Run, report
from fairbench.core.wording import series, words
from fairbench.models.adapter import Model
from fairbench.reporting.scales import FEW_ROWS, Mask, Scale
from fairbench.reporting.subgroups import covered, discover
from fairbench.reporting.twins import Twinned, all_twins, groups_in
from fairbench.tables.dataset import Dataset

NEAR_CHANGES = 2
COLUMNS = ["rule", "population", "tests", "found", "ratio", "lower", "upper", "overall", "share"]
COLUMNS += ["favors", "disfavors", "gain", "lose"]
_MOST_RULES = 4
_RISK = 0.05  # that a rule is kept by chance
_RANGES = 128
_MOST_INPUTS, _MOST_QUERIES, _MOST_CELLS = 200_000, 4_000_000, 2**23  # of one sample
_ENOUGH_HITS = 200  # a tenth of the largest sample is tried first, and will do with so many
_ASKING = 0.6  # of the time that is left, for one sample
_CLEAR = 0.1  # the least gap between two groups' chances that makes one of them the winner


def find_rules(
    model: Model,
    data: Dataset,
    rows: Twinned | None,
    favorable: Sequence[Any],
    clock: Run,
    seed: int,
) -> tuple[pd.DataFrame, bool]:
    """A row for each rule that held up, as in `AuditResult`; and whether every sample was whole."""
    rng, complete = np.random.default_rng(seed), True
    for population, sample, held, scales in _samples(model, data, rows, favorable, clock, rng):
        report("rules")
        complete &= sample.complete
        rules = [
            {"population": population} | own for own in _rules(data, sample, held, scales, clock)
        ]
        if rules:
            return pd.DataFrame(rules, columns=COLUMNS), complete
        if clock.ended():
            raise InputError("The time was up before a rule was confirmed.")
    return pd.DataFrame([], columns=COLUMNS), complete


def _samples(
    model: Model,
    data: Dataset,
    rows: Twinned | None,
    favorable: Sequence[Any],
    clock: Run,
    rng: np.random.Generator,
) -> Iterator[tuple[str, Twinned, Mask, list[Scale]]]:
    """Each population's sample, the half of it that is held out, and the columns' bins."""
    space = data.space
    table = data.features.take(rng.permutation(len(data))[:_MOST_INPUTS])
    scales = [Scale(space.columns[position], table, _RANGES) for position in space.unprotected]
    if rows is not None:
        yield "rows", rows, rng.permutation(len(rows.hit)) % 2 == 1, scales

    def drawn(population: str, count: int) -> tuple[Twinned, Mask]:
        codes, origins = space.sample(count, rng), np.arange(count)
        if population == "near":  # all that is drawn near one row lies in the same half
            origins = rng.integers(len(table), size=count)
            kept = np.ones(codes.shape, dtype=bool)
            order = rng.random((count, len(space.unprotected))).argsort(axis=1)
            kept[:, space.unprotected] = order >= NEAR_CHANGES
            codes = np.where(kept, space.encode(table)[origins], codes)
        inputs = space.decode(codes)
        valid, asking = space.allows(inputs), Run(max(_ASKING * clock.remaining, 1e-9))
        sample = Twinned.of(model, data, inputs[valid], favorable, asking)
        return sample, origins[valid][: len(sample.hit)] % 2 == 1

    most = min(_MOST_INPUTS, _MOST_QUERIES // len(space.variants), _MOST_CELLS // table.shape[1])
    for population in ("near", "space"):
        sample, held = drawn(population, max(most // 10, 2))
        if 0 < (hits := int(sample.hit.sum())) < _ENOUGH_HITS:
            larger = drawn(population, min(2 * _ENOUGH_HITS * most // 10 // hits + 2, most))
            sample, held = max((sample, held), larger, key=lambda own: len(own[1]))
        # Stated levels may reach past the table's values. Categories are named by the table alone.
        wider = [Scale(s.column, sample.inputs, _RANGES) if s.column.numeric else s for s in scales]
        own = [new if new.ordered else old for new, old in zip(wider, scales, strict=True)]
        yield population, sample, held, own


def _rules(
    data: Dataset, sample: Twinned, held: Mask, scales: Sequence[Scale], clock: Run
) -> Iterator[dict[str, Any]]:
    hit = sample.hit
    if not scales or min(hit[held].sum(), hit[~held].sum()) < FEW_ROWS:
        return
    bins = np.array([scale.bins(sample.inputs) for scale in scales])
    finding, overall, left = np.flatnonzero(~held)[:_MOST_INPUTS], hit[held].mean(), held.copy()
    for rule in islice(discover(scales, bins[:, finding], hit[finding], clock), _MOST_RULES):
        inside = covered(rule, bins) & held
        # A rule must hold by itself, and not merely where it overlaps an earlier one.
        if not (_stands_out(hit, inside, held) and _stands_out(hit, inside & left, left)):
            continue
        left &= ~inside
        tests, found = int(inside.sum()), int(hit[inside].sum())
        lower, upper = map(float, exact_interval(found, tests))
        conditions = (scales[column].describe(own.chosen) for column, own in rule.items())
        measured = {"tests": tests, "found": found, "ratio": found / tests, "lower": lower}
        measured |= {"upper": upper, "overall": overall, "share": found / hit[held].sum()}
        yield {"rule": " and ".join(conditions)} | measured | _sides(data, sample, inside[hit])


def _stands_out(hit: Mask, inside: Mask, among: Mask) -> bool:
    """Whether hits are more common `inside` than in the rest of `among`, by Fisher's exact test."""
    from scipy.stats import hypergeom

    found = hit[inside].sum()
    chance = hypergeom.sf(found - 1, among.sum(), hit[among].sum(), inside.sum())
    return bool(found >= FEW_ROWS and chance < _RISK / _MOST_RULES)


def _sides(data: Dataset, sample: Twinned, hits: Mask) -> dict[str, Any]:
    """Who gains and who loses among some hits: each attribute's best group, and its worst."""
    favored, valid = sample.favored[hits], sample.valid[hits]
    theirs = sample.twin_favored[hits] & valid
    variants, space = all_twins(data, sample.inputs.iloc[:1]), data.space
    ends: tuple[list[str], list[str]] = [], []
    for position in space.protected.tolist():
        member, groups = pd.factorize(groups_in(data, variants, position), use_na_sentinel=False)
        asked = np.bincount(member, valid.sum(axis=0))
        chances = np.bincount(member, theirs.sum(axis=0))[asked > 0] / asked[asked > 0]
        if np.ptp(chances) >= _CLEAR:
            for end, best in zip(ends, (chances.max(), chances.min()), strict=True):
                tied = [words(group) for group in groups[asked > 0][chances == best]]
                tied[3:] = [f"{len(tied) - 3:,} others"] if len(tied) > 4 else tied[3:]
                end.append(f"{words(space.names[position])} = {series(tied, 'or')}")
    return {
        "favors": "; ".join(ends[0]),
        "disfavors": "; ".join(ends[1]),
        "gain": int((~favored & theirs.any(axis=1)).sum()),
        "lose": int((favored & (valid & ~theirs).any(axis=1)).sum()),
    }
