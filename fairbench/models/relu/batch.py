"""Many boxes at once, and what forms and tables do on them.

A *form* is linear, with a slope for each of `Axes`' inputs. A *table* is a sum of one function for
each axis. Its entries are the lines' functions at `_KNOTS` points each, between which they are
straight, then the choices' at each kind, and last a constant.

Forms come in the shape (forms, rows, inputs), with a box for each row, and tables in the shape
(boxes, ..., entries). Short sums and repeats are matrix products, which torch does far faster.
"""

from itertools import pairwise

import numpy as np
import torch
from torch import Tensor

from fairbench.models.relu.axes import Axes
from fairbench.models.relu.counting import Boxes, positive_shares, summaries
from fairbench.models.structure.forms import Floats

_KNOTS = 5  # a line's ends, its mean, and halfway between
FLAT = 1e-20  # a table that rises by less is not hinged


class BoxBatch:
    """The arithmetic on forms and tables.

    Args:
        loss: for each box, the weight that rounding may take off a count.
        like: a tensor of the forms' type and device.

    Attributes:
        weights: each box's.
        center, radius: of each input's range, shape (boxes, inputs).
    """

    def __init__(self, axes: Axes, boxes: Boxes, loss: Floats, like: Tensor) -> None:
        self._axes, self._boxes, self._lines = axes, boxes, (lines := axes.lines)
        self.weights, means = summaries(boxes, axes.values, axes.weights, lines)
        self._losses = loss / self.weights + 1e-300
        low, high = axes.values[boxes[:, :, :lines]].transpose(1, 0, 2)
        middle, inside = means[:, :lines].clip(low, high), means[:, lines:] > 0
        self._knots = np.stack([low, (low + middle) / 2, middle, (middle + high) / 2, high], axis=1)
        starts = axes.starts[lines:] - len(axes.values)
        self._choices = list(pairwise(starts.tolist()))
        owners = np.arange(len(self._choices)).repeat(np.diff(starts))
        alone = inside & (means[:, lines:] == 1)

        def tensor(values: Floats) -> Tensor:
            return like.new_tensor(values)

        self.center = tensor(np.hstack([low / 2 + high / 2, inside / 2 + alone / 2]))
        self.radius = tensor(np.hstack([high / 2 - low / 2, inside / 2 - alone / 2]))
        self._means = tensor(np.hstack([middle, means[:, lines:]]))
        self._steps = tensor((self._knots - middle[:, None]).reshape(len(boxes), -1))
        self._down, self._up = tensor(middle - low), tensor(middle - high)
        self._barred = tensor(np.where(inside, 0, np.inf))
        self._members = tensor(owners[:, None] == np.arange(len(self._choices)))
        axis_of_entry = np.append(np.tile(np.arange(lines), _KNOTS), lines + owners)
        self._entries = tensor(np.arange(boxes.shape[2])[:, None] == axis_of_entry)

    def form_drops(self, slopes: Tensor, boxes: Tensor) -> tuple[Tensor, Tensor]:
        """Each form's mean in its box, and how far each axis can take it below that."""
        means, down, up = (t.index_select(0, boxes) for t in (self._means, self._down, self._up))
        lines = slopes[..., : self._lines]
        drops = torch.maximum(lines * down, lines * up)
        if self._choices:
            kinds = self._centered(slopes[..., self._lines :], means)[0]
            minima = self._choice_minima(kinds + self._barred.index_select(0, boxes))
            drops = torch.cat([drops, (-minima).clamp_(min=0)], dim=-1)
        return row_sums(slopes * means), drops

    def tabulated(self, slopes: Tensor, boxes: Tensor) -> Tensor:
        """Forms less their means, as the entries of tables but for the constant."""
        lines = slopes[..., : self._lines] @ self._entries[: self._lines, : self._steps.shape[1]]
        lines *= self._steps.index_select(0, boxes)
        if not self._choices:
            return lines
        kinds = self._centered(slopes[..., self._lines :], self._means.index_select(0, boxes))[0]
        return torch.cat([lines, kinds], dim=-1)

    def hinged(self, entries: Tensor, means: Tensor, rises: Tensor) -> Tensor:
        """Entries above relu(means + entries), where each axis adds at most `rises`, over `FLAT`.

        relu(a + b) ≤ relu(a) + relu(b), however the mean is shared out. Shared as the rises are,
        that is the ReLU's chord at a box's corners, and about a third of it on average.
        """
        shares = rises * (means / row_sums(rises).clamp_(min=FLAT))[..., None]
        return (shares @ self._entries.to(shares.dtype)).add_(entries).clamp_(min=0)

    def least(self, tables: Tensor) -> Tensor:
        """Each table's least value in its box."""
        return self._minima(tables).sum(dim=2) + tables[..., -1]

    def at_mean(self, tables: Tensor) -> Tensor:
        """Each table's value in the middle of its box."""
        lines, kinds, constant = self._parts(tables.flatten(1, -2))
        value = lines[:, :, _KNOTS // 2].sum(dim=2) + constant
        value = value + (kinds * self._means[:, None, self._lines :]).sum(dim=2)
        return value.view(tables.shape[:-1])

    def lowest(self, tables: Tensor) -> Tensor:
        """One table below each set of tables, which lie along the last axis but one."""
        while half := tables.shape[-2] // 2:
            first, second = tables[..., :half, :], tables[..., half : 2 * half, :]
            swapped = (self.at_mean(first) > self.at_mean(second))[..., None]
            lower, higher = second.where(swapped, first), first.where(swapped, second)
            gap = (lower - higher).flatten(1, -2)  # min(a, b) = a - relu(a - b)
            lines, kinds, constant = self._parts(gap)
            constant += (middle := lines[:, :, _KNOTS // 2, None].clone()).sum(dim=(2, 3))
            lines -= middle
            if self._choices:
                kinds[:], means = self._centered(kinds, self._means[:, None])
                constant += means.sum(dim=2)
            rises = (-self._minima(-gap)).clamp_(min=0)
            flat = row_sums(rises) <= FLAT
            gap[..., :-1] = self.hinged(gap[..., :-1], constant * ~flat, rises)
            constant.clamp_(min=0).mul_(flat)
            lower -= gap.view_as(lower)
            tables = torch.cat([lower, tables[..., 2 * half :, :]], dim=-2)
        return tables[..., 0, :]

    def highest_at_mean(self, tables: Tensor) -> Tensor:
        """Of each box's tables, the one that is highest in its middle."""
        highest = self.at_mean(tables).argmax(dim=1)
        return tables[torch.arange(len(tables), device=tables.device), highest]

    def above(self, table: Tensor, cut: Tensor | float = 0.0) -> Floats:
        """A lower bound on the share of each box in which its one table exceeds `cut`."""
        axes, table = self._axes, table.clone(memory_format=torch.contiguous_format)
        table[:, -1] -= cut
        counted = table.cpu().numpy(), self._knots, self._boxes, self._losses
        return positive_shares(*counted, axes.values, axes.weights)

    def both(self, first: Tensor, second: Tensor, cut: Tensor | float = 0.0) -> Floats:
        """As `above`, for two tables at once: P(A and B) ≥ P(A) + P(B) - 1."""
        total = self.at_mean((first + second)[:, None])[:, 0]
        cut = torch.where(total < 2 * cut, torch.inf, torch.zeros_like(total) + cut)  # hopeless
        return np.maximum(self.above(first, cut) + self.above(second, cut) - 1, 0)

    def _parts(self, tables: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """Views of the lines' entries, shape (..., knots, lines), the kinds' and the constant."""
        end = _KNOTS * self._lines
        lines = torch.unflatten(tables[..., :end], -1, (_KNOTS, self._lines))
        return lines, tables[..., end:-1], tables[..., -1]

    def _minima(self, tables: Tensor) -> Tensor:
        lines, kinds, _ = self._parts(tables)
        minima = [self._choice_minima(kinds + self._barred[:, None])] if self._choices else []
        return torch.cat([lines.amin(dim=2), *minima], dim=2)

    def _choice_minima(self, kinds: Tensor) -> Tensor:
        return torch.stack([kinds[..., a:b].amin(dim=-1) for a, b in self._choices], dim=-1)

    def _centered(self, kinds: Tensor, means: Tensor) -> tuple[Tensor, Tensor]:
        """The kinds' entries less their choice's mean, and those means, from the inputs'."""
        members = self._members.to(kinds.dtype)
        means = (kinds * means[..., self._lines :]) @ members
        return kinds - means @ members.T, means


def row_sums(values: Tensor) -> Tensor:
    """The sums along the last axis."""
    return values @ values.new_ones(values.shape[-1])
