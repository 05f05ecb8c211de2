"""Counting on a ReLU network, with the bounds of `fairbench.models.relu`."""

import copy
import math
from collections.abc import Iterator
from fractions import Fraction
from functools import partial

import numpy as np

from fairbench.individual.certify.enumeration import Asker
from fairbench.individual.certify.prover import PAUSE, Proven, Prover
from fairbench.individual.certify.task import CountingTask
from fairbench.individual.criterion import AnotherLabel, FurtherApart
from fairbench.individual.table_domain import TableDomain
from fairbench.models.structure import ReluNetwork
from fairbench.models.structure.forms import Mask, Positions

_TRIED = 512  # inputs of a box that holds discriminatory ones, for an example


def count_network(network: ReluNetwork, task: CountingTask) -> Iterator[Proven]:
    """Ever closer counts. What is found is held back until the model has confirmed an example."""
    from fairbench.models.relu import events
    from fairbench.models.relu.axes import Axes
    from fairbench.models.relu.branching import Refinement

    yield PAUSE
    space, criterion = copy.copy(task.space), task.domain.criterion
    space.valid = None
    asker = Asker(TableDomain(task.domain.model, space, criterion), task.run)

    def ask(codes: Positions) -> Mask:
        return np.concatenate([asker(codes[some]).hit for some in asker.slices(len(codes))])

    twins = np.zeros((len(space.variants), len(space.columns)), dtype=np.intp)
    twins[:, space.protected] = space.variants
    axes = Axes(network, {p: task.weights[p] for p in space.unprotected.tolist()}, twins)
    event: events.Event = events.another_label
    if isinstance(criterion, FurtherApart):
        event = partial(events.further_apart, tolerance=criterion.limit)
    example, rng = None, np.random.default_rng(0)
    for shown in Refinement(network, axes, event, ask, whole=True, device=task.device):
        if example is None and shown.box is not None:
            codes = axes.sample(shown.box, _TRIED // len(twins) + 16, rng)
            example = next(iter(codes[ask(codes)]), None)
        found = 0 if example is None else math.ceil(Fraction(shown.lower) * task.size)
        yield Proven(found, task.size - math.floor(Fraction(shown.upper) * task.size), example)


PROVER = Prover(
    method="network",
    explanation="Counted from the network's weights, by linear bounds on ever smaller boxes.",
    form=ReluNetwork,
    criterion=(AnotherLabel, FurtherApart),
    count=count_network,
    ends_exact=False,
)
