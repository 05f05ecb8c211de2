"""Which of the twins that seem to differ count, for a model that may refuse or answer at random.

Each such pair is asked about again, round after round. We bet that it differs as it first did,
and not the other way round. If the model treats both alike, either is as likely, so by Ville's
inequality the stake ever grows to 1 / level with a chance of at most the level. A call's levels
add up to `FALSE_FINDS`, and a pair that is confirmed hands its level on.
"""

from typing import Any

import numpy as np
import pandas as pd

from fairbench.core.run import Run, Stopped, allowance
from fairbench.individual.arrays import Mask, Positions
from fairbench.individual.criterion import Criterion
from fairbench.models.adapter import Model
from fairbench.models.answers import Labels, is_answer
from fairbench.models.confirmation import check_steady

FALSE_FINDS = 0.01  # the chance that a whole call finds any pair in a fair model
_AFTER_WIN, _AFTER_LOSS, _AFTER_TIE = 1.7, 0.3, 0.93  # a tie costs too, so that a bet ends
_HOPELESS, _MOST_ROUNDS = 0.1, 200
_STEADY_WINS = 32  # independent ones, with no miss in the call; then one repeat confirms a pair


def settled(
    model: Model,
    criterion: Criterion,
    asked: Any,
    labels: Labels,
    first: Positions,
    second: Positions,
    differs: Mask,
) -> Mask:
    """`differs`, without the pairs that are noise, or in which neither twin got an answer.

    Args:
        asked, labels: the rows or texts, and the model's answers.
        first, second: the positions in those of each input and its twin. They broadcast.
    """
    first, second = np.broadcast_arrays(first, second)
    answered, record = is_answer(labels), model.record
    seeming = differs & (answered[first] | answered[second])
    counted = seeming.copy()
    if model.random and seeming.any():
        pairs = np.stack([first[seeming], second[seeming]])
        counted[seeming] = _beyond_noise(model, criterion, asked, labels[pairs], pairs)
        # A caller that needs every answer would take an unconfirmed pair for two equal ones.
        if model.needs_answers and (counted != seeming).any():
            if record.noisy:
                check_steady(model, asked)
            raise Stopped(Run().ended() or "queries")
    found, lacking = first[counted], first[~(answered[first] & answered[second])]
    record.unsettled_tests += len(unsettled := np.setdiff1d(first[seeming], found))
    record.unanswered_tests += len(np.setdiff1d(lacking, np.union1d(found, unsettled)))
    return counted


def _beyond_noise(
    model: Model, criterion: Criterion, asked: Any, labels: Labels, pairs: Positions
) -> Mask:
    """Which pairs, of shape (2, n), keep differing. One that the budget cannot settle does not."""
    record, run, count = model.record, allowance().run or Run(), pairs.shape[1]
    place = record.dropped_pairs + np.arange(1.0, count + 1)
    goal, stake = place * (place + 1) / FALSE_FINDS, np.ones(count)
    rounds, apart = np.zeros(count, np.intp), np.zeros(count)
    confirmed = np.zeros(count, bool)
    while len(live := np.flatnonzero(~confirmed & (stake > _HOPELESS) & (rounds < _MOST_ROUNDS))):
        # Few queries go to the first pairs, since spread over all they would settle none.
        draw, left = rounds[live[0]] + 1, allowance().left
        if left < 2 or run.ended():
            break
        live = live[rounds[live] == draw - 1][: int(min(max(left / 64, 1), count))]
        rows, where = np.unique(pairs[:, live].ravel(), return_inverse=True)
        inputs = asked.take(rows) if isinstance(asked, pd.DataFrame) else [asked[n] for n in rows]
        again = model.again(inputs, int(draw)).labels[where].reshape(2, -1)
        if criterion.tolerance is None:
            won, lost = ((again == way[:, live]).all(axis=0) for way in (labels, labels[::-1]))
        else:
            gap = np.nan_to_num(again[0] - again[1]) * np.sign(labels[0, live] - labels[1, live])
            won, lost = criterion.differs(*again) & [gap > 0, gap < 0]
            apart[live] += gap
        stake[live] *= np.select([won, lost], [_AFTER_WIN, _AFTER_LOSS], _AFTER_TIE)
        rounds[live] += 1
        record.noisy |= not won.all()
        steady = not record.noisy and _wins(model, inputs, where, int(draw)) >= _STEADY_WINS
        confirmed |= (rounds > 0) if steady else stake >= goal
    if criterion.tolerance is not None:
        confirmed &= apart > criterion.tolerance * rounds
    record.dropped_pairs += int(np.count_nonzero(~confirmed))
    return confirmed


def _wins(model: Model, inputs: Any, where: Positions, draw: int) -> int:
    """The call's wins so far that share no reply. Equal inputs get the same one from a cache."""
    seen = model.record.repeated
    if len(seen) < 2 * _STEADY_WINS:
        given = pd.Series(inputs) if model.takes_texts else inputs[model.backend.columns]
        keys = pd.util.hash_pandas_object(given, index=False).to_numpy()
        for pair in keys[where].reshape(2, -1).T.tolist():
            if seen.isdisjoint(replies := {(key, draw) for key in pair}):
                seen |= replies
    return len(seen) // 2
