"""Counting on a ReLU network, with the bounds of `fairbench.models.relu`."""

import math
from collections.abc import Iterator
from fractions import Fraction
from functools import partial

import numpy as np

from fairbench.core.run import off_the_clock
from fairbench.individual.certify.enumeration import BatchJudge
from fairbench.individual.certify.prover import PAUSE, Proven, Prover
from fairbench.individual.certify.task import CountingTask
from fairbench.individual.criterion import AnotherLabel, FurtherApart
from fairbench.models.structure import ReluNetwork
from fairbench.models.structure.forms import Mask, Positions

_TRIED = 512  # inputs of a box that holds discriminatory ones, for an example


def count_network(network: ReluNetwork, task: CountingTask) -> Iterator[Proven]:
    """Ever closer counts. What is found is held back until the model has confirmed an example."""
    with off_the_clock():  # importing torch takes seconds
        from fairbench.models.relu import events
        from fairbench.models.relu.axes import Axes
        from fairbench.models.relu.branching import Refinement

    yield PAUSE
    space, criterion, judge = task.space, task.domain.criterion, BatchJudge.ignoring_valid(task)

    def ask(codes: Positions) -> Mask:
        return np.concatenate([judge(codes[some]).hit for some in judge.slices(len(codes))])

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
