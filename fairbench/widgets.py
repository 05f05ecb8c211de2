"""Controls for notebooks. Each one calls the library, and shows the call under "Show code"."""

from fairbench_widgets.search import Search

__all__ = ["Search"]
