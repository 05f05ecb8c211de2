"""An ensemble of one score as a sum of terms, and some columns cut into boxes to suit them.

A *literal* is one side of a test: 2t for the left of test t, and 2t + 1 for its right. A *term*
adds its weight to the score where all its literals hold.
"""

from collections import defaultdict
from collections.abc import Generator, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from fairbench.models.structure.ensembles import Ensemble
from fairbench.models.structure.forms import Floats, Mask, Positions

_BATCH = 2**18  # literals and clauses, times boxes

Clause = frozenset[int]


class Terms:
    """Each split adds a term for its rarer side, so that most terms seldom hold.

    Attributes:
        masks, chances, columns: for each literal, its kinds, its probability and its column.
        shares: for each column, the probability of each kind.
        weights: each term's, by its literals.
    """

    def __init__(self, ensemble: Ensemble) -> None:
        self.shares = [np.bincount(kinds) / len(kinds) for kinds in ensemble.kinds]
        self.masks = [side for own in ensemble.lefts for left in own for side in (left, ~left)]
        self.columns: list[int] = ensemble.columns.repeat(2).tolist()
        pairs = zip(self.masks, self.columns, strict=True)
        self.chances = np.array([self.shares[column] @ mask for mask, column in pairs])
        test, left, right, usual = (own.tolist() for own in ensemble.nodes)
        inner = [node for layer in ensemble.layers for node in layer.nodes[layer.inner].tolist()]
        paths: dict[int, Clause] = dict.fromkeys(ensemble.roots.tolist(), frozenset())
        for node in inner:
            paths[left[node]] = self._with(paths[node], 2 * test[node])
            paths[right[node]] = self._with(paths[node], 2 * test[node] + 1)
        self.weights: dict[Clause, float] = defaultdict(float)
        for node in reversed(inner):
            children = left[node], right[node]
            common, rare = children if self.chances[2 * test[node]] >= 0.5 else children[::-1]
            usual[node] = usual[common]
            self.weights[paths[rare]] += usual[rare] - usual[common]
        self.weights[frozenset()] += ensemble.base[0] + sum(usual[root] for root in ensemble.roots)

    def _with(self, clause: Clause, literal: int) -> Clause:
        """The clause and one more literal, without those that this one implies."""
        column, mask = self.columns[literal], self.masks[literal]
        kept = (n for n in clause if self.columns[n] != column or (mask & ~self.masks[n]).any())
        return frozenset([*kept, literal])

    def chance(self, clause: Clause) -> float:
        """About how probable a clause is."""
        return float(self.chances[list(clause)].prod())

    def within(self, clause: Clause, positions: Sequence[int]) -> Clause:
        """A clause's literals on these columns."""
        return frozenset(literal for literal in clause if self.columns[literal] in positions)


class Pieces(NamedTuple):
    """Boxes that cover a side, each with its probability and the box that it was cut from."""

    boxes: Mask  # (boxes, kinds)
    masses: Floats
    origins: Positions

    def at(self, places: slice | Positions) -> "Pieces":
        return Pieces(*(own[places] for own in self))  # type: ignore[arg-type]


