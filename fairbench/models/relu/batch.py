"""Many boxes at once, and what linear forms do on them."""

from itertools import pairwise

import numpy as np
import torch
from torch import Tensor

from fairbench.models.relu.axes import Axes
from fairbench.models.relu.counting import Boxes, positive_shares
from fairbench.models.structure.forms import Floats


class BoxBatch:
    """Forms have the shape (boxes, forms, inputs + 1), as `Axes` orders them.

    Args:
        losses: the share of each box that rounding may take off a count.

    Attributes:
        center, radius: of each input's range, shape (boxes, inputs + 1).
        mean: each input's, if the kinds of a choice weighed the same.
        members: whether an input belongs to an axis, shape (inputs + 1, axes).
    """

    def __init__(self, axes: Axes, boxes: Boxes, losses: Floats, device: torch.device) -> None:
        self._axes, self._boxes, self._losses = axes, boxes, losses
        lines, starts = axes.lines, axes.starts[axes.lines :]
        self.choices = list(pairwise((starts - starts[0] + lines).tolist()))
        ends = torch.from_numpy(axes.values[boxes[:, :, :lines]]).to(device)
        sizes = torch.tensor([1] * lines + [end - start for start, end in self.choices], dtype=int)
        owner = torch.repeat_interleave(sizes).to(device)
        self.members = torch.eye(len(sizes) + 1, device=device)[[*owner.tolist(), -1], :-1]
        first, last = torch.from_numpy(boxes).to(device)[:, :, owner[lines:]].unbind(1)
        kinds = torch.arange(starts[0], starts[-1], device=device)
        inside, one = ((first <= kinds) & (kinds <= last)).double(), ends.new_ones(len(boxes), 1)
        low = torch.cat([ends[:, 0], inside * (first == last), one], dim=1)
        high = torch.cat([ends[:, 1], inside, one], dim=1)
        self.center, self.radius = low / 2 + high / 2, high / 2 - low / 2
        self.mean = torch.cat([self.center[:, :lines], inside / (last - first + 1), one], dim=1)
        self._barred = torch.where(high > 0, 0.0, torch.inf).float()

    def least(self, forms: Tensor, boxes: Tensor | slice = slice(None)) -> tuple[Tensor, Tensor]:
        """Each form's least value in its box, and how far each axis takes it below its mean."""
        lines = self._axes.lines
        at_mean = forms * self.mean.to(forms.dtype)[boxes, None]
        drops = forms[..., :lines].abs() * self.radius[:, :lines].to(forms.dtype)[boxes, None]
        if self.choices:
            allowed = forms + self._barred[boxes, None]
            lows = torch.stack([allowed[..., a:b].amin(dim=2) for a, b in self.choices], dim=2)
            drops = torch.cat([drops, at_mean @ self.members[:, lines:].to(forms.dtype) - lows], 2)
        return at_mean.sum(dim=2) - drops.sum(dim=2), drops

    def at_mean(self, forms: Tensor) -> Tensor:
        """Each form's value in the middle of its box."""
        return (forms.flatten(1, -2) * self.mean[:, None]).sum(dim=2).view(forms.shape[:-1])

    def lowest(self, forms: Tensor) -> Tensor:
        """One form below each set of forms, which lie along the last axis but one.

        min(a, b) is a - relu(a - b), and the ReLU lies below its chord.
        """
        while half := forms.shape[-2] // 2:
            first, second = forms[..., :half, :], forms[..., half : 2 * half, :]
            gap = (first - second).flatten(1, -2)
            under, over = (
                -self.least(g)[0].clamp(max=0).view(first.shape[:-1]) for g in (gap, -gap)
            )
            length = (over + under).clamp(min=1e-300)
            merged = torch.lerp(first, second, (over / length)[..., None])
            merged[..., -1] -= over * under / length
            forms = torch.cat([merged, forms[..., 2 * half :, :]], dim=-2)
        return forms[..., 0, :]

    def highest_at_mean(self, forms: Tensor) -> Tensor:
        """For each box, the form that is highest in its middle: shape (boxes, inputs + 1)."""
        return forms.take_along_dim(self.at_mean(forms).argmax(dim=1)[:, None, None], dim=1)[:, 0]

    def above(self, form: Tensor, cut: Tensor | float = 0.0) -> Floats:
        """A lower bound on the share of each box in which its one form exceeds `cut`."""
        axes, form = self._axes, form.clone(memory_format=torch.contiguous_format)
        form[:, -1] -= cut
        counted = form.cpu().numpy(), self._boxes, self._losses
        return positive_shares(*counted, axes.values, axes.weights, axes.lines)

    def both(self, first: Tensor, second: Tensor, cut: Tensor | float = 0.0) -> Floats:
        """As `above`, for two forms at once: P(A and B) ≥ P(A) + P(B) - 1."""
        hopeless = self.at_mean((first + second)[:, None])[:, 0] < 2 * cut
        cut = torch.where(hopeless, torch.inf, torch.as_tensor(cut, dtype=first.dtype))
        return np.maximum(self.above(first, cut) + self.above(second, cut) - 1, 0)
