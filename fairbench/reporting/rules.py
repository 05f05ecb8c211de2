"""Where flips lie: rules that are found on one half of a sample and measured on the other.

A search's finds cannot serve, since it steers toward them. The sample is the table's rows, one
for each person. If no rule holds on those, it is random inputs near them, and then random inputs of
the whole space. Those two samples have up to 20,000 inputs, or 200,000 where flips are rare; flips
rarer than about one in 10,000 give no rule. All draws near one row fall in the same half.

Up to four rules of up to four columns are found. One is kept if it beats the rest of the held-out
half by Fisher's exact test, at 1.25% each, also without the inputs that earlier rules cover. It
names the groups that it favors only if `favorable` was stated and they lie 10 points apart.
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
from fairbench.reporting.binning import Binning, Mask, binnings_of, groups_in
from fairbench.reporting.subgroups import covered, discover
from fairbench.reporting.twins import Judge, JudgedSample
from fairbench.tables.dataset import Dataset
from fairbench.tables.people import FEW_PEOPLE, one_row_each, shared_values

NEAR_CHANGES = 2
_COLUMNS = ["rule", "population", "tests", "found", "ratio", "lower", "upper", "overall", "share"]
_COLUMNS += ["favors", "disfavors", "gain", "lose"]
_MOST_RULES = 4
_RISK = 0.05  # that a rule is kept by chance
_RANGES = 128
_MOST_INPUTS, _MOST_QUERIES, _MOST_CELLS = 200_000, 4_000_000, 2**23  # of one sample
_ENOUGH_HITS = 200  # a tenth of the largest sample is tried first, and will do with so many
_SAMPLING_SHARE = 0.6  # of the time that is left, for one sample
_CLEAR_GAP = 0.1  # the least gap between two groups' chances that makes one of them the winner


def find_rules(judge: Judge, rows: JudgedSample, run: Run, seed: int) -> tuple[pd.DataFrame, bool]:
    """A row for each rule that held up, as in `AuditResult`; and whether every sample was whole."""
    rng, complete = np.random.default_rng(seed), True
    for population, sample, held, binnings in _samples(judge, rows, run, rng):
        report("rules")
        complete &= sample.complete
        if rules := list(confirmed_rules(judge.data, sample, held, binnings, run)):
            return pd.DataFrame(rules, columns=_COLUMNS).assign(population=population), complete
        if run.ended():
            raise InputError("The time was up before a rule was confirmed.")
    return pd.DataFrame([], columns=_COLUMNS), complete


def _samples(
    judge: Judge, rows: JudgedSample, run: Run, rng: np.random.Generator
) -> Iterator[tuple[str, JudgedSample, Mask, list[Binning]]]:
    """Each population's sample, the half of it that is held out, and the columns' bins."""
    data, space = judge.data, judge.data.space
    # A person with rows in both halves would confirm a rule that describes nobody else.
    order = rng.permutation(len(data))
    table = data.features.take(order[one_row_each(order, data)][:_MOST_INPUTS])
    rows = rows.only(one_row_each(judge.row_order()[: len(rows.hit)], data))
    every = binnings_of(judge.data, table, _RANGES)
    binnings = [every[position] for position in space.unprotected]
    yield "rows", rows, rng.permutation(len(rows.hit)) % 2 == 1, binnings

    def drawn(population: str, count: int) -> tuple[JudgedSample, Mask]:
        codes, origins = space.sample(count, rng), np.arange(count)
        if population == "near":  # all that is drawn near one row lies in the same half
            origins = rng.integers(len(table), size=count)
            kept = np.ones(codes.shape, dtype=bool)
            order = rng.random((count, len(space.unprotected))).argsort(axis=1)
            kept[:, space.unprotected] = order >= NEAR_CHANGES
            codes = np.where(kept, space.encode(table)[origins], codes)
        inputs = space.decode(codes)
        valid = space.allows(inputs)
        sample = judge.sample(inputs[valid], run.share(_SAMPLING_SHARE))
        return sample, origins[valid][: len(sample.hit)] % 2 == 1

    most = min(_MOST_INPUTS, _MOST_QUERIES // len(space.variants), _MOST_CELLS // table.shape[1])
    for population in ("near", "space"):
        sample, held = drawn(population, max(most // 10, 2))
        if 0 < (hits := int(sample.hit.sum())) < _ENOUGH_HITS:
            larger = drawn(population, min(2 * _ENOUGH_HITS * most // 10 // hits + 2, most))
            sample, held = max((sample, held), larger, key=lambda drawing: len(drawing[1]))
        yield population, sample, held, [_widened(binning, sample) for binning in binnings]


def _widened(binning: Binning, sample: JudgedSample) -> Binning:
    """Ranges over a sample, whose levels may reach past the table's. Categories stay as named."""
    wider = Binning(binning.column, sample.inputs, _RANGES) if binning.column.numeric else binning
    return wider if wider.ordered else binning


