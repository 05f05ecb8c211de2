"""Replaced by `can_read`."""

from fairbench.models.structure import Parts, can_read


def form_of(parts: Parts) -> str:
    return "tree" if can_read(parts.model) else ""
