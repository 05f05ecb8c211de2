"""Controls for notebooks. Each one calls the library, and shows the call under "Show code"."""

from fairbench_widgets.audit import Audit
from fairbench_widgets.certify import Certify
from fairbench_widgets.correspondence import Correspondence
from fairbench_widgets.groups import Groups
from fairbench_widgets.pairs import Pairs
from fairbench_widgets.repair import Repair
from fairbench_widgets.reproduce import Reproduce
from fairbench_widgets.search import Search
from fairbench_widgets.ssat import SSAT
from fairbench_widgets.sweep import Sweep

__all__ = [
    "SSAT",
    "Audit",
    "Certify",
    "Correspondence",
    "Groups",
    "Pairs",
    "Repair",
    "Reproduce",
    "Search",
    "Sweep",
]
