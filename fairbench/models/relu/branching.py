"""Branch and bound with partial credit: the boxes with the most unsettled weight are halved."""

import math
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from typing import Any, NamedTuple, Self

import numpy as np
import torch
from numpy.typing import NDArray

from fairbench.models.lineage import Unreadable
from fairbench.models.relu.axes import Axes
from fairbench.models.relu.batch import BoxBatch
from fairbench.models.relu.counting import ROUNDING, Boxes, best_cuts, summaries
from fairbench.models.relu.events import Event, lead_objectives
from fairbench.models.relu.relaxation import Relaxation
from fairbench.models.structure.forms import Floats, Mask, Positions
from fairbench.models.structure.networks import ReluNetwork
from fairbench.models.torch_setup import one_thread

_MOST_BYTES = 2**28  # of boxes that wait. They are copied once in each round
_MOST_WORK = 2**33  # multiplications for one box
_LOSS = 0.012  # of a box's unsettled weight, that rounding may take off each count in its halves


class Shown(NamedTuple):
    """Bounds on the event's probability, the new box where it is likeliest, and the work done."""

    lower: float
    upper: float
    box: Boxes | None
    work: int


class _Open(NamedTuple):
    """Boxes, their neurons' states, their best cuts, and the event's least and most weight."""

    boxes: Boxes
    states: NDArray[np.int8]
    cuts: Positions
    weights: Floats
    least: Floats
    most: Floats

    def take(self, which: Any) -> "_Open":
        return _Open(*(each[which] for each in self))

    @classmethod
    def joined(cls, parts: list[Self]) -> Self:
        return cls(*map(np.concatenate, zip(*parts, strict=True)))


class Refinement:
    """Ever closer bounds on an event's probability, some times a second, until none is left open.

    Args:
        whole: whether the weights were whole numbers, which lets a small box's bounds meet.
        ask: whether the event holds for some inputs, by the model itself. It settles near ties.
    """

    def __init__(
        self,
        network: ReluNetwork,
        axes: Axes,
        event: Event,
        ask: Callable[[Positions], Mask],
        device: torch.device,
        *,
        whole: bool,
    ) -> None:
        self._network, self._axes, self._event, self._ask = network, axes, event, ask
        self._device, self._unit = device, axes.unit if whole else 0.0
        self._outputs = len(network.layers[-1].bias)
        self._relaxation = Relaxation(network, axes, lead_objectives(self._outputs), device)
        self._running = np.append(0.0, axes.weights.cumsum())
        if self._relaxation.work > _MOST_WORK:
            raise Unreadable("its layers, classes and twins are too many to bound")
        relaxation, more = self._relaxation, 1 if device.type == "cpu" else 32
        cells = relaxation.twins * (
            relaxation.neurons + self._outputs**2 * axes.first.weights.shape[1]
        )
        self._batch = more * max(min(2**29 // relaxation.work, 2**18 // (cells + 1), 1024), 1)

    def __iter__(self) -> Iterator[Shown]:
        axes, relaxation, workers = self._axes, self._relaxation, torch.get_num_threads()
        root = np.array([[axes.starts[:-1], axes.starts[1:] - 1]], dtype=np.int32)
        states = np.zeros((1, relaxation.twins, relaxation.neurons), np.int8)
        total = float(summaries(root, axes.values, axes.weights, axes.lines)[0][0])
        with one_thread():
            waiting = self._settled(self._bounded(root, states, np.array([total])))
        room = _MOST_BYTES // sum(each.nbytes for each in waiting)
        closed, work = np.zeros(2), 0  # the least and the most weight, of boxes that are done with

        def shown(bounds: Floats, new: _Open) -> Shown:
            lower, upper = bounds / total * (1 - ROUNDING / 10, 1 + ROUNDING / 10)
            shares = new.least / new.weights
            box = new.boxes[shares.argmax()] if shares.any() else None
            return Shown(float(lower), min(float(upper), 1.0), box, work)

        yield shown(_sums(waiting), waiting)
        with ThreadPoolExecutor(workers) as pool:
            while True:
                unsettled = waiting.most - waiting.least
                count = min(np.count_nonzero(unsettled > 0), room)
                chosen = min(max(count // 4, 16), count)
                if not chosen:
                    return
                # A box that is mostly settled gains more from a cut than one that is not at all.
                gains = unsettled.clip(0) ** 0.7 * waiting.weights**0.3
                order = np.argpartition(-gains, [chosen - 1, count - 1])
                closed += _sums(waiting, order[count:])
                parents = waiting.take(np.sort(order[:chosen]))
                parts = [waiting.take(np.sort(order[chosen:count]))]
                bounds, size = closed + _sums(parts[0]), min(self._batch, -(-chosen // workers))
                starts = range(0, chosen, size)
                batches = [parents.take(slice(start, start + size)) for start in starts]
                left = [_sums(batch) for batch in batches]
                for first in range(0, len(batches), workers):
                    with one_thread():  # torch's own threads wait for each other at every step
                        halves = list(pool.map(self._halved, batches[first : first + workers]))
                    parts.append(new := self._settled(_Open.joined(halves)))
                    bounds, work = bounds + _sums(new), work + len(new.boxes) * relaxation.work
                    yield shown(bounds + sum(left[first + workers :]), new)
                waiting = _Open.joined(parts)

    def _halved(self, parents: _Open) -> _Open:
        boxes, (axis, cut) = parents.boxes.repeat(2, axis=0), parents.cuts.T
        first = 2 * np.arange(len(axis))
        boxes[first, 1, axis], boxes[first + 1, 0, axis] = cut, cut + 1
        unsettled = (parents.most - parents.least).repeat(2)
        return self._bounded(boxes, parents.states.repeat(2, axis=0), unsettled)

    @torch.inference_mode()
    def _bounded(self, boxes: Boxes, states: NDArray[np.int8], unsettled: Floats) -> _Open:
        batch = BoxBatch(axes := self._axes, boxes, _LOSS * unsettled, self._device)
        weights, cuts = batch.weights, np.full((len(boxes), 2), -1)
        known = torch.from_numpy(states).to(self._device)
        forms, blame = self._relaxation.bound(batch, known)
        if not math.isfinite(forms.sum() + blame.sum()):
            raise Unreadable("its numbers overflow")
        holds, fails = self._event(self._network, batch, forms.unflatten(2, (self._outputs, -1)))
        least, most = weights * holds, weights * (1 - fails).clip(0)
        if self._unit:
            small = weights < self._unit / ROUNDING / 10
            least[small] = np.ceil(least[small] / self._unit) * self._unit
            most[small] = np.floor(most[small] / self._unit) * self._unit
        best_cuts(boxes, blame.double().cpu().numpy(), axes.values, self._running, axes.lines, cuts)
        return _Open(boxes, known.cpu().numpy(), cuts, weights, least, most)

    def _settled(self, new: _Open) -> _Open:
        """The same boxes, once the model has decided those that cannot be halved."""
        if (ties := (new.cuts[:, 0] < 0) & (new.least < new.most)).any():
            holds = self._ask(self._axes.first_inputs(new.boxes[ties]))
            new.least[ties] = new.most[ties] = holds * new.weights[ties]
        return new


def _sums(boxes: _Open, which: Any = slice(None)) -> Floats:
    return np.array([boxes.least[which].sum(), boxes.most[which].sum()])