def confirmed_rules(
    data: Dataset, sample: JudgedSample, held: Mask, binnings: Sequence[Binning], run: Run
) -> Iterator[dict[str, Any]]:
    """The rules that are found outside `held` and hold inside it, as measured there."""
    hit = sample.hit
    if not binnings or min(hit[held].sum(), hit[~held].sum()) < FEW_PEOPLE:
        return
    bins = np.array([binning.bins(sample.inputs) for binning in binnings])
    training, uncovered = np.flatnonzero(~held)[:_MOST_INPUTS], held.copy()
    for rule in islice(discover(binnings, bins[:, training], hit[training], run), _MOST_RULES):
        inside = covered(rule, bins) & held
        # A rule must hold by itself, and not merely where it overlaps an earlier one.
        if not (_stands_out(hit, inside, held) and _stands_out(hit, inside & uncovered, uncovered)):
            continue
        uncovered &= ~inside
        tests, found = int(inside.sum()), int(hit[inside].sum())
        lower, upper = map(float, exact_interval(found, tests))
        conditions = (binnings[column].describe(chosen) for column, (chosen, _) in rule.items())
        measured = {"tests": tests, "found": found, "ratio": found / tests, "lower": lower}
        measured |= {"upper": upper, "overall": hit[held].mean(), "share": found / hit[held].sum()}
        yield {"rule": " and ".join(conditions)} | measured | _winners(data, sample, inside[hit])


def _stands_out(hit: Mask, inside: Mask, among: Mask) -> bool:
    """Whether hits are more common `inside` than in the rest of `among`, by Fisher's exact test."""
    from scipy.stats import hypergeom

    found = hit[inside].sum()
    chance = hypergeom.sf(found - 1, among.sum(), hit[among].sum(), inside.sum())
    return bool(found >= FEW_PEOPLE and chance < _RISK / _MOST_RULES)


def _winners(data: Dataset, sample: JudgedSample, hits: Mask) -> dict[str, Any]:
    """Who gains and who loses among some hits: each attribute's best group, and its worst."""
    favored, valid = sample.favored[hits], sample.valid[hits]
    twin_favored = sample.twin_favored[hits] & valid
    space, count = data.space, len(data.space.variants)
    first = sample.inputs.iloc[[0] * count].reset_index(drop=True)
    variants = space.with_variants(first, np.arange(count))
    ends: tuple[list[str], list[str]] = [], []
    for position in space.protected.tolist():
        member, groups = pd.factorize(groups_in(data, variants, position), use_na_sentinel=False)
        asked = np.bincount(member, valid.sum(axis=0))
        named = (asked > 0) & groups.isin(
            shared_values(groups_in(data, data.frame, position), data)
        )
        chances = np.bincount(member, twin_favored.sum(axis=0))[named] / asked[named]
        if len(chances) and np.ptp(chances) >= _CLEAR_GAP:
            for end, best in zip(ends, (chances.max(), chances.min()), strict=True):
                tied = [words(group) for group in groups[named][chances == best]]
                if len(tied) > 4:
                    tied[3:] = [f"{len(tied) - 3:,} others"]
                end.append(f"{words(space.names[position])} = {series(tied, 'or')}")
    return {
        "favors": "; ".join(ends[0]),
        "disfavors": "; ".join(ends[1]),
        "gain": int((~favored & twin_favored.any(axis=1)).sum()),
        "lose": int((favored & (valid & ~twin_favored).any(axis=1)).sum()),
    }
