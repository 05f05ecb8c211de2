"""Events about a network's answers, as linear forms that must be positive.

An event takes a batch of boxes and the lower forms of the *leads*, by which each output exceeds
each other one: shape (boxes, twins, outputs, other outputs, inputs + 1). It returns lower bounds on
the share of each box in which it holds, and on the share in which it fails.
"""

import math
from collections.abc import Callable, Sequence

import numpy as np
import torch
from torch import Tensor

from fairbench.models.relu.batch import BoxBatch
from fairbench.models.structure.forms import Floats, Mask
from fairbench.models.structure.networks import ReluNetwork

Shares = tuple[Floats, Floats]
Event = Callable[[ReluNetwork, BoxBatch, Tensor], Shares]


def lead_objectives(outputs: int) -> Floats:
    """The leads as combinations of the outputs."""
    eye = np.eye(outputs)
    return np.asarray((eye[:, None] - eye)[eye == 0])


def favorable(network: ReluNetwork, batch: BoxBatch, leads: Tensor, *, which: Mask) -> Shares:
    """The one twin gets a class among `which`."""
    shares = np.array(_all_get_each_class(batch, _deciding(network, batch, leads)))
    return shares[which].sum(axis=0), shares[~which].sum(axis=0)


def another_label(network: ReluNetwork, batch: BoxBatch, leads: Tensor) -> Shares:
    """Two twins get different classes: one wins with a class, and another loses with it."""
    leads = _deciding(network, batch, leads)
    classes, found = leads.shape[2], np.zeros(len(leads))
    for winner in range(classes if classes > 2 else 1):
        wins = batch.lowest(leads[:, :, winner])
        rivals = [rival for rival in range(classes) if rival != winner]
        losses = torch.cat([_lead(leads, rival, winner) for rival in rivals], dim=1)
        both = batch.both(batch.highest_at_mean(wins), batch.highest_at_mean(losses))
        found = np.maximum(found, both)
    return found, np.sum(_all_get_each_class(batch, leads), axis=0)


def further_apart(
    network: ReluNetwork, batch: BoxBatch, leads: Tensor, *, tolerance: float
) -> Shares:
    """The twins' highest and lowest score are more than `tolerance` apart.

    For a probability, let a and b be the highest and the lowest log odds. Then that holds on a
    convex set, symmetric about a = -b, which grows with a and with -b.
    """
    error = 2 * network.score_error + 4 * network.eps * tolerance
    odds, against = _log_odds(batch, leads, network.positive)
    # Forms below a and -b, and below -a and b.
    top, bottom = batch.highest_at_mean(odds), batch.highest_at_mean(against)
    no_top, no_bottom = batch.lowest(against), batch.lowest(odds)
    apart, near = top + bottom, no_top + no_bottom
    if not network.logits:
        return batch.above(apart, tolerance + error), batch.above(near, error - tolerance)

    least, most = batch.least(apart[:, None])[:, 0], -batch.least(near[:, None])[:, 0]
    start = _window(least, tolerance + error)[0] + 1e-9
    found = batch.both(top, bottom, start)
    if (tolerance := tolerance - error) <= 0:
        return found, np.zeros_like(found)
    start, end = _window(most, tolerance)
    start, end = start - 1e-9, end + 1e-9
    high = np.maximum(batch.above(top, end), batch.above(no_bottom, start.abs()))
    outside = batch.above(no_top, -start) + high
    close = batch.above(near, 1e-9 - 4 * math.atanh(min(tolerance, 1 - 1e-9)))
    return found, np.maximum(np.minimum(outside, 1), close)


def _window(gap: Tensor, tolerance: float) -> tuple[Tensor, Tensor]:
    """Between which a the probabilities at a and a - gap differ by more than `tolerance`.

    Their difference is sinh(gap / 2) / (cosh(a - gap / 2) + cosh(gap / 2)). An empty window is
    at infinity.
    """
    half = gap.clamp(min=0) / 2
    small = torch.exp(-2 * half)
    cosh = ((1 - small) / tolerance - (1 + small)) / 2  # over exp(half), against overflow
    start = -torch.log(cosh + torch.sqrt((cosh**2 - small).clamp(min=0)))
    start = torch.where(cosh > torch.sqrt(small), start, 1e30)
    return start, torch.maximum(2 * half - start, start)


def _all_get_each_class(batch: BoxBatch, leads: Tensor) -> list[Floats]:
    return [batch.above(batch.lowest(each.flatten(1, 2))) for each in leads.unbind(2)]


def _lead(leads: Tensor, winner: int, loser: int) -> Tensor:
    return leads[:, :, winner, loser - (loser > winner)]


def _deciding(network: ReluNetwork, batch: BoxBatch, leads: Tensor) -> Tensor:
    """The leads that decide: where one is positive, its first class is chosen over its second."""
    deciding = leads.clone()
    deciding[..., -1] -= network.score_error
    if network.threshold is not None:
        (low, high), (positive,) = network.cuts(), network.positive
        odds, against = _log_odds(batch, leads, network.positive)
        odds[..., -1] -= high
        against[..., -1] += low
        for other in set(range(leads.shape[2])) - {positive}:
            _lead(deciding, positive, other)[:] = odds
            _lead(deciding, other, positive)[:] = against
    return deciding


def _log_odds(batch: BoxBatch, leads: Tensor, positive: Sequence[int]) -> tuple[Tensor, Tensor]:
    """For each twin, a form below the log odds of some classes, and one below their negative."""
    negative = [other for other in range(leads.shape[2]) if other not in positive]
    return _odds_of(batch, leads, positive, negative), _odds_of(batch, leads, negative, positive)


def _odds_of(batch: BoxBatch, leads: Tensor, some: Sequence[int], others: Sequence[int]) -> Tensor:
    """Below logsumexp(some) - logsumexp(others), and equal to it in the middle of a linear box.

    For any shares p, logsumexp(z) lies between the p-weighted mean of z - log p, and its maximum.
    """
    forms = torch.stack([torch.stack([_lead(leads, a, b) for a in some], 2) for b in others], 2)
    if len(some) > 1:
        logs = batch.at_mean(forms).log_softmax(dim=3)
        forms[..., -1] -= logs
        forms = (forms * logs.exp()[..., None]).sum(dim=3, keepdim=True)
    forms = forms[:, :, :, 0]
    forms[..., -1] += (-batch.at_mean(forms)).log_softmax(dim=2)
    return batch.lowest(forms)
