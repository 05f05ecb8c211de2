"""Branch and bound with partial credit: each round halves a quarter of the open boxes.

Two thirds of those have the most unsettled weight. The others are the nearest to a lower bound.
"""

import math
import operator
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import nullcontext
from functools import partial
from typing import Any, NamedTuple, Self

import numpy as np
import torch
from numpy.typing import NDArray

from fairbench.core.run import off_the_clock
from fairbench.models.lineage import Unreadable
from fairbench.models.relu.axes import Axes
from fairbench.models.relu.batch import BoxBatch
from fairbench.models.relu.counting import ROUNDING, Boxes, best_cuts, summaries
from fairbench.models.relu.events import Event, lead_objectives
from fairbench.models.relu.relaxation import Relaxation
from fairbench.models.structure.forms import Floats, Mask, Positions
from fairbench.models.structure.networks import ReluNetwork
from fairbench.models.torch_setup import one_thread, torch_device

_MOST_BYTES = 2**28  # of boxes that wait. They are copied once in each round
_MOST_WORK = 2**33  # multiplications for one box
_LIGHTEST = 1e-200  # of the space. Such a box stays unsettled, since its parts' weights underflow
_BATCH_SECONDS = 0.1
_LOSS = 0.012  # of a box's unsettled weight, that rounding may take off each count in its halves


class Shown(NamedTuple):
    """Bounds on the event's probability.

    Attributes:
        box: of the latest boxes, the one in which the event is surest to occur, if it is in any.
        work: the seconds that an ordinary core would have taken, reckoned without a clock.
    """

    lower: float
    upper: float
    box: Boxes | None
    work: float


class _Open(NamedTuple):
    """Boxes, with their neurons' states and their best cuts.

    Attributes:
        gains: what a cut promises for the bounds' distance, and for the lower bound.
        least, most: the weight on which the event holds.
    """

    boxes: Boxes
    states: NDArray[np.int8]
    cuts: Positions
    gains: Floats
    weights: Floats
    least: Floats
    most: Floats

    def take(self, which: Any) -> "_Open":
        return _Open(*(each[which] for each in self))

    def sums(self, which: Any = slice(None)) -> Floats:
        return np.array([self.least[which].sum(), self.most[which].sum()])

    @classmethod
    def joined(cls, parts: list[Self]) -> Self:
        return cls(*map(np.concatenate, zip(*parts, strict=True)))