class Cutter:
    """Cuts the combinations of some columns into boxes that leave few clauses in doubt.

    Args:
        stakes: for each clause on those columns, what it costs to leave it in doubt.
    """

    def __init__(self, terms: Terms, positions: Sequence[int], stakes: dict[Clause, float]) -> None:
        from scipy import sparse

        self.places = {clause: place for place, clause in enumerate(stakes)}
        self._stakes = np.array(list(stakes.values()), dtype=np.float32)[:, None]
        tests = sorted({literal // 2 for clause in stakes for literal in clause})
        rows = {
            2 * test + side: side * len(tests) + n
            for n, test in enumerate(tests)
            for side in (0, 1)
        }
        owner = np.repeat(np.array(positions, np.intp), [len(terms.shares[p]) for p in positions])
        self._shares = np.concatenate([np.empty(0), *(terms.shares[p] for p in positions)])
        # For each literal, the kinds that it keeps, those of the other columns among them.
        self._keeps = np.ones((len(rows), len(owner)), dtype=bool)
        own = np.zeros_like(self._keeps)
        for literal, row in rows.items():
            own[row] = owner == terms.columns[literal]
            self._keeps[row, own[row]] = terms.masks[literal]
        self._inside = (self._keeps & own) * self._shares
        self._rough = self._inside.astype(np.float32)
        entries = [(place, rows[n]) for clause, place in self.places.items() for n in clause]
        where = np.array(entries, dtype=np.intp).reshape(-1, 2).T
        ones = np.ones(len(entries), dtype=np.float32)
        self._has = sparse.csr_array((ones, tuple(where)), shape=(len(stakes), len(rows)))
        self._in = self._has.T.tocsr()
        self.batch = max(_BATCH // (len(rows) + len(stakes) + 1), 1)

    @property
    def whole(self) -> Pieces:
        boxes = np.ones((1, len(self._shares)), dtype=bool)
        return Pieces(boxes, np.ones(1), np.zeros(1, dtype=np.intp))

    def holding(self, boxes: Mask) -> tuple[Mask, Mask]:
        """Whether each clause surely holds, and whether it may, shape (clauses, boxes)."""
        failing = self._failing(self._rough @ boxes.T.astype(np.float32))
        return failing == 0, failing < 2**10

    def doubt(self, pieces: Pieces) -> float:
        """The stakes that are in doubt in a box, on average."""
        sure, may = self.holding(pieces.boxes)
        return float(self._stakes[:, 0] @ (may & ~sure) @ pieces.masses / pieces.masses.sum())

    def _failing(self, inside: NDArray[np.float32]) -> NDArray[np.float32]:
        """For each clause, how many of its literals are in doubt; 2^10 or more if one is false."""
        never = (inside == 0).astype(np.float32)
        doubtful = 1 - np.roll(never, len(never) // 2, axis=0)
        return np.asarray(self._has @ (doubtful + 2**10 * never))

    def _best_cuts(self, boxes: Mask) -> tuple[Positions, NDArray[np.float32]]:
        """For each box, the test that removes the most doubt, and how much."""
        inside = self._rough @ boxes.T.astype(np.float32)
        failing, half = self._failing(inside), len(inside) // 2
        stakes = self._stakes * ((failing > 0) & (failing < 2**10))
        # A false literal settles its clauses, and a true one does its part.
        false, true = self._in @ stakes, self._in @ (stakes / np.maximum(failing, 1))
        share = inside[:half] / (inside[:half] + inside[half:])
        gains = share * (true[:half] + false[half:]) + (1 - share) * (false[:half] + true[half:])
        gains *= (inside[:half] > 0) & (inside[half:] > 0)
        best = gains.argmax(axis=0)
        return best, gains[best, np.arange(len(best))]

    def cut(
        self, pieces: Pieces, count: int, urgency: Floats | None = None
    ) -> Generator[None, None, Pieces]:
        """Split the boxes that gain most, until there are `count` or nothing is in doubt.

        Args:
            urgency: by origin, how much doubt in a box matters.
        """
        tests, gains = np.empty(0, dtype=np.intp), np.empty(0)
        half = len(self._keeps) // 2
        while half and len(pieces.masses) < count:
            starts = range(len(tests), len(pieces.masses), self.batch)
            found: list[tuple[Any, Any]] = [(tests, gains)]
            for start in starts:
                found.append(self._best_cuts(pieces.boxes[start : start + self.batch]))
                yield
            tests, gains = map(np.concatenate, zip(*found, strict=True))
            worth = gains * pieces.masses * (1 if urgency is None else urgency[pieces.origins])
            wanted = min(len(worth) // 4 + 1, count - len(worth), int(np.count_nonzero(worth)))
            if not wanted:
                break
            order = np.argpartition(-worth, wanted - 1)
            chosen, kept = order[:wanted], order[wanted:]
            boxes, masses, origins = pieces.at(chosen)
            sides = tests[chosen], tests[chosen] + half
            inside = [np.einsum("ij,ij->i", self._inside[own], boxes) for own in sides]
            halves = [
                Pieces(boxes & self._keeps[own], masses * part / sum(inside), origins)
                for own, part in zip(sides, inside, strict=True)
            ]
            pieces = Pieces(*map(np.concatenate, zip(pieces.at(kept), *halves, strict=True)))
            tests, gains = tests[kept], gains[kept]
        return pieces
