"""Moved to `fairbench.models.lineage`."""

from fairbench.models.lineage import Feature, Features, trace

__all__ = ["Feature", "Features", "trace"]
