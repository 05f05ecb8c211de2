"""Frontier, fairbench's own method: as many new regions per model query as it can reach.

Found inputs are kept as parents, and each round tests three things together:

- *moves* (moves.py), which give one column of a parent another level. Far more are drawn than
  tested; those are tested that are most likely to be a find in a region that has none yet;
- with each move, a *counterweight* (counterweight.py): a second column is shifted so as to cancel
  what the move is expected to do to the score;
- fresh *seeds* (seeds.py), whose share of the round follows how well they pay.

With `max_changes`, the moves are those of near.py, which also have to be likely under the table.
"""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from fairbench.core.ranges import Count
from fairbench.core.settings import Settings, setting
from fairbench.individual.methods.frontier.moves import Moves
from fairbench.individual.methods.frontier.near import NearMoves
from fairbench.individual.methods.frontier.seeds import Seeds
from fairbench.individual.oracle import Oracle, Outcome

_SMALLEST_ROUND, _FIRST_ROUND, _LARGEST_ROUND = 64, 1024, 16_384
_GROWTH = 0.5  # a round's size, as a share of all before it
_NEAR_GROWTH, _LARGEST_NEAR_ROUND = 0.25, 4096  # near the rows there is more to learn
_ROUNDS = 50  # a small budget gets smaller first rounds, so that there is time to learn
_LEAST_SHARE = 0.02  # of a round, for seeds and for moves alike


@dataclass(frozen=True, kw_only=True)
class Frontier(Settings):
    """Move found inputs into regions that have no find yet.

    Example:
        >>> import fairbench as fb
        >>> data = fb.load("german")
        >>> model = fb.train(data, "lr")
        >>> result = fb.search(model, data, fb.Frontier(max_changes=2), max_tests=500)
        >>> result.tests, result.found > 0
        (500, True)
    """

    max_changes: int | None = setting(
        None, "Stay within this many changed columns of a real row", Count(0)
    )

    def __call__(self, oracle: Oracle, rng: np.random.Generator) -> None:
        most = self.max_changes
        seeds = Seeds(oracle, rng, most)
        moves: Moves | NearMoves
        if most is None:
            moves, growth, largest = Moves(oracle, rng), _GROWTH, _LARGEST_ROUND
        else:
            moves = NearMoves(oracle, rng, seeds, most)
            growth, largest = _NEAR_GROWTH, _LARGEST_NEAR_ROUND
        scored = oracle.scores_are_free
        least = min(max(oracle.tests_left / _ROUNDS, _SMALLEST_ROUND), _FIRST_ROUND)
        seed_share, unit = 1.0, 0.0
        while True:
            # While finds are rare, many small rounds serve better than a few large ones.
            counts = oracle.counts
            grown = growth * np.clip(3 * counts.found, counts.proposals / 16, counts.proposals)
            size = int(min(max(grown, least), largest))
            moved = moves.propose(round(size * (1 - seed_share)))
            fresh = seeds.propose(round(size * seed_share) if len(moved) else size)
            codes = np.concatenate([moved, fresh])
            outcome = oracle.test(codes, scored=scored)
            if unit := unit or _unit(outcome):
                low, high = (np.tanh(end / (2 * unit)) / 2 for end in (outcome.low, outcome.high))
                outcome = outcome._replace(low=low, high=high)

            worth = moves.learn(codes, outcome)
            seeds.learn(fresh, Outcome._make(part[len(moved) :] for part in outcome))
            by_moves, by_seeds = _pay(worth[: len(moved)]), _pay(worth[len(moved) :])
            seed_share = by_seeds / (by_seeds + by_moves) if len(moved) else 0.5
            seed_share = min(max(seed_share, _LEAST_SHARE), 1 - _LEAST_SHARE)


def _unit(outcome: Outcome) -> float:
    """What counts as 1 in log-odds, for scores such as a salary; 0 if they may be probabilities."""
    sizes = np.abs(outcome.high[np.isfinite(outcome.high)])
    return float(sizes.mean(dtype=float)) if sizes.max(initial=0) > 1 else 0.0


def _pay(worth: NDArray[np.floating]) -> float:
    """The mean worth of some proposals, cubed so that the better source gets most of a round."""
    return float((worth.sum() + 0.01) / (len(worth) + 1)) ** 3