class Refinement:
    """Ever closer bounds on an event's probability, some times a second, until none is left open.

    Args:
        ask: whether the event holds for some inputs, by the model itself. It settles near ties.
        whole: whether the weights were whole numbers, which lets a small box's bounds meet.
        sharing: how many refinements share the memory.
    """

    def __init__(
        self,
        network: ReluNetwork,
        axes: Axes,
        event: Event,
        ask: Callable[[Positions], Mask],
        *,
        whole: bool,
        device: str = "cpu",
        sharing: int = 1,
    ) -> None:
        self._network, self._axes, self._event, self._ask = network, axes, event, ask
        self._device, self._unit = torch_device(device), axes.unit if whole else 0.0
        self._outputs, self._bytes = len(network.layers[-1].bias), _MOST_BYTES // sharing
        self._running = np.append(0.0, axes.weights.cumsum())
        objectives = lead_objectives(self._outputs)
        likes = (torch.empty(0, dtype=t, device=device) for t in (torch.float32, torch.float64))
        relaxation, self._precise = (Relaxation(network, axes, objectives, like) for like in likes)
        self._relaxation = relaxation
        if relaxation.work > _MOST_WORK:
            raise Unreadable("its layers, classes and twins are too many to bound")
        entries = len(objectives) * axes.first.weights.shape[1]
        cells = relaxation.twins * (relaxation.neurons + entries + 1)
        self._cost = 5e-5 + 1e-9 * relaxation.work + 1e-8 * len(axes.weights)  # of a box
        size = max(min(int(_BATCH_SECONDS / self._cost), 2**18 // cells), 1)
        self._batch = size if self._device.type == "cpu" else 32 * size

    def __iter__(self) -> Iterator[Shown]:
        axes, relaxation, workers = self._axes, self._relaxation, torch.get_num_threads()
        root = np.array([[axes.starts[:-1], axes.starts[1:] - 1]], dtype=np.int32)
        states = np.zeros((1, relaxation.twins, relaxation.neurons), np.int8)
        with nullcontext() if best_cuts.signatures else off_the_clock():  # numba compiles or loads
            total = summaries(root, axes.values, axes.weights, axes.lines)[0]
            waiting = self._done([partial(self._bounded, root, states, total)])
        room: int = max(self._bytes // sum(each.nbytes for each in waiting), 1)
        closed, work = np.zeros(2), 0.0  # the least and the most weight of the boxes that are left
        error = ROUNDING / 10 + 1e-15 * len(axes.weights)

        def shown(bounds: Floats, new: _Open) -> Shown:
            nonlocal work
            work += len(new.boxes) * self._cost + 1e-3 * len(self._network.layers)
            lower, upper = bounds / total * (1 - error, 1 + error)
            shares = new.least / new.weights
            box = new.boxes[shares.argmax()] if shares.any() else None
            return Shown(float(lower), min(float(upper), 1.0), box, work)

        yield shown(waiting.sums(), waiting)
        while count := min(int(np.count_nonzero(waiting.gains[:, 0])), room):
            chosen = min(max(count // 4, 16), count)
            gains, promising = waiting.gains[:, 0].copy(), waiting.gains[:, 1]
            diving = np.argpartition(-promising, chosen // 3)[: chosen // 3]
            gains[diving[promising[diving] > 0]] = np.inf
            order = np.argpartition(-gains, [chosen - 1, count - 1])
            closed += waiting.sums(order[count:])
            parents, parts = waiting.take(order[:chosen]), [waiting.take(order[chosen:count])]
            size = min(self._batch, max(-(-chosen // workers), self._batch // 8))
            batches = [parents.take(slice(n, n + size)) for n in range(0, chosen, size)]
            bounds, left = closed + parts[0].sums(), [batch.sums() for batch in batches]
            for first in range(0, len(batches), workers):
                some = batches[first : first + workers]
                parts.append(new := self._done([partial(self._halved, batch) for batch in some]))
                bounds = bounds + new.sums()
                yield shown(bounds + sum(left[first + workers :]), new)
            waiting = _Open.joined(parts)

    def _done(self, jobs: list[Callable[[], _Open]]) -> _Open:
        """The jobs' boxes, once the model has decided those that cannot be halved.

        Each job gets a thread, since torch's own threads would wait for each other at every step.
        """
        with one_thread(), ThreadPoolExecutor(len(jobs)) as pool:
            new = _Open.joined(list(pool.map(operator.call, jobs)))
        if (ties := (new.cuts[:, 0] < 0) & (new.gains[:, 0] > 0)).any():
            holds = self._ask(self._axes.first_inputs(new.boxes[ties]))
            new.least[ties] = new.most[ties] = holds * new.weights[ties]
            new.gains[ties] = 0
        return new

    def _halved(self, parents: _Open) -> _Open:
        boxes, (axis, cut) = parents.boxes.repeat(2, axis=0), parents.cuts.T
        first = 2 * np.arange(len(axis))
        boxes[first, 1, axis], boxes[first + 1, 0, axis] = cut, cut + 1
        unsettled = (parents.most - parents.least).repeat(2)
        return self._bounded(boxes, parents.states.repeat(2, axis=0), unsettled)

    @torch.inference_mode()
    def _bounded(self, boxes: Boxes, states: NDArray[np.int8], unsettled: Floats) -> _Open:
        # Where the network is linear, float error is all that keeps the bounds apart.
        linear = states.all(axis=(1, 2)).mean() > 0.9
        relaxation = self._precise if linear else self._relaxation
        batch = BoxBatch(axes := self._axes, boxes, _LOSS * unsettled, relaxation.like)
        weights, cuts = batch.weights, np.full((len(boxes), 2), -1)
        known = torch.from_numpy(states).to(self._device)
        leads, blame = relaxation.bound(batch, known)
        if not math.isfinite(leads.sum() + blame.sum()):
            raise Unreadable("its numbers overflow")
        leads = torch.unflatten(leads, 2, (self._outputs, -1))
        holds, fails = self._event(self._network, batch, leads)
        least, most = weights * holds, weights * (1 - fails).clip(0)
        if self._unit:
            small = weights < self._unit / ROUNDING / 10
            least[small] = np.ceil(least[small] / self._unit) * self._unit
            most[small] = np.floor(most[small] / self._unit) * self._unit
        best_cuts(boxes, blame.double().cpu().numpy(), axes.values, self._running, axes.lines, cuts)
        # A box that is mostly settled gains more from a cut than one that is not at all.
        unsettled = (most - least).clip(0)
        # Only where the bounds are about as close as the twins does a lower bound arise.
        nearness = (_crossing(batch, leads) * weights / (unsettled + 1e-300)).clip(0, 1)
        gains = np.column_stack([unsettled**0.7 * weights**0.3, unsettled * nearness**2])
        gains[weights < _LIGHTEST] = 0
        return _Open(boxes, known.cpu().numpy(), cuts, gains, weights, least, most)


def _crossing(batch: BoxBatch, leads: torch.Tensor) -> Floats:
    """A guess at the share of each box in which the twins differ in their first two classes."""
    first, second = leads[:, :, 0, 0], leads[:, :, 1, 0]
    middles = (batch.at_mean(first) - batch.at_mean(second)) / 2
    spread = -(batch.least(first) + batch.least(second)).mean(dim=1, keepdim=True) / 7
    shares = torch.special.ndtr(middles / spread.clamp(min=1e-300))
    return np.asarray((shares.amax(dim=1) - shares.amin(dim=1)).cpu().numpy())
