"""Results kept in a SQLite file. docs/store.md defines the format."""

from fairbench.experiments.store.database import Store

__all__ = ["Store"]
